package dataset

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"starling/rollouts/tasks/internal/scratch"
)

// numbered makes 40 rows, each with its number in place of every #.
func numbered(row string) string {
	var b strings.Builder
	for i := range 40 {
		fmt.Fprintln(&b, strings.ReplaceAll(row, "#", fmt.Sprint(i)))
	}
	return b.String()
}

func TestAColumnIsAskedForByWhatItHolds(t *testing.T) {
	const question = `"question": "How many more jars did shop # sell on Monday than on Friday?", "answer": 3`
	const long = "the first shop sold eleven jars on Monday and eight on Friday, and eleven less eight is three"
	for content, want := range map[string]string{
		numbered(`{` + question + `, "table": "Monday | #\nFriday | 4"}`):               `error: the questions seem to need the column "table"`,
		numbered(`{` + question + `, "text": "Shop # had a good week."}`):               `error: the questions seem to need the column "text"`,
		numbered(`{` + question + `, "text": "one of two hundred shops"}`):              "How many",
		numbered(`{"other": {"solution": "#: ` + long + `"}, ` + question + `}`):        "How many",
		numbered(`{"given_info": "#: ` + long + `", ` + question + `}`):                 `error: the questions seem to need the column "given_info"`,
		numbered(`{"extra_info": {"week": "#: ` + long + `"}, ` + question + `}`):       "How many",
		numbered(`{"code": "# ` + long + `", "input": "[#, 1]", "answer": 1}`):          `error: the questions seem to need the column "code"`,
		numbered(`{"context": "Sort these.", "input": "[#, 1]", "answer": 1}`):          "Sort these.\n[0, 1]",
		numbered(`{"other": {"week": "#: ` + long + `"}, ` + question + `}`):            `error: the questions seem to need the column "other"`,
		numbered(`{"code": "# `+long+`", "input": "#", "answer": 1}`) + `{"input": ""}`: `error: the questions seem to need the column "code"`,
	} {
		if got := outcome(t, content, Options{}); !strings.HasPrefix(got, want) {
			t.Errorf("%.90s: got %.90s, want %s", content, got, want)
		}
	}
}

func TestUncheckedNotesANeededColumnAndKeepsTheGuess(t *testing.T) {
	content := numbered(`{"passage": "Shop #.", "question": "How many?", "answer": 3, "table": "Monday | #\nFriday | 4"}`)
	f := must(readContent(t, content, Options{Unchecked: true}))
	if row := must(f.Row(0)); row.question() != "Shop 0.\nHow many?" || row.Stem != "How many?" || !strings.Contains(fmt.Sprint(f.Notes), `"table"`) {
		t.Errorf("%+v with the notes %q", row, f.Notes)
	}
}

func TestPositionsAmongATemplatesOptionsBecomeLetters(t *testing.T) {
	content := `{"q": {"text": "Metal?", "choices": ["tin", "wax"]}, "answer": 0}` + "\n" +
		`{"q": {"text": "Soft?", "choices": ["tin", "wax"]}, "answer": 1}`
	const want = "Metal?\nA) tin\nB) wax => A choice|Soft?\nA) tin\nB) wax => B choice"
	if got := outcome(t, content, Options{Prompt: `{q.text}\n{q.choices}`}); got != want {
		t.Errorf("got %q", got)
	}
}

func TestALostWorkingCopyIsAnError(t *testing.T) {
	f := must(readContent(t, numbered(`{"question": "# + 0?", "answer": #}`), Options{}))
	f.store.bytes = scratch.Buffer{}
	_, readErr := f.Row(3)
	_, sampleErr := f.Sample(3)
	_, copyErr := f.WriteCopy(&strings.Builder{}, func(Problems) bool { return true })
	order := make([]ranked, len(f.Keys))
	f.Keys[1] = f.Keys[0] // so that the two must be read to be compared
	conflictErr := f.noteConflicts(order)
	f.Verifier = Command
	for i, err := range []error{readErr, sampleErr, copyErr, conflictErr, f.findDistinct(order)} {
		if !errors.Is(err, errUnreadable) {
			t.Errorf("reader %d: %v", i, err)
		}
	}
}

