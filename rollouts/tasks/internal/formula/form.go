package formula

import (
	"slices"
	"strings"
)

// A Rewriting is a problem whose reference has the same value as an expression in its question, as in
// "compute 2^10" or "factor x^2 - 1". The value alone is then no answer, for the question gives it away.
type Rewriting struct {
	want  *node
	given []*node // the question's expressions that equal want
}

// Rewrites finds which of a question's expressions f, its reference, writes in another form.
func (f Formula) Rewrites(expressions []Formula) Rewriting {
	if len(f.readings) == 0 {
		return Rewriting{}
	}
	expressions = slices.DeleteFunc(slices.Clone(expressions), func(e Formula) bool { return len(e.readings) == 0 })
	r := Rewriting{want: f.written()}
	showsWork := func(n *node) bool {
		return isEquation(n) && !n.isDefinition() && f.Accepts(Formula{readings: n.args[:1]})
	}
	if isEquation(r.want) && slices.ContainsFunc(f.readings, showsWork) {
		r.want = r.want.lastSide() // the 3 of "log_6 216 = 3"
	}
	for _, e := range expressions {
		whole := e.written()
		if r.want.isNumeral() && whole.isNumeral() && !isSubject(whole, expressions) {
			continue
		}
		for _, part := range whole.withSides() {
			equal := part == whole && f.Accepts(e) || f.Accepts(Formula{readings: []*node{part}})
			if equal && !r.want.holds(part) && !part.isDefinitionOf(r.want) {
				r.given = append(r.given, part)
			}
		}
	}
	return r
}

// written returns the reading whose form counts. The m of "5 m" is a unit, but that of "m - 2 m" is not.
func (f Formula) written() *node {
	hasNoUnit := func(n *node) bool { return !n.contains(func(n *node) bool { return n.kind == quantity }) }
	if i := slices.IndexFunc(f.readings, hasNoUnit); i >= 0 && !f.IsNumeral() {
		return f.readings[i]
	}
	return f.readings[0]
}

func (n *node) lastSide() *node { return n.args[len(n.args)-1] }

// isSubject reports whether a written-out number is what a question asks about, as in "write 3/4 as a decimal".
// In "which is more, 3/4 or 2/3?" it is one of several, and may well be the answer.
func isSubject(numeral *node, all []Formula) bool {
	isWhole := func(n *node) bool { return n.kind == number && n.value.IsInt() }
	return !slices.ContainsFunc(all, func(other Formula) bool {
		return !other.written().identical(numeral) && (isWhole(numeral) || !isWhole(other.written()))
	})
}

// Undone reports whether an answer of the right value has left the question's work undone.
func (r Rewriting) Undone(answer Formula) bool {
	if len(r.given) == 0 || len(answer.readings) == 0 {
		return false
	}
	want, got := r.want, answer.written()
	if want.isDefinition() {
		if isEquation(got) && !sameName(want.args[0], got.args[0]) && !sameName(want.args[0], got.lastSide()) {
			return true // it is not solved for that name
		}
		want = want.args[1]
	}
	if isEquation(got) && !isEquation(want) { // "2^10 = 1024" ends on its result
		got = got.lastSide()
	}
	return slices.ContainsFunc(r.given, func(given *node) bool {
		switch {
		case got.holds(given):
			return true
		case want.isNumeral():
			return !got.isNumeral() || got.isReducible() && !want.isReducible()
		case want.kind == list && given.kind == list: // the items were to be put in order
			return !new(comparison).inOrder(want.args, got.args)
		}
		return got.shape() == given.shape() && got.shape() != want.shape()
	})
}

// withSides returns n and, if it is an equation such as "f(x) = x^2 - 1", each of its sides.
func (n *node) withSides() []*node {
	if isEquation(n) {
		return append([]*node{n}, n.args...)
	}
	return []*node{n}
}

func (n *node) isDefinitionOf(value *node) bool { return n.isDefinition() && value.holds(n.args[1]) }

// holds reports whether a part of n is written as the other is.
func (n *node) holds(other *node) bool {
	form, size := other.form(), other.size()
	return n.contains(func(part *node) bool {
		// Trees of one form differ only by their units. Spelling every part of a long sum would take cubic time.
		partSize := part.size()
		return size <= 2*partSize && partSize <= 2*size && part.form() == form
	})
}

// form spells a tree without its units, and whatever the order of terms and factors.
func (n *node) form() string {
	switch n.kind {
	case number:
		return n.value.RatString()
	case quantity:
		return n.args[0].form()
	}
	var parts []string
	for _, operand := range n.operands() {
		parts = append(parts, operand.form())
	}
	if n.is(operation, "+") || n.is(operation, "*") {
		slices.Sort(parts)
	}
	if n.kind == list || n.kind == set {
		return "{" + strings.Join(parts, ",") + "}"
	}
	return n.name + "(" + strings.Join(parts, ",") + ")"
}

// operands returns all the terms of a sum, all the factors of a product, or else n's arguments.
func (n *node) operands() (all []*node) {
	for _, arg := range n.args {
		if (n.is(operation, "+") || n.is(operation, "*")) && arg.is(operation, n.name) {
			all = append(all, arg.operands()...)
		} else {
			all = append(all, arg)
		}
	}
	return all
}

// A shape is what is outermost in an expression. It tells a factored one from an expanded one.
type shape struct {
	kind kind
	name string
}

func (n *node) shape() shape {
	if n = n.unsigned(); n.is(operation, "^") && n.args[1].kind == number { // (x+1)^2 is (x+1)(x+1)
		return shape{operation, "*"}
	} else if n.kind == relation {
		return shape{kind: relation}
	}
	return shape{n.kind, n.name}
}

// isReducible reports whether n is a fraction that is not in its lowest terms.
func (n *node) isReducible() bool {
	if n = n.unsigned(); !n.is(operation, "/") || !n.isNumeral() {
		return false
	}
	below := n.args[1].unsigned().value
	value := new(evaluator).evaluate(n, point{}).exact
	return value != nil && (value.IsInt() || !below.IsInt() || value.Denom().Cmp(below.Num()) != 0)
}
