package formula

import (
	"math/big"
	"slices"
	"strings"
)

func (p *parser) sum() *node {
	total := p.product()
	for p.sees("+", "-", "±", "∓") {
		total = add(total, p.product()) // the term takes its own sign
	}
	return total
}

// add also reads "ℝ - {2}" as a difference of sets.
func add(left, right *node) *node {
	if right.is(operation, "neg") && left.kind == bracket {
		return branch(difference, "", left, right.args[0])
	}
	return apply("+", left, right)
}

func (p *parser) product() *node {
	product := p.signed()
	for {
		switch {
		case p.accept("*"):
			product = multiply(product, p.signed())
		case p.accept("/"):
			product = divide(product, p.signed())
		case p.accept("mod"):
			product = apply("mod", product, p.signed())
		case !p.plain && p.seesFactor():
			product = multiply(product, p.power())
		default:
			return product
		}
	}
}

// multiply takes a factor into a matrix.
func multiply(left, right *node) *node {
	if right.kind != matrix || !left.isScalar() || left.size() > 16 {
		return apply("*", left, right)
	}
	scaled := branch(matrix, "")
	for _, entry := range right.args {
		scaled.args = append(scaled.args, multiply(left, entry))
	}
	return scaled
}

// divide gives the sign in "100/3%" to the whole fraction.
func divide(left, right *node) *node {
	if right.kind == quantity && left.kind != quantity {
		return branch(quantity, right.name, apply("/", left, right.args[0]))
	}
	return apply("/", left, right)
}

var factorOpenings = setOf(`( [ { ⌊ ⌈ \frac \binom \sqrt \cbrt \begin`)

// seesFactor reports whether a factor follows without a sign of multiplication.
func (p *parser) seesFactor() bool {
	switch t := p.peek(); t.kind {
	case digits: // "2 3" and "x2" are not products, but "(n-1) 2" and "n 2^n" are
		before := p.ahead(-1)
		return before.kind == sign || before.kind == letters && p.ahead(1).text == "^"
	case letters:
		return p.unitLength() == 0 && !p.seesUnion()
	case sign:
		return factorOpenings[t.text] || letterNames[t.text] || accents[t.text] || isFunction(t.text) ||
			t.text == "|" && p.bars == 0
	}
	return false
}

func (p *parser) signed() *node {
	switch {
	case p.accept("+"):
		return p.nested(p.signed)
	case p.accept("-"):
		return negate(p.nested(p.signed))
	case p.accept("±"):
		return apply("±", p.nested(p.signed))
	case p.accept("∓"):
		return apply("±", negate(p.nested(p.signed)))
	}
	return p.power()
}

func (p *parser) power() *node {
	base := p.nested(p.primary)
	for {
		switch {
		case p.accept("!"):
			name := "!"
			if p.accept("!") {
				name = "!!"
			}
			base = apply(name, base)
		case p.sees("%", "°"):
			base = branch(quantity, p.next().text, base)
			if scale := p.peek().text; base.name == "°" && (scale == "C" || scale == "F") {
				p.next()
			}
		case p.accept("^"):
			base = apply("^", base, p.nested(p.exponent))
		default:
			return base
		}
	}
}

// exponent takes all the digits of "2^10", as plain text means them.
func (p *parser) exponent() *node {
	if p.accept("-") {
		return negate(p.nested(p.exponent))
	}
	power := p.argument()
	if p.accept("^") {
		return apply("^", power, p.nested(p.exponent))
	}
	return power
}

// argument reads a group, or a single number or letter.
func (p *parser) argument() *node {
	switch p.peek().kind {
	case digits:
		return p.decimal(p.next().text)
	case letters:
		return branch(symbol, p.firstCharacter())
	}
	return p.nested(p.primary)
}

// shortArgument takes one digit at a time, as in \frac12.
func (p *parser) shortArgument() *node {
	if p.peek().kind == digits {
		return p.decimal(p.firstCharacter())
	}
	return p.argument()
}

