package verify

import (
	"math/big"
	"strconv"
	"strings"

	"starling/rollouts/tasks/internal/formula"
)

// A Rewriter checks an answer to a problem that has many, and writes a right one
// in the problem's canonical form. That form is made from what was parsed, so
// nothing of the writer's spelling survives in it.
type Rewriter func(answer string) (canonical string, right bool)

// Verifier accepts what the Rewriter finds right.
func (r Rewriter) Verifier() Verifier {
	return func(answer string) bool {
		_, right := r(answer)
		return right
	}
}

// Countdown accepts an expression that reaches the target with + - * / and brackets, and uses each of the numbers
// exactly once. It may be set equal to the target. Expressions that differ only in notation, needless brackets,
// the order of operands or where a minus sign stands have the same canonical form.
func Countdown(numbers []int64, target int64) Rewriter {
	return func(answer string) (string, bool) {
		text, claimed, equation := strings.Cut(Plain(answer), "=")
		written := strconv.FormatInt(target, 10)
		if equation && strings.TrimSpace(text) == written {
			text, claimed = claimed, text
		}
		if equation && strings.TrimSpace(claimed) != written {
			return "", false
		}
		canonical, value := formula.Arrangement(numbers, text)
		if value == nil || value.Cmp(big.NewRat(target, 1)) != 0 {
			return "", false
		}
		return canonical, true
	}
}
