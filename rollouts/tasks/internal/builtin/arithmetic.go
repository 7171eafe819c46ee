package builtin

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"starling/rollouts/tasks/internal/formula"
)

const calculate = "Calculate."

var basicArithmetic = Task{
	Name: "basic_arithmetic", Version: 1, Summary: "Evaluate an expression of integers.",
	Levels: []Level{
		direct("add or subtract two numbers up to 30", calculate, 3, 8, smallSum(30, strconv.Itoa)),
		direct("two numbers of two digits; + - *", calculate, 3, 10, integerExpression(2, 2, 2, "+-*", 0)),
		reasoned("3 or 4 terms of two digits; + - * /", calculate, 256, integerExpression(3, 4, 2, "+-*/", 0)),
		reasoned("2 to 6 terms of up to 4 digits, signed"+gymDefault, calculate, 384, integerExpression(2, 6, 4, "+-*/", 25)),
		reasoned("6 to 10 terms of up to 6 digits, signed", calculate, 768, integerExpression(6, 10, 6, "+-*/", 25)),
	},
}

var decimalArithmetic = Task{
	Name: "decimal_arithmetic", Version: 1, Summary: "Evaluate an expression of decimals.",
	Levels: []Level{
		direct("add or subtract two numbers up to 2.5, one place", calculate, 3, 8, smallSum(25, func(n int) string { return fixedPoint(n, 1) })),
		direct("two numbers below 10, two places; + -", calculate, 3, 10, decimalExpression(2, 2, 2, "+-", 2)),
		reasoned("2 or 3 terms, two places; + - *", rounding(6), 256, decimalExpression(2, 3, 2, "+-*", 6)),
		reasoned("2 to 6 terms, three places; + - * /"+gymDefault, rounding(6), 512, decimalExpression(2, 6, 3, "+-*/", 6)),
		reasoned("6 to 10 terms, five places; + - * /", rounding(10), 1024, decimalExpression(6, 10, 5, "+-*/", 10)),
	},
}

func rounding(places int) string {
	return fmt.Sprintf("Calculate exactly, then round to %d decimal places, halves away from zero.", places)
}

// smallSum draws a + b or a - b with a positive result.
func smallSum(largest int, write func(int) string) func(*random) Problem {
	return func(r *random) Problem {
		a, b := r.between(1, largest), r.between(1, min(largest, 12))
		if a > b && r.chance(50) {
			return calculation(write(a)+" - "+write(b), write(a-b))
		}
		return calculation(write(a)+" + "+write(b), write(a+b))
	}
}

func integerExpression(minTerms, maxTerms, maxDigits int, operators string, negativePercent int) func(*random) Problem {
	return func(r *random) Problem {
		largest := pow10(maxDigits) - 1
		if negativePercent > 0 {
			largest = pow10(r.between(1, maxDigits)) - 1
		}
		maker := expressionMaker{random: r, operators: operators}
		maker.number = func() string {
			if r.chance(negativePercent) {
				return strconv.Itoa(-r.between(1, largest))
			}
			return strconv.Itoa(r.between(1, largest))
		}
		maker.divisor = func(dividend string) string {
			return exactDivisor(r, formula.Evaluate(dividend).Num(), largest).String()
		}
		text, _ := maker.expression(r.between(minTerms, maxTerms))
		return calculation(text, formula.Evaluate(text).RatString())
	}
}

// exactDivisor draws a divisor of n up to largest; 1 if a few tries find no other.
func exactDivisor(r *random, n *big.Int, largest int) *big.Int {
	divisor := new(big.Int)
	for range 20 {
		if divisor.GCD(nil, nil, n, big.NewInt(int64(r.between(2, largest)))).Int64() > 1 {
			break
		}
	}
	return divisor
}

func decimalExpression(minTerms, maxTerms, places int, operators string, answerPlaces int) func(*random) Problem {
	return func(r *random) Problem {
		number := func() string { return fixedPoint(r.between(1, pow10(places+1)-1), places) }
		maker := expressionMaker{r, operators, number, func(string) string { return number() }}
		text, _ := maker.expression(r.between(minTerms, maxTerms))
		answer := strings.TrimRight(formula.Evaluate(text).FloatString(answerPlaces), "0")
		return calculation(text, strings.TrimSuffix(answer, "."))
	}
}

// fixedPoint writes n / 10^places.
func fixedPoint(n, places int) string {
	return fmt.Sprintf("%d.%0*d", n/pow10(places), places, n%pow10(places))
}

func calculation(expression, answer string) Problem {
	return Problem{Key: expressionKey(expression), Text: expression + " =", Compact: strings.ReplaceAll(expression, " ", "") + "=",
		Answer: answer}.numeric(formula.Evaluate(answer))
}