// firstCharacter splits one character off the next token.
func (p *parser) firstCharacter() string {
	t := &p.tokens[p.at]
	first := t.text[:1]
	if len(t.text) == 1 {
		p.at++
	} else {
		t.text, t.spaced = t.text[1:], false
	}
	return first
}

func (p *parser) primary() *node {
	switch p.peek().kind {
	case digits:
		return p.number()
	case letters:
		return p.variables()
	}
	switch name := p.next().text; {
	case name == "(" || name == "[" || name == "⟨":
		return p.bracketed(name)
	case name == "{":
		return p.braced()
	case name == `\{`:
		return p.set(`\}`)
	case name == "∅":
		return branch(set, "")
	case name == "ℝ":
		return branch(bracket, "()", minusInfinity, plusInfinity)
	case name == `\begin`:
		return p.matrix()
	case name == "|":
		p.bars++
		defer func() { p.bars-- }()
		return p.enclosed(`\abs`, "|")
	case name == "⌊":
		return p.enclosed(`\floor`, "⌋")
	case name == "⌈":
		return p.enclosed(`\ceil`, "⌉")
	case name == `\frac`:
		return apply("/", p.shortArgument(), p.shortArgument())
	case name == `\binom`:
		return apply(name, p.shortArgument(), p.shortArgument())
	case name == `\sqrt`:
		return p.root(integer(2))
	case name == `\cbrt`:
		return p.root(integer(3))
	case isFunction(name):
		return p.function(name)
	case letterNames[name]:
		return p.named(name)
	case accents[name]:
		return p.named(name + p.label())
	}
	return p.fail()
}

func (p *parser) enclosed(function, closing string) *node {
	inner := p.sum()
	p.expect(closing)
	return apply(function, inner)
}

func (p *parser) root(degree *node) *node {
	if p.accept("[") {
		degree = p.sum()
		p.expect("]")
	}
	return apply("^", p.argument(), apply("/", integer(1), degree))
}

// function reads "\sin^2 x", "\log_2(n)" and "max(a, b)".
func (p *parser) function(name string) *node {
	var base, power *node
	for range 2 {
		if name == `\log` && p.accept("_") {
			base = p.argument()
		} else if p.accept("^") {
			power = p.nested(p.exponent)
		}
	}
	if name == `\log` && p.peek().kind == digits && !p.peek().spaced && p.ahead(1).text == "(" && base == nil {
		base = p.argument() // log2(n)
	}
	if name == `\lg` || name == `\log` && base == nil && p.takes(logIsDecimal) {
		base = integer(10)
	}
	if inverse := `\arc` + name[1:]; power != nil && isFunction(inverse) && power.identical(negate(integer(1))) {
		name, power = inverse, nil
	}
	result := apply(name, p.operands()...)
	if base != nil {
		result = apply("/", result, apply(name, base))
	}
	if power != nil {
		result = apply("^", result, power)
	}
	return result
}

// operands reads a function's arguments. Without brackets they reach to the next sign or function.
func (p *parser) operands() []*node {
	if p.sees("(", "{", "[", `\{`) {
		group := p.nested(p.primary)
		if group.kind == bracket || group.kind == set {
			return group.args
		}
		return []*node{group}
	}
	operand := p.signed()
	for p.seesFactor() && !isFunction(p.peek().text) && !p.sees("(") {
		operand = multiply(operand, p.power())
	}
	return []*node{operand}
}

// variables reads one letter of a run such as "xy". The rest stay for the product.
func (p *parser) variables() *node {
	t := p.peek()
	isLabel := t.text == strings.ToUpper(t.text) && span(t.text, isLatin) == len(t.text)
	if isWord(t.text) && !isLabel && (len(t.text) != 3 || t.prose || neverUnits[t.text] || span(t.text, isLatin) < 3) {
		return p.fail()
	}
	// Cut the run at once, or its tail might be taken for a word or a unit.
	singles := make([]token, len(t.text))
	for i := range singles {
		singles[i] = token{kind: letters, text: t.text[i : i+1]}
	}
	p.tokens = slices.Replace(p.tokens, p.at, p.at+1, singles...)
	return p.named(p.next().text)
}

