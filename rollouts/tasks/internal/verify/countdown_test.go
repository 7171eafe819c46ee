package verify

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"starling/rollouts/tasks/internal/formula"
)

func TestCountdownWritesEachSolutionOneWay(t *testing.T) {
	for _, c := range []struct {
		numbers   []int64
		target    int64
		canonical string
		spellings []string
	}{
		{[]int64{3, 5, 9}, 11, "9 + 5 - 3", []string{"5-3+9", "9-(3-5)", "((5))  +\t(9 − 3) = 11", "-3+5+09", "11 = 9+5-3", "$9+5-3$."}},
		{[]int64{2, 7, 4}, 20, "(7 - 2) * 4", []string{`4 \times \left(7-2\right)`, "-4 x [2-7]"}},
		{[]int64{3, 3, 8, 8}, 24, "8 / (3 - 8 / 3)", []string{`\frac{8}{3-\frac{8}{3}}`, "-8÷(8/3-3)"}},
		{[]int64{1, 6, 2, 5}, 15, "(6 - 1) * (5 - 2)", []string{"(2-5)*(1-6)"}},
		{[]int64{1, 6, 2}, 8, "6 * 1 + 2", []string{"2+6/1", "1*6+2"}},
		{[]int64{4, 4, 3, 7}, 7, "7 + 3 * (4 - 4)", []string{"7-(4-4)*3"}},
		{[]int64{2, 5}, -3, "-(5 - 2)", []string{"2-5"}},
	} {
		rewrite := Countdown(c.numbers, c.target)
		if _, right := rewrite(c.canonical); !right {
			t.Errorf("%q for %d from %v is refused", c.canonical, c.target, c.numbers)
		}
		for _, spelling := range c.spellings {
			if got, right := rewrite(spelling); !right || got != c.canonical {
				t.Errorf("%q became %q, %v; want %q", spelling, got, right, c.canonical)
			}
		}
	}
}

func TestCountdownRefuses(t *testing.T) {
	accepts := Countdown([]int64{3, 3, 6}, 6).Verifier()
	for _, answer := range []string{
		"", "6", "3+3", "6+3-3+0", "6+3-3+3-3", "6+3+3", "6+3-3 = 7", "6+3+3 = 6", "6+3-3 or 6*3/3", "6+3-3)", "(6+3-3", "6 3 3",
		"6/(3-3)", "6**3/3", "6+3.0-3", "6+3-3=6=6", strings.Repeat("(", 10000) + "6+3-3" + strings.Repeat(")", 10000),
	} {
		if accepts(answer) {
			t.Errorf("%.40q was accepted", answer)
		}
	}
}

func checkArrangement(t *testing.T, numbers []int64, text string) {
	canonical, value := formula.Arrangement(numbers, text)
	if value == nil {
		return
	}
	if again, same := formula.Arrangement(numbers, canonical); again != canonical || same.Cmp(value) != 0 {
		t.Fatalf("%q = %v became %q, and then %q = %v", text, value, canonical, again, same)
	}
}

func TestCanonicalFormKeepsTheValueAndIsItsOwn(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 3000 {
		var numbers []int64
		var parts []string
		for range 2 + r.IntN(4) {
			numbers = append(numbers, r.Int64N(5))
			parts = append(parts, fmt.Sprint(numbers[len(numbers)-1]))
		}
		for len(parts) > 1 {
			r.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
			parts = append(parts[2:], fmt.Sprintf("(%s%c%s)", parts[0], "+-*/"[r.IntN(4)], parts[1]))
		}
		checkArrangement(t, numbers, parts[0])
	}
}

func FuzzArrangement(f *testing.F) {
	f.Add(`-(1-2)*\frac{3}{2}`)
	f.Fuzz(func(t *testing.T, text string) { checkArrangement(t, []int64{1, 2, 2, 3}, text) })
}
