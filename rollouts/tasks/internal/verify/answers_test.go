package verify

import (
	"math/big"
	"strings"
	"testing"
)

var fortyTwo = Number(big.NewRat(42, 1))

func mustMath(t testing.TB, reference string) Verifier {
	t.Helper()
	v, err := Math(reference)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestOnlyWhatFollowsTheThoughtCounts(t *testing.T) {
	for _, judge := range []func(Verifier, string) bool{Strict, Lenient} {
		check(t, judge, fortyTwo,
			[]string{`<think>Is it \boxed{40}? No.</think>` + "\nThe answer is 42.", "<think>hm</think>42", `\boxed{40}? No.</think> 42`},
			[]string{`<think>Is it \boxed{42}? No.</think>` + "\nThe answer is 40.", `<think>It is \boxed{42}`, "<think>42</think>",
				`<think>hm</think>\boxed{42}<think>But then`})
	}
}

func TestOrdinaryEndings(t *testing.T) {
	right := []string{
		"#### Step 1\nMultiply.\nThe answer is 42.", "\\boxed{42}\n\n#### Check\n42/7 = 6", "#### 1. Multiply\nSix sevens.\n42",
		"### Final Answer\n\n**42**", "#### Final answer:\n42", "Six sevens.\n#### 42 pens\nSix boxes of seven.",
		`<answer>The product is \(\boxed{42}\).</answer>`, "<answer>She has 42 pens.</answer>", `\fbox{42}`, `\boxed {\mathbf{42}}`,
		"The answer is **42** pens.", "**Answer: 42**", "The answer is 42!", "The answer is 42. Glad to help!",
		"Six sevens make 42, so the answer is 42.", "Final Answer: The final answer is $42$. I hope it is correct.",
		"42\n\nLet me know if you need more!", "The answer is 42, because 6 * 7 = 42.", "The answer is 42, not 41.",
		"The answer is 42 (six times seven).", "The answer is 42.\nIt comes from 6 rows of 7.", "The answer is:\n\\[\n42\n\\]",
		"So we get\n$$\nx = 42\n$$", "Therefore, Ann makes $42 a day.", "So the sum of the first 6 terms is \\( 42 \\).",
		"After 6 days she has **42 pens** in all.", "Answer: Let us work it out in steps.\nSix sevens.\nThere are 42 pens.",
		"The answer is 40.\nNo, I slipped.\nThe answer is 42.", "\\boxed{40}? That looks off.\nThe answer is 42.",
		`\boxed{42}. If the answer is 40, a pen is left.`, `\boxed{\textbf{(C)}\ 42}`, "所以答案是 42。",
		"The answer is 42 😊", "Six sevens:\n42\n\n---", "The answer is 42; it is even.", "\\boxed{42}\nThe answer is 42 pens, 6 in a box.",
		`\boxed{42.0} or \boxed{42}`, "The answer is:\n```json\n{\n  \"reasoning\": \"6 * 7\",\n  \"answer\": \"42\"\n}\n```",
	}
	wrong := []string{
		"The answer is 42 or 43.", "The answer is 41 or 42.", "The answer is 42. Or maybe 43.", "The answer is 42 (or 43).",
		"The answer is 42, or perhaps 43.", "The answer is not 42.", "It is not 42.", "It is either 41 or 42.", "Is it 42?", "Maybe it is 42.",
		"The answer is **41** or **42**.", "It is more than 42.", "It is minus 42.", "She has 42 million pens.", "She has 42 n pens.",
		"The answer is 42.\nWait, that cannot be right.", "The answer is 42.\n40", "I tried 41, 42 and 43.", "She has 41 pens and 42 caps.",
		`\boxed{41} and \boxed{42}`, `$\boxed{42}$, or $43$`, `\boxed{41} \text{ or } \boxed{42}`, `<answer>\boxed{41} or \boxed{42}</answer>`,
		"<answer>41\n42</answer>", "#### 41\n#### 42", "The answer is 41 or the answer is 42.", `\boxed{42}` + "\nNo: the answer is 40.",
		"The answer is 40, not 42.", "#### Step 42\nThink.", "I don't think the answer is 42.", "The wrong answer is 42.",
		`\boxed{42}, maybe 43`, "It doesn't equal 42.",
	}
	check(t, Strict, fortyTwo, right, wrong)
	check(t, Strict, mustMath(t, "42"), right, wrong)
	check(t, Strict, Text("St. Louis"), []string{"The answer is St. Louis."}, nil)
	check(t, Strict, Text("thanks"), []string{"The customer is grateful.\nthanks"}, nil)
	check(t, Strict, Text("Paris"), []string{"The capital is **Paris**.", "The answer is Paris, the capital."}, []string{"It is not **Paris**."})
}

func TestWordsAroundAMarkMayHedgeIt(t *testing.T) {
	check(t, Strict, fortyTwo,
		[]string{`It is 84/2, or \boxed{42}`, `$6 \cdot 7 = 42$ or $\boxed{42}$`, `6 weeks or \boxed{42} days`, `0.42 or \boxed{42}\%`,
			`The multiples of 3 or 5 number \boxed{42}`, `\boxed{42} or 42.0`, "\\boxed{42}\n\nPerhaps you would like another?",
			`\boxed{42}. Alternatively, 6 * 7 = 42.`, `It is not 41 but \boxed{42}`, `\boxed{42} days or 6 weeks`},
		[]string{`43 or \boxed{42}`, `It is either $43$ or $\boxed{42}$.`, `43, or maybe \boxed{42}`, `43 \text{ or } \boxed{42}`,
			"43 or <answer>42</answer>", `<answer>43 or \boxed{42}</answer>`, `It is not \boxed{42}.`, `\boxed{42} is wrong.`,
			`\boxed{42}, but it could also be 43.`, "\\boxed{42}\nWait, no. It is 43.", "\\boxed{42}\n\nOr maybe 43.",
			"\\boxed{42}\n\nActually, that's wrong.", `It could be \boxed{43}. It could also be \boxed{42}.`, "The answer is 42. Possibly 43.",
			`\boxed{42} eggs or 43 eggs`, "Option 1: \\boxed{43}\nOption 2: \\boxed{42}", "The answer is 42. 43 is also correct."})
	check(t, Strict, Choice("B", "Which?\nA) oak\nB) trout"),
		[]string{`B or \boxed{B}`, `So statement \boxed{B} is incorrect.`, `An oak is not. \boxed{B}`},
		[]string{`A or \boxed{B}`, "B, possibly A", "B as well as A"})
}

func TestAClosingLineMayLabelItsAnswerOrWorkItOut(t *testing.T) {
	check(t, Strict, fortyTwo,
		[]string{"She makes 6 * 7 = $42 every day.", `So she has $6 \times 7 = 42$ pens.`, "Result: 42", "Answer - 42", "Six sevens:\n> **42**"},
		[]string{"She makes 42 * 1 = 41 every day.", "Maybe she has 6 * 7 = 42.", "Result: 42 or 43", "She has 41 pens rather than **42**."})
	check(t, Strict, Choice("B", "Which?\nA) oak\nB) trout"),
		[]string{"Therefore, option B is correct.", `{"answer": "B"}`, "The answer is B as trout swim."},
		[]string{"Option A and option B is correct.", "So option B is not correct."})
}

func TestAnAnswerMayBeCheckedOrFollowItsPremise(t *testing.T) {
	check(t, Strict, fortyTwo,
		[]string{"The answer is 42. Wait, let me double-check... Correct.", "She makes $42.\n\nLet me verify: 6 * 7 = 42. Yes, that's right.",
			"The answer is 42.\nWait, let me check: 42/7 = 6.\nCorrect.", "If she sells 6 eggs, she makes 42 dollars.",
			"Since each of the 6 boxes holds 7, she has 42 pens."},
		[]string{"The answer is 42. Wait, let me check. It is 43. Correct.", "The answer is 42. Wait, let me check: 42 or 43. Correct.",
			"The answer is 42. Wait, let me double-check...", "The answer is 42. Wait, let me check... Not correct.",
			"The answer is 42 or 43. Let me check... Correct.", "The answer is 41. Let me check: 6 * 7 = 42. Correct.",
			"If she sells 42 eggs, she makes 84 dollars.", "If x is 1, it is 41. If x is 2, it is 42.", "If I am right, it is 42.",
			"If she sells 6, she makes 41 or 42 dollars.", "If it is not 41, it is 42.", "If 41 is wrong, it is 42."})
}

func TestASentenceMayEndOnItsWords(t *testing.T) {
	check(t, Strict, Text("Jupiter"), []string{"The largest planet is Jupiter.", "Saturn has rings. The largest is Jupiter"},
		[]string{"The largest is not Jupiter.", "The largest is Jupiter or Saturn.", "Perhaps it is Jupiter.", "Is it Jupiter?",
			"Some say it is Saturn, and some that it is Jupiter.", "The one that cannot fit is Jupiter.", "Saturn is smaller than Jupiter."})
	check(t, Strict, Text("Nile"), []string{"The longest river is the Nile."}, nil)
}

func TestExtractLeavesProgramsWhole(t *testing.T) {
	for _, answer := range []string{"SELECT name FROM t WHERE id is 5.", `{"answer": "a. b", "n": 2}`, "answer = f(2)"} {
		for _, completion := range []string{answer, "Here it is.\n<answer>" + answer + "</answer>"} {
			if got := Extract(completion); got != answer {
				t.Errorf("Extract(%q) = %q", completion, got)
			}
		}
	}
}

func TestVariablesAndMultipliersAreNotUnits(t *testing.T) {
	check(t, Strict, Number(big.NewRat(5, 1)), []string{"5 m", "5 s", "5%", `5\,\mathrm{kg}`, `5\,\mathrm{C}`, `5^\circ\mathrm{C}`, `5\text{ T}`},
		[]string{"5n", "5 n", "5m", "5M", "5 bn", "5s^2", "5xy", "5 million", `5\pi`, "5_8", "5C", `5\mathrm{e}`})
	check(t, Strict, Number(big.NewRat(1, 4)), []string{`\boxed{25\%}`}, []string{`\boxed{0.25\%}`, "0.2500001"})
	check(t, Strict, Number(big.NewRat(25e8, 1)), []string{`\boxed{2.5 \times 10^{9}}`, "$2.5 billion"}, []string{"50000^2"})
}

func TestLettersAsChatModelsWriteThem(t *testing.T) {
	check(t, Strict, Choice("A", "Which swims?\nA) a trout\nB) an oak\nC) a trout farm"),
		[]string{"**A)** a trout", "A\n\nTrout are fish.", "The correct option is A.", "(A) a trout", "A - a trout", "A (a trout)",
			"a trout (A)", "a trout", `\boxed{\text{A}}`, `$\boxed{\textbf{(A)}}$`, "A is correct.", "A) trout", "**Option A**",
			"A. A trout, as it has fins.", "**Answer: A**\n\nB) is a tree.", "A) a trout\n\nThe others:\nB) is a tree\nC) is a place",
			"The best choice is (A), since trout have 2 fins.", "I would pick **A**.", "I choose A.", "A because trout swim."},
		[]string{"A or B", "A, B", "A) or B)", "A) an oak", "A) a trout farm", "A) a trout or B) an oak", "A) a trout\nB) an oak",
			"B) an oak\nA) a trout", "A tree does not swim.", "A\n\nOr maybe it is B.", "A is wrong.", "A\nB", "B\n\nA trout is not it.",
			"The answer is A and B.", "an oak (A)", "A. B. C.", "It is not A.", "It's A or B."})
	check(t, Strict, Choice("B", "Half of 1?\nA) 2\nB) 1/2"), []string{`\boxed{0.5}`}, []string{"2", "0.25"})
	check(t, Strict, Choice("A", "Which?\nA) E. coli\nB) yeast"), []string{"E. coli"}, []string{"E"})
}

func TestMath(t *testing.T) {
	check(t, Strict, mustMath(t, "-4,3"),
		[]string{`\boxed{3, -4}`, `$\boxed{-4}$ and $\boxed{3}$`, `x = \boxed{3} or x = \boxed{-4}`, "The roots are $3$ and $-4$."},
		[]string{`\boxed{3}`, `\boxed{3}, \boxed{-4}, \boxed{5}`})
	check(t, Strict, mustMath(t, `\text{(C)}`), []string{`\boxed{C}`, `\boxed{\textbf{(C)}\ 12}`, "(C) Plane"}, []string{`\boxed{D}`, "C or D"})
	check(t, Strict, mustMath(t, "12 April"), []string{"12 april"}, []string{"12 March", "12"})
	check(t, Strict, mustMath(t, "$2 m$"), []string{"2m"}, []string{"2"})
	for _, reference := range []string{" ", strings.Repeat("1", maxAnswer+1)} {
		if _, err := Math(reference); err == nil {
			t.Errorf("%.10q was taken as a reference", reference)
		}
	}
}

func TestIsFormula(t *testing.T) {
	for want, answers := range map[bool][]string{
		true: {"-4,3", "3, 5, 7", "a - b", "9s^2", "2n", "(2,5)", `\{2,3\}`, `\frac{\pi}{3}`, "x=5", "6+9i", "sqrt(2)", "[0, inf)"},
		false: {"42", "3/4", `\frac{3}{4}`, "1,200", "2.5e9", "12 kg", "3,5", "25%", "$5", "x", "Paris", "New York, NY", "12/25/1937", "2020-01-05",
			"AC/DC", "n/a", "w/o", "y/n", "9 (apples)", "x-ray", "C++", "4:30", "1990-1995", "1f", "2nd", "1990s", "R2-D2", "yes, no", "card_arrival",
			`\text{even}`, "3 pm", "1.2.3"},
	} {
		for _, answer := range answers {
			if IsFormula(answer) != want {
				t.Errorf("IsFormula(%q) = %v", answer, !want)
			}
		}
	}
}

func FuzzStrict(f *testing.F) {
	f.Add(`\frac{1}{2}`, "<think>hm</think>#### Step\nThe answer is **0.5**. Thanks!")
	f.Add("A) x\nB) y", "**A)** x\n\nSo it is $x$.\n\\[\n\\boxed{1} and \\boxed{2}\n\\]")
	f.Fuzz(func(t *testing.T, reference, completion string) {
		Lenient(Choice("A", reference), completion)
		IsFormula(reference)
		if v, err := Math(reference); err == nil && Strict(v, completion) && Strict(v, completion+"<think>") {
			t.Errorf("%q earns a reward inside an open thought", completion)
		}
	})
}

// BenchmarkMath builds a verifier and grades a completion of 2 KB, as a node does for a peer's group.
func BenchmarkMath(b *testing.B) {
	pairs := [][2]string{
		{"42", "42"}, {`\frac{3\sqrt{3}}{4}`, `\frac{\sqrt{27}}{4}`}, {"x^3+3x-6", "x(x^2+3) - 6"}, {`(0,9) \cup (9,36)`, "0 < x < 36"},
		{`\{1\pm\sqrt{5},-2\}`, `-2, 1+\sqrt5, 1-\sqrt5`}, {"5x - 7y + 11z + 4 = 0", "7y = 5x + 11z + 4"},
	}
	reasoning := strings.Repeat("Next we expand the product and collect the terms of \\( x^2 \\).\n", 32)
	for i := 0; b.Loop(); i++ {
		pair := pairs[i%len(pairs)]
		Strict(mustMath(b, pair[0]), reasoning+`So the answer is $\boxed{`+pair[1]+"}$.")
	}
}
