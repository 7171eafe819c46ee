package verify

import (
	"math/big"
	"strings"
	"testing"
)

// The completions here are invented, and their rewards are model-labelled.

func TestACopyOfTheQuestionsExpressionIsNoAnswer(t *testing.T) {
	for _, c := range []struct {
		question, reference string
		right, wrong        []string
	}{
		{"Compute 2^10.", "1024", []string{"1024", "1,024", "2^{10} = 1024", "x = 1024"}, []string{"2^10", "2^{10}", "2^5 * 2^5", "1000 + 24"}},
		{`What is $\binom{5}{2}$?`, "10", []string{"10.0"}, []string{`\binom{5}{2}`, `\frac{5!}{2! 3!}`}},
		{"What is 84/2?", "42", []string{"42.0"}, []string{"84/2", `\frac{84}{2}`, "42/1"}},
		{"Factor $x^2+2x+1$.", "(x+1)^2", []string{"(1+x)^2", "(x+1)(x+1)"}, []string{"x^2+2x+1", "1 + 2x + x^2", "x(x+2)+1", "1(x^2+2x+1)"}},
		{"Let f(x) = x^2 - 9. Factor it.", "(x-3)(x+3)", []string{"(x+3)(x-3)", "f(x) = (x+3)(x-3)"}, []string{"x^2-9", "f(x) = x^2 - 9"}},
		{"Factor ab + ac", "a(b+c)", []string{"(c+b)a"}, []string{"ab + ac"}},
		{`Expand \((x+1)^2\).`, "x^2+2x+1", []string{"1+2x+x^2"}, []string{"(x+1)^2", "(x+1)(x+1)"}},
		{`Simplify $\sqrt{117}$.`, `3\sqrt{13}`, []string{"3*sqrt(13)"}, []string{`\sqrt{117}`, "sqrt(117)"}},
		{"Simplify 4/6.", `\frac{2}{3}`, []string{"2/3"}, []string{"4/6", "8/12"}},
		{"Write 3/4 as a decimal, to 2 places.", "0.75", []string{".750"}, []string{"3/4"}},
		{"Write 25% as a decimal.", "0.25", []string{"0.250"}, []string{"25%"}},
		{"Write 1500 in scientific notation.", `1.5 \times 10^3`, []string{"1.5*10^3"}, []string{"1500"}},
		{"Write $y = 2x + 3$ in standard form.", "2x - y = -3", []string{"-2x + y = 3"}, []string{"y = 2x + 3"}},
		{"Sort 3, 1, 2.", "1, 2, 3", []string{"1,2,3"}, []string{"3, 1, 2", "2, 1, 3"}},
		{"Combine like terms: $m - 2 m$", "$-m$", []string{"-1m"}, []string{"m - 2 m"}},
		{"Solve $S = L + 2B$ for $L$.", "L = S - 2B", []string{"L = -2B + S", "S - 2B"}, []string{"S = L + 2B", "S - L = 2B"}},
		{`Evaluate $\log_6(216)$.`, `\log_6(216) = 3`, []string{"3"}, []string{`\log_6(216)`}},
		// These questions only happen to hold their answers.
		{"Which is more, 3/4 or 2/3?", "0.75", []string{"3/4"}, nil},
		{"Which is more, 2^10 or 10^3?", "2^{10}", []string{"2^10", "1024"}, nil},
		{"Ann has 4 pens, and Bob has 8. How many more has he?", "4", []string{"4.0", "8/2"}, nil},
		{"It grew by 20% of 50. By what percentage?", "20", []string{"20%"}, nil},
		{"If $x = 5$ and $y = x$, what is $y$?", "5", []string{"y = 5", "x = 5"}, nil},
		{"Solve $x^2 = 4$.", "2, -2", []string{"-2, 2", `\pm 2`}, nil},
	} {
		t.Run(c.question, func(t *testing.T) {
			boxed := func(v Verifier, answer string) bool { return Strict(v, `\boxed{`+answer+"}") }
			check(t, boxed, mustMath(t, c.reference), c.wrong, nil) // each has the right value
			check(t, boxed, Worked(mustMath(t, c.reference), c.reference, c.question), c.right, c.wrong)
		})
	}
}

