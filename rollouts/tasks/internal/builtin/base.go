package builtin

import (
	"fmt"
	"strconv"

	"starling/rollouts/tasks/internal/verify"
)

const (
	toDecimal      = "Convert to decimal."
	convertLetters = "Convert between bases. Digits above 9 are letters."
)

var baseConversion = Task{
	Name: "base_conversion", Version: 1, Summary: "Write a number in another base.",
	Levels: []Level{
		direct("1 and one more digit, from a base up to 36 to base 10", toDecimal, 3, 8, teenToDecimal),
		direct("values up to 100, to or from base 10", convertLetters, 4, 12, conversion(100, 16, true)),
		reasoned("values up to 255, to or from base 10", convertLetters, 256, conversion(255, 16, true)),
		reasoned("values up to 1,000, between bases 2 to 16"+gymDefault, convertLetters, 384, conversion(1000, 16, false)),
		reasoned("values up to 1,000,000, between bases 2 to 36", convertLetters, 768, conversion(1_000_000, 36, false)),
	},
}

func teenToDecimal(r *random) Problem {
	base := r.between(2, 35)
	if base >= 10 {
		base++
	}
	value := base + r.between(0, min(base-1, 9))
	p := conversionOf(value, base, 10)
	p.Text = fmt.Sprintf("Base %d: %s =", base, inBase(value, base))
	return p
}

func conversion(largest, largestBase int, decimal bool) func(*random) Problem {
	return func(r *random) Problem {
		for {
			value, from, to := r.between(2, largest), r.between(2, largestBase), r.between(2, largestBase)
			if decimal && r.chance(50) {
				from = 10
			} else if decimal {
				to = 10
			}
			if inBase(value, from) != inBase(value, to) { // an echo must not win
				return conversionOf(value, from, to)
			}
		}
	}
}

func conversionOf(value, from, to int) Problem {
	answer := inBase(value, to)
	return Problem{
		Key:      fmt.Sprint(value, from, to),
		Text:     fmt.Sprintf("%s in base %d to base %d", inBase(value, from), from, to),
		Compact:  fmt.Sprintf("%s_%d>%d=", inBase(value, from), from, to),
		Answer:   answer,
		Verifier: verify.Text(answer),
	}
}

func inBase(value, base int) string { return strconv.FormatInt(int64(value), base) }
