package builtin

import (
	"fmt"
	"slices"
	"strings"

	"starling/rollouts/tasks/internal/formula"
	"starling/rollouts/tasks/internal/verify"
)

const makeTarget = "Make the target from the numbers with + - * / and brackets. Use each number exactly once. " +
	"The answer is the expression alone."

var countdown = Task{
	Name: "countdown", Version: 1, Family: Search, Summary: "Make a target from numbers, with + - * / and brackets.",
	Levels: []Level{
		direct("3 numbers to 9", makeTarget, 4, 12, countdownOf(3, 3, 9, 1, 99)),
		direct("3 numbers to 20", makeTarget, 4, 20, countdownOf(3, 3, 20, 1, 99)),
		direct("4 numbers to 20", makeTarget, 4, 28, countdownOf(4, 4, 20, 1, 99)),
		reasoned("3 or 4 numbers to 99", makeTarget, 512, countdownOf(3, 4, 99, 10, 99)),
		reasoned("4 to 6 numbers to 100, a target from 100 to 999", makeTarget, 1024, countdownOf(4, 6, 100, 100, 999)),
	},
}

func countdownOf(fewest, most, largest, lowTarget, highTarget int) func(*random) Problem {
	return func(r *random) Problem {
		numbers := make([]int64, r.between(fewest, most))
		for {
			for i := range numbers {
				numbers[i] = int64(r.between(1, largest))
			}
			solution, target, whole := combine(r, numbers)
			if whole && target >= int64(lowTarget) && target <= int64(highTarget) {
				return countdownProblem(*r, numbers, target, solution)
			}
		}
	}
}

func countdownProblem(r random, numbers []int64, target int64, solution string) Problem {
	slices.Sort(numbers)
	slices.Reverse(numbers)
	list := strings.Trim(fmt.Sprint(numbers), "[]")
	return Problem{
		Key:     fmt.Sprint(numbers, target),
		Text:    fmt.Sprintf("Make %d from %s.", target, strings.ReplaceAll(list, " ", ", ")),
		Compact: fmt.Sprintf("make %s:%d=", list, target),
	}.searched(verify.Countdown(numbers, target), solution, func() string {
		r := r // every call gives the same guess
		for {
			text, _, _ := combine(&r, numbers)
			if guess, value := formula.Arrangement(numbers, text); value != nil {
				return guess
			}
		}
	})
}

// combine joins the numbers by random operations, each of which takes the larger
// operand first. The value holds only if every division on the way was whole.
func combine(r *random, numbers []int64) (text string, value int64, whole bool) {
	type part struct {
		text  string
		value int64
	}
	parts := make([]part, len(numbers))
	for i, n := range numbers {
		parts[i] = part{fmt.Sprint(n), n}
	}
	whole = true
	for len(parts) > 1 {
		shuffle(r, parts)
		a, b := parts[0], parts[1]
		if a.value < b.value {
			a, b = b, a
		}
		operator := pick(r, "+", "-", "*", "/")
		joined := part{text: "(" + a.text + operator + b.text + ")"}
		switch {
		case operator == "+":
			joined.value = a.value + b.value
		case operator == "-":
			joined.value = a.value - b.value
		case operator == "*":
			joined.value = a.value * b.value
		case b.value != 0 && a.value%b.value == 0:
			joined.value = a.value / b.value
		default:
			whole = false
		}
		parts = append(parts[2:], joined)
	}
	return parts[0].text, parts[0].value, whole
}
