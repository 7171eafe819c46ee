package builtin

import (
	"fmt"
	"strconv"

	"starling/rollouts/tasks/internal/verify"
)

const simplify = "Reduce the fraction to lowest terms."

var fractionSimplification = Task{
	Name: "fraction_simplification", Version: 1, Summary: simplify,
	Levels: []Level{
		direct("lowest terms up to 5, times a factor up to 40", simplify, 3, 8, fraction(5, 40, "%d/%d")),
		direct("lowest terms up to 20, times a factor up to 12", simplify, 3, 10, fraction(20, 12, "%d/%d")),
		reasoned("lowest terms up to 100, times a factor up to 30", simplify, 256, fraction(100, 30, fractionStyles...)),
		reasoned("lowest terms up to 1,000, times a factor up to 100"+gymDefault, simplify, 384, fraction(1000, 100, fractionStyles...)),
		reasoned("lowest terms up to 100,000, times a factor up to 10,000", simplify, 768, fraction(100_000, 10_000, fractionStyles...)),
	},
}

var fractionStyles = []string{"%d/%d", "$%d/%d$", `$\frac{%d}{%d}$`}

func fraction(largest, largestFactor int, styles ...string) func(*random) Problem {
	return func(r *random) Problem {
		var top, bottom int
		for top >= bottom || gcd(top, bottom) > 1 {
			top, bottom = r.between(1, largest), r.between(2, largest)
		}
		factor := r.between(2, largestFactor) // never 1: an echo would win
		numerator, denominator := strconv.Itoa(top), strconv.Itoa(bottom)
		return Problem{
			Key:      fmt.Sprintf("%d/%d", top*factor, bottom*factor),
			Text:     fmt.Sprintf(pick(r, styles...), top*factor, bottom*factor),
			Answer:   numerator + "/" + denominator,
			Verifier: verify.Fraction(numerator, denominator),
		}
	}
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