func TestOneMessageGivesAdviceThatWorks(t *testing.T) {
	for _, c := range []struct {
		content, advice string
		followed        Options
		first           string
	}{
		{
			numbered(`{"id": #, "picks": ["tin", "wax"], "content": "Is # metal?", "note": "It is tin.", "answer": 0}`),
			`--prompt '{content}\n{picks}'`, Options{Prompt: `{content}\n{picks}`}, "Is 0 metal?\nA) tin\nB) wax => A choice",
		},
		{
			numbered(`{"question": "Is # metal?", "choices": {"first": "tin #", "second": "wax"}, "answer": "first"}`),
			`--prompt '{choices}\n{question}'`, Options{Prompt: `{choices}\n{question}`}, `{"first": "tin 0", "second": "wax"}` + "\nIs 0 metal? => first text",
		},
		{
			numbered(`{"question": "Is # metal?", "option1": "wax", "option2": "felt", "answer": "tin"}`),
			`rename them wrong_answer_1`, Options{Prompt: `{question}`}, "Is 0 metal? => tin text",
		},
		{numbered(`{"said": ["Add #.", "To what?"], "sum": 1}`), "--prompt said --answer sum", Options{Prompt: "said", Answer: "sum"}, "Add 0.\nTo what? => 1 number"},
		{
			numbered(`{"row": {"question": "Is # odd?", "answer": "no"}}`),
			"as column.field", Options{Prompt: "row.question", Answer: "row.answer"}, "Is 0 odd? => no text",
		},
		{
			numbered(`{"question": "Is # metal?", "answers": ["tin", "wax"], "label": 0}`),
			`--prompt '{question}\n{answers}'`, Options{Prompt: `{question}\n{answers}`}, "Is 0 metal?\nA) tin\nB) wax => A choice",
		},
		{
			numbered("Is # metal or not?,#,wax,felt,A") + "And this?,wax,felt,tin,C\n", // the first line is a row
			`--prompt '{1}\nA) {2}\nB) {3}\nC) {4}' --answer 5`, Options{Prompt: `{1}\nA) {2}\nB) {3}\nC) {4}`, Answer: "5"}, "Is 0 metal or not?\nA) 0\nB) wax\nC) felt => A choice",
		},
		{
			numbered("Shop # shut.\tFor how long?\tyes\tduration"),
			`--prompt '{1}\n{2}' --answer 3`, Options{Prompt: `{1}\n{2}`, Answer: "3"}, "Shop 0 shut.\nFor how long? => yes text",
		},
		{
			"start,asks,guess1,guess2,valid,labels\n" + numbered("Shop # shut.,cause,It was late.,It was new.,1,0"),
			`--prompt '{start}\n{asks}\nA) {guess1}\nB) {guess2}' --answer labels`, Options{Prompt: `{start}\n{asks}\nA) {guess1}\nB) {guess2}`, Answer: "labels"},
			"Shop 0 shut.\ncause\nA) It was late.\nB) It was new. => A choice",
		},
		{
			numbered("x\tShop # sells one thing, and that thing is\ttin\twax\tfelt\t0") + "x\tAnd this\ta\tb\tc\t2\n",
			`--prompt '{2}\nA) {3}\nB) {4}\nC) {5}' --answer 6`, Options{Prompt: `{2}\nA) {3}\nB) {4}\nC) {5}`, Answer: "6"}, "Shop 0 sells",
		},
		{
			",score,first,second\n" + numbered("#,4,Shop # shut.,It is shut."), // nothing points to the answer
			`--prompt '{first}\n{second}' --answer COLUMN`, Options{Prompt: `{first}\n{second}`, Answer: "score"}, "Shop 0 shut.\nIt is shut. => 4",
		},
		{
			"contract,question,answer\nYou may copy it as often as you like and may sell the copies.,P?,yes\n" +
				"You may copy it as often as you like and may sell the copies.,Q?,yes\nYou may do nothing at all with it but look at it.,R?,no\n",
			`--prompt '{contract}\n{question}'`, Options{Prompt: `{contract}\n{question}`}, "You may copy", // so few rows repeat together by chance
		},
		{numbered(`{"grade": 1, "input": "# + 0?", "golden": "#", "steps": 1}`), "as in --answer golden", Options{Answer: "golden"}, "0 + 0? => 0 number"},
		{
			numbered(`{"question": "Is # metal?", "answers": {"A": "tin", "B": "wax"}, "solution": "A"}`),
			`--prompt '{question}\n{answers}'`, Options{Prompt: `{question}\n{answers}`}, "Is 0 metal?\nA) tin\nB) wax => A choice",
		},
		{"id,source,target\n" + numbered("#,Shop # shut.,Laden # schloss."), "--prompt source", Options{Prompt: "source"}, "Shop 0 shut. => Laden 0 schloss."},
		{"word,target\n" + numbered("shop#,Laden#"), "--prompt word", Options{Prompt: "word"}, "shop0 => Laden0"},
		{
			"first,second,label,likeness,why\n" + numbered("Shop # shut.,It is shut.,follows,4.5,It follows from the verb."),
			`--prompt '{first}\n{second}'`, Options{Prompt: `{first}\n{second}`}, "Shop 0 shut.\nIt is shut. => follows",
		},
		{numbered(`{"question": "Path #?", "answer": [4, 1]}`), "--verifier math", Options{Verifier: Math}, "Path 0? => [4, 1] text"},
		{
			strings.Repeat(numbered(`{"question": "#?", "answer": #}`), 3) + `{"question": "", "answer": 1}`,
			"--data-unchecked", Options{Unchecked: true}, "0? => 0 number",
		},
	} {
		if got := outcome(t, c.content, Options{}); !strings.HasPrefix(got, "error") || !strings.Contains(got, c.advice) {
			t.Errorf("got %.300q, want the advice %s", got, c.advice)
		}
		if got := outcome(t, c.content, c.followed); !strings.HasPrefix(got, c.first) {
			t.Errorf("with %s: %.200q", c.advice, got)
		}
	}
}

