package formula

import (
	"math/big"
	"regexp"
	"strings"
)

var arithmeticToken = regexp.MustCompile(`[\d.]+|\\frac|\S`)

// parseArithmetic returns the tree of a text that holds only decimals, brackets, minus signs and + - * / or \frac.
// It is nil for any other.
func parseArithmetic(text string) *node {
	if len(text) > maxBytes {
		return nil
	}
	p := parser{reading: new(reading), plain: true}
	afterOperand := false
	for _, word := range arithmeticToken.FindAllString(text, -1) {
		t := token{kind: sign, text: word}
		switch {
		case isDigit(word) || word[0] == '.':
			t.kind = digits
		case word == "+" && !afterOperand, word != `\frac` && !strings.Contains("+-*/()", word):
			return nil
		}
		p.tokens, afterOperand = append(p.tokens, t), t.kind == digits || word == ")"
	}
	if tree := p.sum(); !p.failed && p.at == len(p.tokens) {
		return tree
	}
	return nil
}

// Evaluate returns the exact value of an expression of decimals, + - * / and brackets,
// or nil if it is malformed or divides by zero.
func Evaluate(expression string) *big.Rat {
	tree := parseArithmetic(strings.ReplaceAll(expression, " ", ""))
	if tree == nil {
		return nil
	}
	return new(evaluator).evaluate(tree, point{}).exact
}