func amount(t *testing.T, reference string) Verifier {
	value, ok := ParseNumber(reference)
	if !ok {
		t.Fatalf("%q is no number", reference)
	}
	return Amount(reference, value)
}

func TestAFloatThatNobodyRoundedStandsForItsValue(t *testing.T) {
	for _, verifier := range []func(*testing.T, string) Verifier{amount, func(t *testing.T, r string) Verifier { return mustMath(t, r) }} {
		check(t, Strict, verifier(t, "3.3000000000000003"), []string{"3.3", "33/10", "3.300000"}, []string{"3.31", "3.300001", "3.299999", "3"})
		check(t, Strict, verifier(t, "-66.6666666666667"), []string{"-200/3", "-66.666667", "-66.666666"}, []string{"-66.67", "200/3"})
		check(t, Strict, verifier(t, "0.09999999999999964"), []string{"0.1"}, []string{"0.09"})
		check(t, Strict, verifier(t, "3.299999952316284"), []string{"3.3"}, []string{"3.2999"}) // of 32 bits
		check(t, Strict, verifier(t, "0.1234567891"), []string{"0.1234567891"}, []string{"0.123457", "0.123456789"})
		check(t, Strict, verifier(t, "12345678901234567"), nil, []string{"12345678901234568"})
	}
}

func TestAmountsAsPeopleWriteThem(t *testing.T) {
	check(t, Strict, amount(t, "15 cm"), []string{"15", "15 centimetres"}, []string{"15 km"})
	check(t, Strict, amount(t, "3.5"), []string{"3,5", "3,50 €", `\boxed{3{,}5}`}, []string{"3,500", "3, 5", "35"})
	check(t, Strict, amount(t, "5m"), []string{"5m", "5"}, nil)
	check(t, Strict, fortyTwo,
		[]string{"42 apps", "42 DVDs", "42 t-shirts", "42 x-rays", "42 (pull-ups)", "42 (e-mails)", "A: 42", "Six sevens.\n**Total:** 42"},
		[]string{"42t", "42 xyz", "42 t-s", "42 x-sin(x)", "42 (million)", "42 (or more)", "42 (a-b)", "Not: 42", "Wrong: 42"})
}

func TestExact(t *testing.T) {
	check(t, Strict, Exact("Old Mill"), []string{"Old Mill", `"Old Mill"`, "The answer is **Old Mill**."}, []string{"old mill", "Old  Mill"})
	check(t, Strict, Exact("It rains."), []string{"It rains.", "Answer: It rains."}, []string{"It rains"})
	for question, reference := range map[string]string{
		`Shout "harbour".`: "HARBOUR", "Write harbour in upper case.": "HARBOUR", "old mill lane": "Old Mill Lane",
		"Correct this: a apple": "an apple", "Tidy this:\nwell it  rains": "Well, it rains.",
	} {
		if !Respells(reference, question) {
			t.Errorf("a copy would pass for %q, given %q", reference, question)
		}
	}
	for question, reference := range map[string]string{
		"Paris is the capital of France. What is its capital?": "paris", `Answer "yes" or "no": is ice cold?`: "Yes", `Who sang "Hello"?`: "Adele",
	} {
		if Respells(reference, question) {
			t.Errorf("%q must be matched exactly, given %q", reference, question)
		}
	}
}

func TestPhrase(t *testing.T) {
	check(t, Strict, Phrase("the Aller"), []string{"Aller", "The river is the Aller."}, []string{"the", "Aller or Ems"})
	check(t, Strict, Phrase("Washington, D.C."), []string{"Washington DC"}, []string{"Washington"})
	check(t, Strict, Phrase("St. John's well-head"), []string{"st john’s well head"}, nil)
	for want, other := range map[string]string{"a b c": "b c", "C++": "C", "3.5 m": "35 m", "x-y": "x y", "a.txt": "atxt"} {
		check(t, Strict, Phrase(want), []string{want}, []string{other})
	}
}

