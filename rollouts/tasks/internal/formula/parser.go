package formula

import (
	"slices"
	"strings"
)

// A parser descends this grammar. The lower half is in expression.go.
//
//	items    = relation {("," | "or" | "and") relation}
//	relation = union {("=" | "<" | "∈" | …) union}
//	union    = side {("∪" | "∖") side}
//	side     = words | sum {":" sum} [unit]
//	sum      = product {("+" | "-" | "±") product}
//	product  = signed {["*" | "/"] signed}
//	signed   = {"-"} primary {"!" | "%" | "°" | "^" exponent}
//
// After a failure it sees only the end of the text, so every rule returns at once.
type parser struct {
	*reading
	tokens []token
	at     int
	depth  int
	bars   int // open |…|
	failed bool
	plain  bool // every operator is written out: "2(3)" and "2 1/3" are not read
}

// parse returns the tree of the tokens, or nil.
func parse(tokens []token, r *reading) *node {
	p := parser{reading: r, tokens: tokens}
	tree := p.items()
	if p.failed || p.at < len(p.tokens) {
		return nil
	}
	return tree.alone()
}

// alone returns a list's only item, or else the list.
func (n *node) alone() *node {
	if len(n.args) == 1 {
		return n.args[0]
	}
	return n
}

func (p *parser) ahead(n int) token {
	if p.failed || p.at+n >= len(p.tokens) {
		return token{}
	}
	return p.tokens[p.at+n]
}

func (p *parser) peek() token { return p.ahead(0) }

func (p *parser) next() token {
	t := p.peek()
	p.at++
	return t
}

func (p *parser) sees(signs ...string) bool {
	return p.peek().kind == sign && slices.Contains(signs, p.peek().text)
}

func (p *parser) accept(signs ...string) bool {
	if !p.sees(signs...) {
		return false
	}
	p.at++
	return true
}

func (p *parser) expect(signs ...string) string {
	if !p.sees(signs...) {
		p.fail()
	}
	return p.next().text
}

func (p *parser) fail() *node {
	p.failed = true
	return integer(0)
}

// nested runs a rule one level deeper.
func (p *parser) nested(rule func() *node) *node {
	if p.depth >= maxDepth {
		return p.fail()
	}
	p.depth++
	defer func() { p.depth-- }()
	return rule()
}

var (
	relationSigns = []string{"=", "≈", "≠", "<", ">", "≤", "≥", "∈"}
	itemEnds      = setOf(`, or and ) ] } \} ⟩ ∪ & \\ \end`)
)

func endsItem(t token) bool {
	return t.kind == end || t.kind == sign && (itemEnds[t.text] || slices.Contains(relationSigns, t.text))
}

// items reads a list, in which an item with ± counts as two.
func (p *parser) items() *node { return p.expand(p.writtenItems()) }

func (p *parser) expand(written *node) *node {
	if written.size() > maxNodes { // nested sets could double at every level
		return branch(list, "", p.fail())
	}
	expanded := branch(list, written.name)
	for _, item := range written.args {
		expanded.args = append(expanded.args, item.alternatives()...)
	}
	return expanded
}

func (p *parser) writtenItems() *node {
	items := branch(list, "", p.relation())
	for p.sees(",", "or", "and") {
		p.accept(",")
		if p.accept("and") {
			items.name = "and"
		} else {
			p.accept("or")
		}
		items.args = append(items.args, p.relation())
	}
	return items
}

func (p *parser) relation() *node {
	p.accept("≈", "=")
	sides := []*node{p.union()}
	var signs []string
	for p.sees(relationSigns...) {
		signs = append(signs, p.next().text)
		sides = append(sides, p.union())
	}
	return branch(relation, strings.Join(signs, " "), sides...).alone()
}

func (p *parser) union() *node {
	parts := branch(union, "", p.side())
	for {
		switch {
		case p.seesUnion():
			p.next()
			parts.args = append(parts.args, p.side())
		case p.accept("∖"):
			parts = branch(union, "", branch(difference, "", parts.alone(), p.side()))
		default:
			return parts.alone()
		}
	}
}

