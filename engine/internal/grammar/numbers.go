package grammar

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
)

// The most digits before the point, and after it in a number that has bounds.
const wholeDigits, fractionDigits = 18, 9

var (
	digit     = class('0', '9')
	anyNumber = Sequence(
		Optional(Literal("-")), Choice(Literal("0"), Sequence(class('1', '9'), repeat(digit, 0, wholeDigits-1))),
		Optional(Sequence(Literal("."), repeat(digit, 1, wholeDigits))),
		Optional(Sequence(oneOf("e", "E"), Optional(oneOf("+", "-")), repeat(digit, 1, 2))),
	)
	// boundSyntax keeps out an exponent whose value would take long to work out.
	boundSyntax = regexp.MustCompile(`^-?[0-9.]{1,400}([eE][-+]?[0-9]{1,3})?$`)
)

// numberOf works in whole numbers of the last digit's unit, so that bounds are exact.
func numberOf(s schema, integer bool) (*Rule, error) {
	fraction := fractionDigits
	if integer {
		fraction = 0
	} else if !s.has("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum") {
		return anyNumber, nil
	}
	high, err := s.highest("maximum", "exclusiveMaximum", 1, fraction)
	if err != nil {
		return nil, err
	}
	minusLow, err := s.highest("minimum", "exclusiveMinimum", -1, fraction)
	if err != nil {
		return nil, err
	}
	low := new(big.Int).Neg(minusLow)
	if low.Cmp(high) > 0 {
		return nil, fmt.Errorf("no number of up to %d digits, and %d after the point, is within its minimum and maximum", wholeDigits, fraction)
	}
	numbers := magnitudes(larger(low, big.NewInt(0)), high, fraction)
	if negative := magnitudes(larger(new(big.Int).Neg(high), big.NewInt(1)), minusLow, fraction); len(negative) > 0 {
		numbers = append(numbers, Sequence(Literal("-"), Choice(negative...)))
	}
	return Choice(numbers...), nil
}

// highest returns the largest number of units that is within two bounds, once they are multiplied by sign.
func (s schema) highest(inclusive, exclusive string, sign int64, fraction int) (*big.Int, error) {
	highest := minusOne(pow10(wholeDigits + fraction))
	for _, keyword := range []string{inclusive, exclusive} {
		if !s.has(keyword) {
			continue
		}
		bound := new(big.Rat)
		if !boundSyntax.Match(s[keyword]) || bound.UnmarshalText(s[keyword]) != nil {
			return nil, errors.New(keyword + " must be a number")
		}
		bound.Mul(bound, new(big.Rat).SetFrac(pow10(fraction), big.NewInt(sign)))
		units := new(big.Int).Div(bound.Num(), bound.Denom()) // which rounds down
		if keyword == exclusive && bound.IsInt() {
			units = minusOne(units)
		}
		highest = smaller(highest, units)
	}
	return highest, nil
}

// magnitudes returns a rule for each length of the unsigned numbers from low to high.
func magnitudes(low, high *big.Int, fraction int) (rules []*Rule) {
	shortest := big.NewInt(0)
	for length := 1 + fraction; length <= wholeDigits+fraction; length++ {
		if from, to := larger(low, shortest), smaller(high, minusOne(pow10(length))); from.Cmp(to) <= 0 {
			rules = append(rules, digitsBetween(fmt.Sprintf("%0*d", length, from), fmt.Sprintf("%0*d", length, to), length-fraction, fraction))
		}
		shortest = pow10(length)
	}
	return rules
}

// digitsBetween allows the digits from low to high, which are of one length. So many of them come before a point, and
// so many after it. Those after it may stop early, where the zeros that this stands for are within the bounds.
func digitsBetween(low, high string, whole, fraction int) *Rule {
	fromZeros := strings.Trim(low, "0") == ""
	if fromZeros && strings.Trim(high, "9") == "" {
		switch {
		case whole < 0:
			return repeat(digit, 0, len(low))
		case fraction == 0:
			return repeat(digit, whole, whole)
		}
		return Sequence(repeat(digit, whole, whole), Optional(Sequence(Literal("."), repeat(digit, 1, fraction))))
	}
	zeros, nines := strings.Repeat("0", len(low)-1), strings.Repeat("9", len(low)-1)
	r := Choice()
	add := func(first, last byte, low, high string) {
		if first <= last {
			r.parts = append(r.parts, Sequence(class(first, last), digitsBetween(low, high, whole-1, fraction)))
		}
	}
	if low[0] == high[0] {
		add(low[0], low[0], low[1:], high[1:])
	} else {
		add(low[0], low[0], low[1:], nines)
		add(low[0]+1, high[0]-1, zeros, nines)
		add(high[0], high[0], zeros, high[1:])
	}
	if whole == 0 {
		r = Sequence(Literal("."), r)
	}
	if whole <= 0 && fromZeros {
		return Optional(r)
	}
	return r
}

func pow10(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

func minusOne(n *big.Int) *big.Int { return new(big.Int).Sub(n, big.NewInt(1)) }

func larger(a, b *big.Int) *big.Int {
	if a.Cmp(b) > 0 {
		return a
	}
	return b
}

func smaller(a, b *big.Int) *big.Int {
	if a.Cmp(b) < 0 {
		return a
	}
	return b
}
