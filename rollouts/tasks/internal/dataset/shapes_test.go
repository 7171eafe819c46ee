package dataset

import (
	"math/big"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/width"
)

func TestEveryShapeOfMultipleChoice(t *testing.T) {
	for _, content := range []string{
		`{"question": "Q", "choices": ["x", "y"], "answer": "b"}`,
		`{"question": "Q", "choices": ["x", "y"], "answer": "y"}`,
		`{"question": "Q", "choices": ["x", "y"], "answer": 2}`,
		`{"question": "Q", "options": ["A)x", "B)y"], "rationale": "So.", "correct": "B"}`,
		`{"question": "Q", "options": ["(A) x", "(B) y"], "label": "B", "answer_type": "letter"}`,
		`{"question": "Q", "options": {"B": "y", "A": "x"}, "answer": "y"}`,
		`{"question": "Q", "options": "A) x\nB) y", "answer": "B"}`,
		`{"question": "Q", "choices": {"label": ["1", "2"], "text": ["x", "y"]}, "answerKey": "2"}`,
		`{"question": {"stem": "Q", "choices": [{"label": "A", "text": "x"}, {"label": "B", "text": "y"}]}, "answerKey": "B"}`,
		`{"ctx": "Q", "activity_label": "Z", "endings": ["x", "y"], "label": "2"}`,
		`{"sentence": "Q", "option1": "x", "option2": "y", "answer": "2"}`,
		`{"question": "Q\nA) x\nB) y", "choices": ["x", "y"], "answer": 2}`,
		"Category,Question,Option A,Option B,Option C,Correct Answer\nZ,Q,x,y,,B\n",
		`{"input": "Q", "target_scores": {"y": 1, "z": 1.0, "x": 0}}`,
		"question,B,A,answer\nQ,y,x,B\n",
		"question,choices,answer\n" + `Q,"[""x"", ""y""]",B`,
	} {
		if got := outcome(t, content, Options{}); got != "Q\nA) x\nB) y => B choice" {
			t.Errorf("%s\n got %q", content, got)
		}
	}
}