// seesUnion also takes the letter in "(0, 1) U (2, 3)".
func (p *parser) seesUnion() bool {
	if p.peek().text == "U" && p.at > 0 {
		return strings.Contains(`)]\}`, p.ahead(-1).text) && slices.Contains([]string{"(", "[", "{", `\{`}, p.ahead(1).text)
	}
	return p.sees("∪")
}

func (p *parser) side() *node {
	if words := p.words(); words != nil {
		return words
	}
	terms := branch(ratio, "", p.sum())
	for p.accept(":") {
		terms.args = append(terms.args, p.sum())
	}
	side := terms.alone()
	if n := p.unitLength(); n > 0 {
		if unit := p.unit(n); side.kind != quantity {
			return branch(quantity, unit, side)
		}
	}
	return side
}

// words reads an item that is only words, or returns nil.
func (p *parser) words() *node {
	var words []string
	isText := false
	for t := p.peek(); t.kind == letters; t = p.ahead(len(words)) {
		words = append(words, strings.ToLower(t.text))
		isText = isText || isWord(t.text) || t.prose && len(t.text) > 2
	}
	isArgument := p.ahead(len(words)).text == "}" && len(words) == 1 && !p.peek().prose // \frac{cab}{2}
	if !isText || isArgument || !endsItem(p.ahead(len(words))) {
		return nil
	}
	p.at += len(words)
	return branch(phrase, strings.Join(words, " "))
}

// bracketed reads what follows "(", "[" or "⟨": a tuple, an interval or a plain group.
func (p *parser) bracketed(opening string) *node {
	bars := p.bars
	p.bars = 0
	items := p.writtenItems().args
	p.bars = bars
	brackets := opening + p.expect(")", "]", "⟩")
	switch {
	case len(items) == 1 && (brackets == "()" || brackets == "[]"):
		return items[0]
	case brackets == "⟨⟩":
		return branch(matrix, "", items...)
	case len(items) != 2 && brackets != "()" && brackets != "[]":
		return p.fail()
	}
	return branch(bracket, brackets, items...)
}

// braced reads what follows "{": a group, or a set as plain text writes one.
func (p *parser) braced() *node {
	if p.seesCondition() || p.sees("}") {
		return p.set("}")
	}
	items := p.writtenItems()
	if len(items.args) == 1 && p.accept(`\choose`, `\over`) {
		name := map[string]string{`\choose`: `\binom`, `\over`: "/"}[p.ahead(-1).text]
		items.args[0] = apply(name, items.args[0], p.sum())
	}
	p.expect("}")
	if len(items.args) == 1 {
		return items.args[0]
	}
	return branch(set, "", p.expand(items).args...)
}

// set reads the members of a set, or the condition in {x | x > 0}.
func (p *parser) set(closing string) *node {
	if p.accept(closing) {
		return branch(set, "")
	}
	conditional := p.seesCondition()
	for conditional && !p.accept("|", ":") {
		p.next()
	}
	items := p.items()
	p.expect(closing)
	if conditional {
		return items.alone()
	}
	return branch(set, "", items.args...)
}

func (p *parser) seesCondition() bool {
	n := 1
	if p.ahead(1).text == "∈" && p.ahead(2).text == "ℝ" {
		n = 3
	}
	return p.peek().kind == letters && (p.ahead(n).text == "|" || p.ahead(n).text == ":")
}

// matrix reads what follows \begin. A single row or column is a vector.
func (p *parser) matrix() *node {
	rows := branch(matrix, "")
	for more := true; more; more = p.accept(`\\`) && !p.sees(`\end`) {
		row := branch(matrix, "", p.sum())
		for p.accept("&") {
			row.args = append(row.args, p.sum())
		}
		rows.args = append(rows.args, row.alone())
	}
	p.expect(`\end`)
	return rows.alone()
}
