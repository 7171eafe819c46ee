// Package grammar keeps a completion within a JSON Schema, by ruling out the tokens that would leave it.
//
// A schema compiles to a [Rule] over bytes. A rule may allow less than its schema does, such as one order of
// an object's properties, but never more.
//
// It is our own because llguidance needs Rust and XGrammar needs C++, and Starling builds with Go and C alone.
package grammar

import "slices"

// A Rule describes a set of texts. Rules may refer to each other in cycles.
type Rule struct {
	kind        kind
	text        string     // of a literal
	bytes       *[256]bool // of a class
	parts       []*Rule    // of a sequence or a choice; a repeat has one
	least, most int        // times that a repeat's part occurs
}

type kind int

const (
	literalKind kind = iota
	classKind
	sequenceKind
	choiceKind
	repeatKind
)

const unbounded = -1

// Literal allows one text.
func Literal(text string) *Rule { return &Rule{kind: literalKind, text: text} }

// Sequence allows a text of each part, in turn.
func Sequence(parts ...*Rule) *Rule { return &Rule{kind: sequenceKind, parts: parts} }

// Choice allows a text of any one part.
func Choice(parts ...*Rule) *Rule { return &Rule{kind: choiceKind, parts: parts} }

// Optional allows a text of its part, or none.
func Optional(part *Rule) *Rule { return repeat(part, 0, 1) }

func repeat(part *Rule, least, most int) *Rule {
	return &Rule{kind: repeatKind, parts: []*Rule{part}, least: least, most: most}
}

// class allows one byte, within any of the ranges that successive pairs of bounds give.
func class(bounds ...byte) *Rule {
	r := &Rule{kind: classKind, bytes: new([256]bool)}
	for pair := range slices.Chunk(bounds, 2) {
		for b := int(pair[0]); b <= int(pair[1]); b++ {
			r.bytes[b] = true
		}
	}
	return r
}

func oneOf(texts ...string) *Rule {
	choice := Choice()
	for _, text := range texts {
		choice.parts = append(choice.parts, Literal(text))
	}
	return choice
}

// walk visits each rule that r can reach, once.
func (r *Rule) walk(visit func(*Rule)) {
	seen := map[*Rule]bool{r: true}
	for todo := []*Rule{r}; len(todo) > 0; {
		r, todo = todo[len(todo)-1], todo[:len(todo)-1]
		visit(r)
		for _, part := range r.parts {
			if !seen[part] {
				seen[part], todo = true, append(todo, part)
			}
		}
	}
}