func TestShapes(t *testing.T) {
	for content, want := range map[string]string{
		"instruction,input,output\nAdd,1 2,3\nSay 4,,4\n":                                                           "Add\n1 2 => 3 number|Say 4 => 4 number",
		"Body,Question,Answer\nTom has 2.,How many?,2\n":                                                            "Tom has 2.\nHow many? => 2 number",
		"Body,Question,Answer\nTom has 2.,Tom has 2. How many?,2\n":                                                 "Tom has 2. How many? => 2 number",
		"question,correct_answer,distractor1,distractor2\nQ,y,z,x\n":                                                "Q\nA) x\nB) y\nC) z => B choice",
		`{"question": "Q", "answer": ["y", "z", "x", "y"]}`:                                                         "Q => y / x / z text",
		`{"question": "Q", "answer": {"Value": "Rome", "Aliases": ["Roma", "Rome"]}}`:                               "Q => Rome / Roma text",
		`{"question": "Q", "answers": {"text": ["Rome"], "answer_start": [4]}}`:                                     "Q => Rome text",
		`{"prompt": "Q", "reward_model": {"ground_truth": {"target": ["Rome", "Roma"]}}}`:                           "Q => Rome / Roma text",
		`{"prompt": "Q", "reward_model": {"ground_truth": "[\"15\"]"}}`:                                             "Q => 15 number",
		`{"prompt": "Q", "reward_model": {"ground_truth": "[1, 2]"}}`:                                               "Q => [1, 2] text",
		"question,answers\n" + `Q,"[""Rome"", ""Roma""]"`:                                                           "Q => Rome / Roma text",
		`{"question": "Q", "answer": "[\"Rome\"]"}`:                                                                 `Q => ["Rome"] text`,
		`{"question": "Q", "answer": ["1", "-2"]}`:                                                                  "Q => 1, -2 text",
		`{"question": "Q", "answer": ["0.5", "1/2"]}`:                                                               "Q => 0.5 / 1/2 number",
		`{"question": "Q", "answer": ["1972", "December 1972"]}`:                                                    "Q => 1972 / December 1972 number",
		`{"problem": "Q", "solution": "So \\boxed{4}.", "expected_answer": "4"}`:                                    "Q => 4 number",
		`{"question": "Make 7", "answer": "9 - 2", "metadata": {"nums": [9, 2], "target": 7}}`:                      "Make 7 => 7 from 9, 2 countdown",
		`{"prompt": "Make seven", "ground_truth": {"nums": [9, 2], "target": 7}}`:                                   "Make seven => 7 from 9, 2 countdown",
		`{"question": "Two that make 11?", "nums": [9, 2], "target": 11, "answer": "0 1"}`:                          "Two that make 11? => 0 1 text",
		`{"question": "Largest of 9, 2?", "nums": [9, 2], "target": 9}`:                                             "Largest of 9, 2? => 9 number",
		`{"question": "Q", "options": ["x", "y"], "answer": "A, B"}`:                                                "Q\nA) x\nB) y => A, B text",
		`{"question": "Q", "options": ["x", "y"], "answer": "y"} {"question": "R", "options": null, "answer": "z"}`: "Q\nA) x\nB) y => B choice|R => z text",
		`{"question": "P", "answer": "2.5"} {"question": "Q", "answer": "-4,3"}`:                                    "P => 2.5 number|Q => -4,3 text",

		`{"question": "Q", "answers": {"text": [], "answer_start": []}}`: "error: line 1: the answer (answers) is empty",
		`{"instruction": "Q", "input": {"a": 1}, "output": "x"}`:         `error: line 1: the column "input" is an object`,
		`{"question": "Q", "answers": ["x", "y"], "correct": 1}`:         `error: line 1: the answer may be in "answers" or in ["correct"]`,
		`{"question": "Q", "choices": ["1", "2"], "answer": 1}`:          "error: line 1: the answers may be the options' texts or their positions",
		"question,answer\n,1\n":                                                          "error: line 2 (row 1): the prompt (question) is empty",
		"Question,Category,Reply\nQ,Z,x\n":                                               `error: the answer may be in "category" or in ["Reply"]`,
		"Question,Category,Antwort\nQ,Z,x\n":                                             `error: the answer may be in "category" or in ["Antwort"]`,
		`{"prompt": "Q", "completion": "x", "label": true}`:                              `error: line 1: the answer may be in "label" or in ["completion"]`,
		`{"question": "Q", "answer": null, "label": "B"}`:                                `error: line 1: the answer may be in "answer" or in ["label"]`,
		`{"question": "Q", "answer": ["A", "C"]}`:                                        "error: line 1: the answer (answer) is a list whose items may each be right, or",
		`{"question": "Q", "answer": {"x": 1, "y": 2}}`:                                  `error: line 1: the answer (answer) is an object, not text; name one of its fields ["x" "y"]`,
		"question,choices,answer\nQ,['x' 'y'],0\n":                                       "error: line 2 (row 1): the options (choices) are not a JSON list",
		"question,A,B,answer\nP,x,y,x\nQ,x,y,y\nR,x,y,z\n":                               `error: line 4 (row 3): the answer "z" does not name one of its options`,
		"question,answer\nP,\nQ,1\nR,\n":                                                 "error: line 2 (row 1): the answer (answer) is empty; fill it in or remove the row, as with 1 more: [line 4 (row 3)]",
		`{"question": "Q", "choices": [` + strings.Repeat("1,", 26) + `1], "answer": 0}`: "error: a row has 27 options, past the limit of 26",
	} {
		if got := outcome(t, content, Options{}); got != want && (!strings.HasPrefix(want, "error") || !strings.HasPrefix(got, want)) {
			t.Errorf("%s\n got %q\nwant %q", content, got, want)
		}
	}
}