func TestAnotherFormOfTheAnswerIsNeverAskedFor(t *testing.T) {
	const long = "a long name for the class, which has more text than any question"
	var content string
	for _, class := range []string{"1", "2"} {
		content += numbered(`{"named": "` + long + class + `", "question": "What is ` + class + `#?", "class": ` + class + `}`)
	}
	f := must(readContent(t, content, Options{Answer: "class"}))
	if notes := fmt.Sprint(f.Notes); !strings.Contains(notes, "give --answer named") || strings.Contains(notes, "--prompt") {
		t.Error(notes)
	}
}

func TestOptionsThatAChosenPromptLeavesOutAreNoted(t *testing.T) {
	f := must(readContent(t, numbered(`{"picks": ["tin", "wax"], "content": "Is # metal?", "answer": 0}`), Options{Prompt: "content"}))
	if notes := fmt.Sprint(f.Notes); !strings.Contains(notes, `--prompt '{content}\n{picks}'`) {
		t.Error(notes)
	}
}

func TestFilesAsTheyArePublished(t *testing.T) {
	const templated = `<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nQ\n<|im_end|>\n<|im_start|>assistant\n<think>`
	for content, want := range map[string]string{
		`{"prompt": "` + templated + `", "answer": 1}`:                     "[{system S} {user Q}] => 1 number",
		"text\tlabel\n\"Go, he said\tx\n\"No\" he said\ty\n":               `"Go, he said => x text|"No" he said => y text`,
		"text\tlabel\na\t\"x\nmore\nb\ty\n":                                "error: line 2 (row 1): a quoted value is not closed",
		`{"train": [["a", "x"]], "test": [["b", "y"]]}`:                    "error: it has rows under several keys",
		`{"id": "a1", "review": "Too cold", "label": "bad"}`:               "Too cold => bad text",
		`{"title": "The soup", "review": "Too cold", "label": "bad"}`:      "error: line 1: no column has a usual name for the prompt",
		`{"question": "Q", "grid": [[1], [2]], "answer": 3}`:               "Q => 3 number",
		`{"story": "S", "qas": [{"question": "Q", "answer": 1}]}` + "\n{}": `error: line 1: the column "qas" holds a list of questions`,
	} {
		if got := outcome(t, content, Options{}); !strings.HasPrefix(got, want) {
			t.Errorf("%s\n got %q", content, got)
		}
	}
	nested := `{"data": {"maths": [` + strings.Repeat(`{"question": "Q", "answer": 1},`, 40_000) + `{}]}}`
	if got := outcome(t, nested, Options{}); !strings.Contains(got, "take the rows out") {
		t.Errorf("rows deep in a large object: %.200q", got)
	}
	const chat = `{"prompt": [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}], "more": "M", "answer": 1}`
	if got := outcome(t, chat, Options{Prompt: "{prompt} {more}"}); got != "Q M => 1 number" {
		t.Errorf("a conversation in a template: %q", got)
	}
}
