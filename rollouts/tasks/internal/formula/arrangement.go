package formula

import (
	"cmp"
	"math/big"
	"slices"
	"strings"
)

var operatorSpellings = strings.NewReplacer(
	"×", "*", "·", "*", `\times`, "*", `\cdot`, "*", "x", "*", "÷", "/", `\div`, "/", "−", "-", "–", "-",
	`\left`, "", `\right`, "", `\,`, " ", `\dfrac`, `\frac`, "[", "(", "]", ")", "{", "(", "}", ")",
)

// Arrangement returns the canonical form and the exact value of an expression
// that uses each of the numbers once. The value is nil for any other text.
func Arrangement(numbers []int64, text string) (canonical string, value *big.Rat) {
	tree := parseArithmetic(operatorSpellings.Replace(text))
	if tree == nil || strings.Contains(text, ".") {
		return "", nil
	}
	unused := slices.Clone(numbers)
	whole, ok := arrange(tree, &unused)
	if !ok || len(unused) > 0 {
		return "", nil
	}
	if whole.negative {
		return "-" + whole.bracketed(), whole.value()
	}
	return whole.text, whole.value()
}

// arrange takes a tree's numbers out of unused. It stops at the first that is not there, which bounds the arithmetic.
func arrange(n *node, unused *[]int64) (o operand, ok bool) {
	if n.kind == number {
		i := slices.IndexFunc(*unused, func(u int64) bool { return big.NewRat(max(u, -u), 1).Cmp(n.value) == 0 })
		if i < 0 {
			return o, false
		}
		*unused = slices.Delete(*unused, i, i+1)
		return operand{size: n.value, text: n.value.RatString()}, true
	}
	args := make([]operand, len(n.args))
	for i, arg := range n.args {
		if args[i], ok = arrange(arg, unused); !ok {
			return o, false
		}
	}
	switch {
	case n.name == "neg":
		return args[0].negated(), true
	case n.name == "+":
		return args[0].plus(args[1]), true
	case n.name == "*", n.name == "/" && args[1].size.Sign() != 0:
		return args[0].times(args[1], n.name == "/"), true
	}
	return o, false
}

// An operand is a number, a sum or a product, with its sign drawn out in front.
type operand struct {
	size     *big.Rat // the absolute value
	negative bool
	text     string    // of the absolute value
	operator byte      // '+' or '*'; 0 for a number
	direct   []operand // what is added, or multiplied
	inverse  []operand // what is subtracted, or divided by
}

func (o operand) value() *big.Rat {
	if o.negative {
		return new(big.Rat).Neg(o.size)
	}
	return o.size
}

func (o operand) negated() operand {
	o.negative = !o.negative && o.size.Sign() != 0
	return o
}

func (o operand) bracketed() string {
	if o.operator == '+' {
		return "(" + o.text + ")"
	}
	return o.text
}

// absorb adds a part to o. A part of o's own kind is merged, which drops its brackets.
func (o *operand) absorb(part operand, inverted bool) {
	direct, inverse := []operand{part}, []operand(nil)
	if part.operator == o.operator {
		direct, inverse = part.direct, part.inverse
	}
	if inverted {
		direct, inverse = inverse, direct
	}
	o.direct, o.inverse = append(o.direct, direct...), append(o.inverse, inverse...)
}

// write sets o's text, largest parts first. Parts of the neutral size, which act
// alike on either side, go to the direct one.
func (o *operand) write(neutral int64, operator, opposite string, spell func(operand) string) {
	var inverse []operand
	for _, part := range o.inverse {
		if part.size.Cmp(big.NewRat(neutral, 1)) == 0 {
			o.direct = append(o.direct, part)
		} else {
			inverse = append(inverse, part)
		}
	}
	o.inverse = inverse
	texts := func(parts []operand) (texts []string) {
		slices.SortFunc(parts, func(a, b operand) int { return cmp.Or(b.size.Cmp(a.size), cmp.Compare(a.text, b.text)) })
		for _, part := range parts {
			texts = append(texts, spell(part))
		}
		return texts
	}
	o.text = strings.Join(append([]string{strings.Join(texts(o.direct), operator)}, texts(o.inverse)...), opposite)
}

func (o operand) plus(other operand) operand {
	total := new(big.Rat).Add(o.value(), other.value())
	oriented := func(flipped bool) operand {
		sum := operand{size: new(big.Rat).Abs(total), negative: total.Sign() < 0, operator: '+'}
		sum.absorb(o, o.negative != flipped)
		sum.absorb(other, other.negative != flipped)
		sum.write(0, " + ", " - ", func(term operand) string { return term.text })
		return sum
	}
	sum := oriented(total.Sign() < 0)
	if total.Sign() == 0 { // either way round is as good
		if flipped := oriented(true); flipped.text < sum.text {
			return flipped
		}
	}
	return sum
}

func (o operand) times(other operand, divide bool) operand {
	product := operand{size: new(big.Rat), operator: '*'}
	if divide {
		product.size.Quo(o.size, other.size)
	} else {
		product.size.Mul(o.size, other.size)
	}
	product.negative = o.negative != other.negative && product.size.Sign() != 0
	product.absorb(o, false)
	product.absorb(other, divide)
	product.write(1, " * ", " / ", operand.bracketed)
	return product
}