func TestAConversationIsAnAnswerColumn(t *testing.T) {
	const row = `{"messages": [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "Mars"}], "label": true}`
	if got := outcome(t, row, Options{Answer: "messages"}); got != "Q => Mars text" {
		t.Error(got)
	}
}

func TestWhenMathIsGuessed(t *testing.T) {
	for answers, want := range map[string]Verifier{
		`1|2|\pi`: Math, `x^2|\sqrt{2}|yes`: Math, `2.5|-4,3|\pi`: Math, "048|025|120": Math, "9 (apples)|3 (figs)": Math,
		"1|2|3/4": Number, "1.200,5|-4,3": Number, "010|001|110": Text, `Rome|Oslo|Lima|Bern|\pi`: Text, "02134|01002": Text,
	} {
		f, err := readContent(t, "question\tanswer\nQ\t"+strings.ReplaceAll(answers, "|", "\nQ\t"), Options{})
		if err != nil || f.Verifier != want {
			t.Errorf("%s: %v, %v", answers, f, err)
		}
	}
}

// The datasets library wrote this file, whose label is a ClassLabel.
func TestAPublishedSetsClassesGetTheirNames(t *testing.T) {
	content := string(must(os.ReadFile("testdata/classes.parquet")))
	if got := outcome(t, content, Options{Published: true}); got != "Fine => good text|Awful => bad text" {
		t.Error(got)
	}
	if got := outcome(t, content, Options{}); got != "Fine => 1 number|Awful => 0 number" {
		t.Error(got)
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{cleanCSV, cleanJSONL, `{"nums": [1, 2], "target": 3}`, "question,A,B,answer\nQ,x,y,1\n", "a b,x,y,z,C\n,x,y,z,A\nc d,x,y,z,C\ne f,x,y,z,B\n",
		`{"question": {"stem": "Q", "choices": [{"label": "1", "text": "x"}]}, "answerKey": ["1", {}]}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		file, err := readContent(t, content, Options{})
		for i := 0; err == nil && i < len(file.Keys); i++ {
			if row := must(file.Row(i)); len(row.Turns) == 0 || row.Answer == "" || row.Verifier == "" {
				t.Fatalf("an incomplete row: %+v", row)
			}
		}
	})
}

// Splits were always decided by these words.
func FuzzProblemOf(f *testing.F) {
	f.Add("ȺȺȺȺȺȺ\xff\xfe\xff\xff a\x00\x1f\u0085İ", "") // some of these grow in lower case
	f.Add(" İ \u00a0Two\x1f\tWORDS\xff", "")
	f.Fuzz(func(t *testing.T, a, b string) {
		words := strings.Join(strings.Fields(strings.ToLower(a+" "+b)), " ")
		if ProblemOf(Turn{"user", a}, Turn{"system", "s"}, Turn{"user", b}) != HashProblem(words) {
			t.Errorf("the words are not %q", words)
		}
	})
}

// The short cuts for plain numbers must spell them as the patterns do, since rows' references depend on that.
func FuzzReadNumeral(f *testing.F) {
	for _, seed := range []string{"100.00", "0.0", "-0.0", "-0.50", "1.200", "1.2000", "10", "-0", "007", "1,234.5", "1.200,5"} {
		f.Add(seed)
	}
	slowly := func(text string) string {
		if !pointNumeral.MatchString(text) {
			return ""
		}
		value, _ := new(big.Rat).SetString(dropGrouping.Replace(text))
		places, _ := value.FloatPrec()
		return value.FloatString(places)
	}
	f.Fuzz(func(t *testing.T, text string) {
		plain := typographical.Replace(width.Fold.String(text))
		if got, _ := readNumeral(text); got != (numeral{slowly(plain), slowly(swapMarks.Replace(plain))}) {
			t.Errorf("%q is read as %v", text, got)
		}
	})
}
