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
