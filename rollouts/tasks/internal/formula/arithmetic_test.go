package formula

import "testing"

func TestArithmeticHasEveryOperatorWrittenOut(t *testing.T) {
	for expression, want := range map[string]string{"1 - -2 * (3 + .5)": "8", "6/4/3": "1/2", "1 000 + 1": "1001"} {
		if got := Evaluate(expression); got == nil || got.RatString() != want {
			t.Errorf("%q is %v, want %s", expression, got, want)
		}
	}
	for _, expression := range []string{"", "()", "2(3)", "+2", "2++3", "2^3", "2**3", "1,2", "1.2.3", "(1", "1)", "x", "1/(2-2)"} {
		if got := Evaluate(expression); got != nil {
			t.Errorf("%q is %v", expression, got)
		}
	}
}

func FuzzArithmetic(f *testing.F) {
	f.Add(`-(2 - 3) * \frac{4}{5}`)
	f.Fuzz(func(t *testing.T, text string) {
		Evaluate(text)
		if canonical, value := Arrangement([]int64{2, 3, 4, 5}, text); value != nil && Evaluate(canonical).Cmp(value) != 0 {
			t.Errorf("%q is %v, but is written %q", text, value, canonical)
		}
	})
}
