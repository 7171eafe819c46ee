package formula

import (
	"math"
	"slices"
	"strings"
)

// A comparison decides whether an answer (got) means the same as a reference (want).
type comparison struct {
	evaluator
	exactOnly bool // a long decimal does not pass for the value that it rounds
}

func (c *comparison) equal(want, got *node) bool {
	if !c.spend(1 + (want.size()+got.size())/8) {
		return false
	}
	if want.identical(got) {
		return true
	}
	if describesRange(want) || describesRange(got) {
		if wanted, ok := c.realSet(want); ok {
			given, ok := c.realSet(got)
			return ok && c.equalSets(wanted, given)
		}
	}
	switch {
	case want.kind == list || got.kind == list:
		return c.equalLists(want, got)
	case want.kind == relation || got.kind == relation:
		return c.equalStatements(want, got)
	case want.kind == quantity || got.kind == quantity:
		return c.equalQuantities(want, got)
	case want.kind == set && got.kind == set:
		return c.inAnyOrder(distinct(want.args), distinct(got.args))
	case want.kind == set || got.kind == set || want.kind == union && got.kind == union:
		return c.inAnyOrder(members(want, got), members(got, want))
	case want.isScalar() && got.isScalar():
		return c.equalScalars(want, got)
	case want.kind == ratio && got.kind != ratio:
		return len(want.args) == 2 && got.is(operation, "/") && c.inOrder(want.args, got.args)
	case got.kind == ratio && want.kind != ratio:
		return len(got.args) == 2 && want.is(operation, "/") && c.inOrder(want.args, got.args)
	case want.kind == bracket && got.kind == bracket && len(want.args) == 2 && want.args[0].isScalar():
		return want.name == got.name && c.inOrder(want.args, got.args) // they may be intervals
	case want.isVector() && got.isVector():
		return c.inOrder(want.args, got.args)
	}
	return want.is(got.kind, got.name) && c.inOrder(want.args, got.args)
}

func (n *node) isVector() bool { return n.kind == matrix || n.is(bracket, "()") || n.is(bracket, "[]") }

// members returns the items of a collection that has no order. Anything else is its own only member.
func members(n, other *node) []*node {
	if n.kind == list || n.kind == set || n.kind == union && other.kind == union {
		return n.args
	}
	return []*node{n}
}

func distinct(items []*node) (kept []*node) {
	for _, item := range items {
		if !slices.ContainsFunc(kept, item.identical) {
			kept = append(kept, item)
		}
	}
	return kept
}

func (c *comparison) inOrder(want, got []*node) bool { return slices.EqualFunc(want, got, c.equal) }

func (c *comparison) inAnyOrder(want, got []*node) bool { return pairOff(want, got, c.equal) }

// pairOff reports whether each wanted item has an equal of its own, with none left over.
func pairOff[T any](want, got []T, equal func(want, got T) bool) bool {
	if len(want) != len(got) {
		return false
	}
	unused := slices.Clone(got)
	for _, w := range want {
		i := slices.IndexFunc(unused, func(g T) bool { return equal(w, g) })
		if i < 0 {
			return false
		}
		unused = slices.Delete(unused, i, i+1)
	}
	return true
}

// equalLists ignores the order of a bare list, unless the other side is a tuple or names its parts.
func (c *comparison) equalLists(want, got *node) bool {
	isTuple := func(n *node) bool { return n.is(bracket, "()") || n.isVector() && len(n.args) > 2 }
	switch {
	case want.kind == relation && want.isDefinition() || want.is(relation, "∈"):
		return c.equal(want.args[1], got)
	case got.kind == relation && got.isDefinition() || got.is(relation, "∈"):
		return c.equal(want, got.args[1])
	case want.isScalar(): // "1/2 or 0.5" is one answer
		return !slices.ContainsFunc(got.args, func(item *node) bool { return !c.equal(want, item) })
	case isTuple(want) || isTuple(got) || namesParts(want) && !namesParts(got):
		return c.inOrder(want.args, got.args)
	}
	return c.inAnyOrder(members(want, got), members(got, want))
}