func TestTheKeyboardDoesNotCount(t *testing.T) {
	check(t, Strict, Text("ｒｅｆｕｎｄ"), []string{"refund"}, []string{"refunds"})
	check(t, Strict, Text("can’t log in"), []string{"Can't log in."}, []string{"can log in"})
	check(t, Strict, Phrase("《红楼梦》"), []string{"红楼梦", "红楼梦。", "「红楼梦」"}, []string{"梦红楼", "《》"})
	check(t, Strict, Choice("B", "A) x\nB) it’s no"), []string{"Ｂ", "B。", "B) it’s no. It says so"}, []string{"Ａ"})
	check(t, Strict, fortyTwo, []string{"42。"}, []string{"42。5"})
	check(t, Strict, Exact("it’s"), nil, []string{"it's"})
}

func TestLayoutAfterAReferenceDoesNotCount(t *testing.T) {
	accepts, _ := Math("$\\frac{1}{4}$.\\\\\n\\noindent")
	check(t, Strict, accepts, []string{"0.25"}, []string{"4"})
}

func TestASignAheadOfAnAnswerIsPartOfIt(t *testing.T) {
	check(t, Strict, fortyTwo, []string{"The answer is:\n> 42"}, []string{"The answer is > 42.", "<answer>> 42</answer>"})
	check(t, Strict, Text(") ]"), nil, []string{"Close them so:\n> ) ]"})
}

func TestTheLastOfSeveralItemsIsNoConclusion(t *testing.T) {
	two := Number(big.NewRat(2, 1))
	check(t, Strict, two,
		[]string{"1. One is left.\n2. One is right.\n3. So there are 2 gloves.", "The answer is 2.\n1. Left\n2. Right", "- Left: 1\n- Total: 2"},
		[]string{"Sizes:\n- Left: 5\n- Right: 2", "Sizes:\n* There are 5 large.\n* There are 2 small."})
	for _, judge := range []func(Verifier, string) bool{Strict, Lenient} {
		check(t, judge, two, nil, []string{"1. Look left\n2. Look right", "Step 1: Look left.\nStep 2: Look right.", "**2.** Look right."})
	}
}

func TestOneOptionInAnyLanguage(t *testing.T) {
	check(t, Strict, Choice("C", "Which floats?\nA) tin\nB) lead\nC) cork"),
		[]string{"Die Antwort lautet C.", "La bonne réponse est **C**.", "A resposta correta é C.", "La risposta è C", "Правильный ответ — C.",
			"所以答案为：C。", "因此选C", "答えはCです。", "정답은 C입니다.", "Jawabannya adalah C.", "Se kelluu.\nVastaus: C", "Oplossing: C",
			"That matches choice (C).", "(c) cork", "(c) cork, as it is light"},
		[]string{"Die Antwort ist nicht C.", "Die Antwort ist B oder C.", "La réponse n'est pas C.", "答案不是C", "The answer is C. cork or A. tin.",
			"The answer is C. bark and A. tin.", "(c) Next, think of what is light"})
}

func TestACopyOfTheQuestionChoosesNoOption(t *testing.T) {
	const options = `A. $1\,+ 2$ B. 180 C. 810`
	check(t, Strict, Choice("A", "Which?\n"+options), []string{"A"}, []string{options})
	check(t, Strict, Choice("B", "Find 110 + 70.\n"+options), []string{"180.0"}, []string{"110 + 70"})
}

