// Package formula reads mathematical answers, in LaTeX or plain notation, and
// decides whether two of them mean the same.
//
// Text becomes tokens (lexer.go) and then a tree (parser.go, expression.go). Trees
// are compared by their shape (compare.go) down to expressions, and those by their
// values (evaluate.go). The same parser reads plain arithmetic (arithmetic.go), and
// the solutions of Countdown (arrangement.go). Nothing is run as code. The length of a text, its nesting,
// the size of a number and the steps of a comparison are all bounded.
package formula

import (
	"math/big"
	"slices"
)

const (
	maxBytes = 2048    // of a text that is parsed
	maxDepth = 48      // of nested brackets, arguments and powers
	maxNodes = 2048    // of a tree
	maxBits  = 1 << 16 // of an exact number: enough for 5000!
	maxSteps = 50_000  // of one comparison
)

// A Formula is a parsed answer. It is immutable, and safe for concurrent use.
type Formula struct {
	spelling string  // the tokens without their layout
	readings []*node // none if the text is not understood
}

// An ambiguity is a piece of notation with two meanings. A set of them says
// which take their less usual meaning in one reading of a text.
type ambiguity uint8

const (
	commaSeparates  ambiguity = 1 << iota // 100,200 is two numbers
	lettersMultiply                       // 5 m is five times m
	eIsEuler                              // 2e-1 is 2e minus 1
	cIsAnyConstant                        // C is a constant of integration, which may be written c
	logIsDecimal                          // log is to base 10
	allAmbiguities  = logIsDecimal<<1 - 1
)

// A reading settles ambiguities, and records which of them the text has.
type reading struct{ chosen, met ambiguity }

func (r *reading) takes(a ambiguity) bool {
	r.met |= a
	return r.chosen&a != 0
}

// Parse reads a text in every way that it can be meant. What it does not
// understand equals only a text of the same tokens.
func Parse(text string) Formula {
	if len(text) > maxBytes {
		return Formula{spelling: text}
	}
	text = normalize(text)
	var f Formula
	var r reading
	for ; r.chosen <= allAmbiguities; r.chosen++ {
		if r.chosen&^r.met != 0 {
			continue
		}
		tokens := lex(text, &r)
		if r.chosen == 0 {
			f.spelling = spell(tokens)
		}
		if tree := parse(tokens, &r); tree != nil && !slices.ContainsFunc(f.readings, tree.identical) {
			f.readings = append(f.readings, tree)
		}
	}
	return f
}

// Accepts reports whether an answer means the same as f, the reference. It is
// not symmetric: "x + y = 5" states the value 5, but "5" is not that equation.
func (f Formula) Accepts(answer Formula) bool {
	if f.spelling != "" && f.spelling == answer.spelling {
		return true
	}
	var c comparison
	for _, want := range f.readings {
		for _, got := range answer.readings {
			if c.equal(want, got) {
				return true
			}
		}
	}
	return false
}

// Number returns the formula of a value.
func Number(value *big.Rat) Formula { return Formula{readings: []*node{literal(value)}} }

// IsNumeral reports whether f is one number written out, with any unit.
func (f Formula) IsNumeral() bool { return len(f.readings) > 0 && f.readings[0].isNumeral() }

// Spells reports whether f is the wanted numeral written out: as a decimal, a fraction, a percentage
// or with a power of ten, but not as a sum still to be done. Only a printed float may be rounded.
func (f Formula) Spells(want Formula) bool {
	if len(f.readings) == 0 {
		return false
	}
	got := f.readings[0]
	if got.isDefinition() {
		got = got.args[1]
	}
	_, amount := splitUnit(want.readings[0])
	c := comparison{exactOnly: !amount.unsigned().isPrintedFloat()}
	return got.isNumeral() && c.equal(want.readings[0], got)
}

// IsMathematics reports whether f is understood, and is more than one written-out
// number, a lone letter or words.
func (f Formula) IsMathematics() bool {
	if len(f.readings) == 0 {
		return false
	}
	tree := f.readings[0]
	return !tree.isNumeral() && tree.kind != symbol && !tree.contains(func(n *node) bool { return n.kind == phrase })
}