// named reads what belongs to a variable: a subscript, primes, and the argument in "f(x)".
func (p *parser) named(name string) *node {
	if name == "C" && p.takes(cIsAnyConstant) {
		name = "c"
	}
	for p.sees("_", "'") {
		if name += p.next().text; strings.HasSuffix(name, "_") {
			name += p.label()
		}
	}
	_, constant := constants[name]
	// In "a(b + c)" the brackets hold a factor.
	simple := p.sees("(") && (p.ahead(2).text == ")" || p.ahead(2).text == "," || name == "f")
	printed := p.sees("{") && p.ahead(1).text == "(" // as SymPy writes it
	if !constant && (simple || printed) {
		return branch(unknownFn, name, p.operands()...)
	}
	return branch(symbol, name)
}

// label reads a subscript or an accent's argument, as text.
func (p *parser) label() string {
	if p.peek().kind == letters {
		return p.firstCharacter()
	}
	if !p.accept("{") {
		return p.next().text
	}
	label := ""
	for open := 1; ; {
		switch t := p.next(); {
		case t.kind == end:
			p.fail()
			return ""
		case t.text == "{":
			open++
		case t.text != "}":
			label += t.text
		case open == 1:
			return label
		default:
			open--
		}
	}
}

// number reads a decimal and what belongs to it: repeating digits, a fraction, a base or a multiplier.
func (p *parser) number() *node {
	text := p.next().text
	n := p.decimal(text)
	whole := !strings.ContainsAny(text, ".e")
	switch {
	case whole && p.accept("_"):
		return branch(quantity, "base "+strings.Trim(p.label(), "()"), n)
	case p.sees(`\overline`) && !whole || p.sees(".") && p.ahead(1).text == `\overline`:
		p.accept(".")
		p.next()
		return p.repeating(text, p.label())
	case whole && !p.plain:
		if fraction := p.properFraction(); fraction != nil {
			n = literal(fraction.Add(fraction, n.value))
		}
	}
	if scaled := p.scaled(n.value); scaled != n.value {
		return literal(scaled)
	}
	return n
}

func (p *parser) decimal(text string) *node {
	const maxExponentDigits = 3
	mantissa, power, _ := strings.Cut(text, "e")
	if len(strings.TrimLeft(power, "+-0")) > maxExponentDigits {
		return p.fail()
	}
	value, ok := new(big.Rat).SetString(text)
	if !ok {
		return p.fail()
	}
	n := literal(value)
	if power == "" && strings.Contains(mantissa, ".") {
		n.name = mantissa
	}
	return n
}

// repeating returns the value of a decimal whose period follows it: 0.1 and 6 make 1/6.
func (p *parser) repeating(start, period string) *node {
	if period == "" || strings.Trim(period, "0123456789") != "" {
		return p.fail()
	}
	_, places, _ := strings.Cut(start, ".")
	tail := p.decimal(period).value
	tail.Quo(tail, p.decimal(strings.Repeat("9", len(period))+strings.Repeat("0", len(places))).value)
	return literal(tail.Add(tail, p.decimal(start).value))
}

// properFraction reads the "1/2" or "\frac{1}{2}" of a mixed number, or returns nil.
func (p *parser) properFraction() *big.Rat {
	const maxTokens = 8 // \frac { 1 } { 2 }, and the next
	trial := parser{reading: p.reading, tokens: slices.Clone(p.tokens[p.at:min(p.at+maxTokens, len(p.tokens))])}
	var above, below *node
	switch {
	case trial.accept(`\frac`):
		above, below = trial.shortArgument(), trial.shortArgument()
	case trial.peek().kind == digits && trial.ahead(1).text == "/":
		above = trial.argument()
		trial.next()
		below = trial.argument()
	default:
		return nil
	}
	for _, n := range []*node{above, below} {
		if trial.failed || n.kind != number || !n.value.IsInt() {
			return nil
		}
	}
	if above.value.Cmp(below.value) >= 0 || trial.sees("^") {
		return nil
	}
	copy(p.tokens[p.at:], trial.tokens) // a token of digits may have been split
	p.at += trial.at
	return new(big.Rat).Quo(above.value, below.value)
}