func TestAClosingSentenceMayRepeatTheQuestionsNumbers(t *testing.T) {
	const question = "John picks 2 peaches a minute, and 20% are ripe. How many does he pick in 3 hours?"
	strict := func(v Verifier, completion string) bool {
		return Grader{Accepts: v, Question: question}.Strict(completion)
	}
	lenient := func(v Verifier, completion string) bool {
		return Grader{Accepts: v, Question: question}.Lenient(completion)
	}
	check(t, strict, amount(t, "360"),
		[]string{"Therefore, John picks 360 peaches in 3 hours.", "So, after 180 minutes, he has 360 peaches.", "Answer: John picks 360 peaches.",
			"Answer: He picks 360 peaches to get his 20% ripe ones.", "So he picks 2 * 180 = 360 peaches in 3 hours.",
			"In 180 minutes he picks 2 peaches * 180 minutes = 360 peaches", "He has 360 because 2 times 180 equals 360."},
		[]string{"He picks 360 or 370 peaches in 3 hours.", "He picks 120 peaches in 360 minutes.", "He has 360 peaches and 72 ripe ones.",
			"He has 2 * 180 = 360 peaches, and eats 5.", "It is 2 * 180 = 360 or 370.", "He does not pick 360 peaches in 3 hours.", "He picks more than 360 peaches in 3 hours."})
	check(t, strict, amount(t, "2"), []string{"So he picks 2 peaches in 3 hours."}, nil)
	for _, judge := range []func(Verifier, string) bool{strict, lenient} {
		check(t, judge, amount(t, "3"), []string{"3", "He picks 3 peaches."},
			[]string{"Therefore, John picks 360 peaches in 3 hours.", "He works for 3 hours. That is 180 minutes, and"})
		check(t, judge, amount(t, "180"), nil,
			[]string{"He works 3 * 60 = 180 minutes.\nThe answer is: 90", "He works 3 * 60 = 180 minutes.\nSo he picks 90 peaches."})
	}
}

// Each answer is right at a limit, and is passed over just past it.
func TestEachLimitOnAnAnswer(t *testing.T) {
	nested := func(n int) string { return strings.Repeat("(", n) + "42" + strings.Repeat(")", n) }
	padded := func(n int) string { return "40+" + strings.Repeat(" ", n-4) + "2" }
	for name, c := range map[string]struct{ reference, at, past string }{
		"bytes":   {"42", padded(2048), padded(2049)},
		"nesting": {"42", nested(47), nested(48)},
		"bits":    {"42", "42 * 2^{65000} / 2^{65000}", "42 * 2^{65537} / 2^{65537}"},
	} {
		t.Run(name, func(t *testing.T) { check(t, Strict, mustMath(t, c.reference), []string{c.at}, []string{c.past}) })
	}
	long := strings.Repeat("a", maxAnswer)
	check(t, Strict, Text(long), []string{long}, nil)
	check(t, Strict, Text(long+"a"), nil, []string{long + "a"})
	sum := Countdown([]int64{40, 2}, 42).Verifier()
	check(t, Strict, sum, []string{padded(2048), strings.Replace(nested(46), "42", "40+2", 1)},
		[]string{padded(2049), strings.Replace(nested(47), "42", "40+2", 1)})
}

func FuzzRow(f *testing.F) {
	f.Add("Factor $x^2-1$, or sort 3, 1.", "(x-1)(x+1)", "1. So it is x^2 - 1 in 3 steps.")
	f.Fuzz(func(t *testing.T, question, reference, completion string) {
		Respells(reference, question)
		if v, err := Math(reference); err == nil {
			worked := Grader{Accepts: Worked(v, reference, question), Question: question}
			if worked.Lenient(completion); worked.Strict(completion) && !(Grader{Accepts: v, Question: question}).Strict(completion) {
				t.Errorf("%q is right only once its question is known", completion)
			}
		}
	})
}

func TestADateAmongFormulasIsNoSum(t *testing.T) {
	check(t, Strict, mustMath(t, "2024-11-12"), []string{"2024-11-12", `\boxed{2024-11-12}`}, []string{"2024-12-11", "2001"})
	check(t, Strict, mustMath(t, "11/12/2024"), []string{"11/12/2024"}, []string{"22/24/2024"})
}
