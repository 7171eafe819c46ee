package verify

import (
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
)

func check(t *testing.T, judge func(Verifier, string) bool, v Verifier, right, wrong []string) {
	t.Helper()
	for _, completion := range right {
		if !judge(v, completion) {
			t.Errorf("%.80q was refused", completion)
		}
	}
	for _, completion := range wrong {
		if judge(v, completion) {
			t.Errorf("%.80q was accepted", completion)
		}
	}
}

func Lenient(accepts Verifier, completion string) bool {
	return Grader{Accepts: accepts}.Lenient(completion)
}

func TestExtract(t *testing.T) {
	for completion, want := range map[string]string{
		"":                                   "",
		"first\nlast\n \n":                   "last",
		"<answer> 7 </answer>\nThanks!":      "7",
		"<ANSWER>1 2\n3 4</ANSWER>":          "1 2\n3 4",
		"I use <answer>: <answer>7</answer>": "7",
		`so \boxed{\frac{1}{2}}.`:            `\frac{1}{2}`,
		`\boxed{\{1\}}`:                      `\{1\}`,
		"3+4\n#### 7\nDone":                  "7",
		"#### Step 1\nWe add.\n\\boxed{7}":   "7",
		`\boxed{7} <answer>7</answer>`:       "7",
		"<answer>7":                          "<answer>7",

		"\\boxed{6}\nWait, I forgot to carry one.\n#### 7": "7",

		`\boxed{6} or \boxed{7}`:                "",
		`\boxed{6}, \boxed{7}, \boxed{7}`:       "6 and 7",
		"<answer>6</answer><answer>7</answer>":  "",
		"#### 6\n#### 7":                        "",
		"<answer>7</answer> or maybe it is six": "",
	} {
		if got := Extract(completion); got != want {
			t.Errorf("Extract(%q) = %q, want %q", completion, got, want)
		}
	}
}

func TestNumber(t *testing.T) {
	check(t, Strict, Number(big.NewRat(1200, 1)),
		[]string{"1200", "1,200", "1 200", "+1200.00", "$1,200", "1200 €", "1200 km/h", "1200kg", "1200 square feet", "1.2e3", "2400/2",
			"**1200**", "The answer is 1200.", "**Answer:** 1200", "x = 1200", `\boxed{\boxed{\$1{,}200}}`, `\boxed{1200 \text{ cm}^2}`, "#### 1200"},
		[]string{"", "-1200", "11200", "12000", "1201", "1200.5", "12,00", "1.200", "1200 or 1300", "1200 or so", "1200, 1300", "not 1200",
			"1200 million", "1200k", "1200x", "600*2", "1199+1", "--1200", "1200/0", "0x4b0", "1200 is wrong"})
	check(t, Strict, Number(big.NewRat(-3, 2)),
		[]string{"-1.5", "−1.5", "-3/2", "-1 1/2", `-\frac{3}{2}`, `$\dfrac{-3}{2}$`, `-1\frac12`, "-$1.50"},
		[]string{"1.5", "3/2", "-1.49", "-11/2"})
	check(t, Strict, Number(big.NewRat(10, 1)), []string{"010", "010/1"}, []string{"012/1"})
}

func TestFractionWantsLowestTerms(t *testing.T) {
	check(t, Strict, Fraction("2", "3"), []string{"2/3", "2 / 3", `$\frac{2}{3}$`}, []string{"4/6", "0.667", "12/3", "2/31"})
	check(t, Strict, Fraction("12", "13"), []string{"12/13"}, []string{"1 2/13"})
}

func TestText(t *testing.T) {
	check(t, Strict, Text("New York"),
		[]string{"new  york", `"New York".`, `\boxed{\text{New York}}`, "Answer: New York"},
		[]string{"", "York", "New York City", "New York or Boston", "not New York"})
	check(t, Strict, Text("caf\u00e9"), []string{"cafe\u0301"}, []string{"cafe"})
	check(t, Strict, Text("."), []string{"."}, []string{"", "\n", `""`})
}

func TestChoice(t *testing.T) {
	check(t, Strict, Choice("B", "Capital of Peru?\nA) Quito\nB) Lima\nC) La Paz"),
		[]string{"B", "b.", "(B)", "Option B", "B) Lima", "Lima", "The answer is B"},
		[]string{"", "A", "AB", "B or C", "B) Quito", "B) or C)", "Because", "Quito"})
}

func TestRegexpMatchesTheWholeAnswer(t *testing.T) {
	v, err := Regexp("colou?r|hue")
	if err != nil {
		t.Fatal(err)
	}
	check(t, Strict, v, []string{"color", "<answer>hue</answer>", "colour."}, []string{"colors", "a hue", "color or hue"})
	if _, err := Regexp("a)(b"); err == nil {
		t.Error("a pattern that escapes its anchors was accepted")
	}
}

func TestLenientIgnoresFormatButNotTheAnswer(t *testing.T) {
	check(t, Lenient, Number(big.NewRat(7, 1)),
		[]string{"3 + 4 = 7", "3+4=7", "It makes 7 apples in all", "The sum is 7. Next we look at 9", "7\n\nQ: 2 + 2"},
		[]string{"", "3 + 4 = 17", "3 + 4 = -7", "7 + 1 = 9", "0 + 7"})
	check(t, Lenient, Text("Friday"), []string{"That day is a Friday!"}, []string{"Friday comes before Saturday"})
	check(t, Lenient, Cells("0 1 2"), []string{"The row is 0 1 2"}, []string{"1 0 1 2"})
}

// Work that is quadratic, let alone exponential, would run into the test's time limit.
func TestHugeAnswersAreRefused(t *testing.T) {
	var wrong []string
	for _, piece := range []string{`\boxed{`, "<answer>", "####", "9", "(", "**", `\boxed{1}`} {
		wrong = append(wrong, strings.Repeat(piece, 256<<10/len(piece)))
	}
	check(t, Lenient, Number(big.NewRat(7, 1)), nil, append(wrong, "1e999999999", "9**9**9**9"))
}

func TestNoTextUpsetsAVerifier(t *testing.T) {
	pieces := []string{`\boxed{`, "}", "{", "<answer>", "</answer>", "####", "\n", " ", "1", "0", ".", ",", "/", "-", "e", "$", `\frac`, `\`, "\xff", "İ", "A)"}
	r := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		completion := ""
		for range r.IntN(9) {
			completion += pieces[r.IntN(len(pieces))]
		}
		check(t, Lenient, Number(big.NewRat(7, 1)), nil, []string{completion})
		check(t, Strict, Choice("B", completion), nil, []string{completion})
	}
}