// namesParts reports whether a list has the form "x = 1, y = 2".
func namesParts(n *node) bool {
	return n.kind == list && n.args[0].isDefinition() && n.args[1].isDefinition() &&
		!n.args[0].args[0].identical(n.args[1].args[0]) && !strings.Contains(n.args[0].args[0].name, "_")
}

// equalQuantities lets either side leave out the unit, but not give another.
func (c *comparison) equalQuantities(want, got *node) bool {
	wantUnit, wantAmount := splitUnit(want)
	gotUnit, gotAmount := splitUnit(got)
	switch {
	case wantUnit != "" && gotUnit != "":
		return wantUnit == gotUnit && c.equal(wantAmount, gotAmount)
	case (wantUnit == "%" || gotUnit == "%") && c.equalScalars(want, got):
		return true
	case gotUnit == "%":
		// 25 may be the answer to "what percentage?", but 0.25 is a proportion.
		if size := c.evaluate(wantAmount, point{}).abs().real(); size < 1 {
			return false
		}
	}
	return c.equal(wantAmount, gotAmount)
}

func splitUnit(n *node) (unit string, amount *node) {
	if n.kind == quantity {
		return n.name, n.args[0]
	}
	return "", n
}

func (c *comparison) equalScalars(want, got *node) bool {
	points := samplePoints(want, got)
	agreed := 0
	for _, at := range points {
		a, b := c.evaluate(want, at), c.evaluate(got, at)
		switch {
		case !a.defined() || !b.defined():
		case a.equals(b) || !c.exactOnly && (standsFor(got, want, b, a) || standsFor(want, got, a, b)):
			agreed++
		default:
			return false
		}
	}
	return c.spend(0) && 4*agreed >= len(points)+1
}

// standsFor reports whether a decimal is long enough to stand for another
// value, such as 0.333333 for 1/3, and is right to its last place.
func standsFor(decimal, other *node, approximate, actual value) bool {
	const minDigits = 4
	if decimal = decimal.unsigned(); decimal.kind != number {
		return false
	}
	gap, lastPlace := math.Abs(approximate.real()-actual.real()), math.Pow10(-decimal.places())
	if decimal.isPrintedFloat() {
		return gap <= floatNoise(approximate.real())
	}
	if other.unsigned().isPrintedFloat() { // so that 3.299999 and 3.300001 do not pass for 3.3000000000000003
		lastPlace *= 0.95
	} else if actual.exact != nil {
		if _, terminates := actual.exact.FloatPrec(); terminates {
			return false
		}
	}
	return !other.hasVariables() && decimal.places() >= minPlaces && decimal.digits() >= minDigits && gap < lastPlace
}

// minPlaces is the fewest decimal places that can stand for a longer value.
const minPlaces = 6

// isPrintedFloat reports whether n has all the digits of a float that nobody rounded, as 0.30000000000000004 has.
// A program prints up to 17 of them, and a spreadsheet 15, less any last zero.
func (n *node) isPrintedFloat() bool {
	digits := n.digits()
	return n.kind == number && (digits > 15 && n.places() >= minPlaces || digits >= 14 && n.places() >= 2*minPlaces)
}

// floatNoise is how far a computed float may lie from the value that was meant.
func floatNoise(x float64) float64 {
	if float64(float32(x)) == x {
		return 1.2e-7 * math.Abs(x)
	}
	return 1e-13 * math.Abs(x)
}

// digits counts a decimal's significant digits, as it was written.
func (n *node) digits() int { return len(strings.TrimLeft(strings.Replace(n.name, ".", "", 1), "0")) }

// places counts the digits after a number's decimal point, as it was written.
func (n *node) places() int {
	_, places, _ := strings.Cut(n.name, ".")
	return len(places)
}
