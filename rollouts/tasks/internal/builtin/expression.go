package builtin

import (
	"strings"
)

// An expressionMaker draws expression trees and writes them with the brackets they need.
type expressionMaker struct {
	*random
	operators string
	number    func() string
	divisor   func(dividend string) string
}

// expression returns the text and its outermost operator, "" for a lone number.
func (m expressionMaker) expression(terms int) (text, operator string) {
	if terms == 1 {
		return m.number(), ""
	}
	operator = m.word(m.operators, 1)
	if operator == "/" {
		left := m.operand(terms-1, "+-")
		return left + " / " + m.divisor(left), operator
	}
	bracketLeft, bracketRight := "", ""
	switch operator {
	case "-":
		bracketRight = "+-"
	case "*":
		bracketLeft, bracketRight = "+-", "+-/"
	}
	leftTerms := m.between(1, terms-1)
	left := m.operand(leftTerms, bracketLeft)
	return left + " " + operator + " " + m.operand(terms-leftTerms, bracketRight), operator
}

func (m expressionMaker) operand(terms int, bracketed string) string {
	text, operator := m.expression(terms)
	if operator != "" && strings.Contains(bracketed, operator) {
		return "(" + text + ")"
	}
	return text
}

// expressionKey makes a + b and b + a one problem, and a * b and b * a.
func expressionKey(expression string) string {
	if f := strings.Fields(expression); len(f) == 3 && (f[1] == "+" || f[1] == "*") && f[0] > f[2] {
		return f[2] + " " + f[1] + " " + f[0]
	}
	return expression
}
