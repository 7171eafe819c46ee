package tasks

import (
	"fmt"
	"strings"
	"testing"
)

// numbered returns a file of 40 rows, with N in the row replaced by each one's number.
func numbered(t *testing.T, row string) string {
	var text strings.Builder
	for n := 100; n < 140; n++ {
		text.WriteString(strings.ReplaceAll(row, "N", fmt.Sprint(n)) + "\n")
	}
	return saveText(t, text.String())
}

const (
	userAsks = `{"role": "user", "content": "Say N."}`
	aCall    = `{"role": "assistant", "tool_calls": [{"name": "say", "arguments": {"x": N}}]}`
)

func TestAWorkedSolutionIsKeptWhole(t *testing.T) {
	for row, want := range map[string]string{
		`{"question": "Say N.", "answer": "Steps.\n#### N"}`:                                                                        "[{assistant Steps.\n#### N}]",
		`{"question": "Say N.", "answer": "\\boxed{N}"}`:                                                                            "[]",
		`{"question": "Say N.", "answer": "N", "solution": "So \\boxed{N}."}`:                                                       `[{assistant So \boxed{N}.}]`,
		`{"question": "Say N.", "answer": "N", "rationale": "Just say it."}`:                                                        "[{assistant Just say it.\n<answer>N</answer>}]",
		`{"prompt": "Say N.", "completion": "It is N."}`:                                                                            "[{assistant It is N.}]",
		`{"prompt": [` + userAsks + `], "completion": [` + aCall + `]}`:                                                             `[{assistant } {tool_call {"name": "say", "arguments": {"x": N}}}]`,
		`{"messages": [` + userAsks + `, {"role": "assistant", "reasoning_content": "Hm.", "content": "N"}]}`:                       "[{assistant <think>\nHm.\n</think>\n\nN}]",
		`{"messages": [` + userAsks + `, ` + aCall + `, {"role": "tool", "content": "ok"}, {"role": "assistant", "content": "N"}]}`: `[{assistant } {tool_call {"name": "say", "arguments": {"x": N}}} {tool ok} {assistant N}]`,
	} {
		f := open(t, Config{Data: []string{numbered(t, row)}, Worked: true}).Files()[0]
		i := f.TrainingRows()[0]
		q, solution, right, _ := f.Solution(i)
		if got := strings.ReplaceAll(fmt.Sprint(solution), fmt.Sprint(100+i), "N"); got != want || !right || len(q.Turns()) != 1 {
			t.Errorf("%s: %q after %v, right: %t", row, got, q.Turns(), right)
		}
	}
}

func TestASolutionWithAnotherAnswerIsNotRight(t *testing.T) {
	f := open(t, Config{Data: []string{numbered(t, `{"question": "Say N.", "answer": "N", "solution": "So \\boxed{7}."}`)}}).Files()[0]
	if _, _, right, _ := f.Solution(0); right {
		t.Error("a wrong solution would be imitated")
	}
}

func TestWorkedSolutionsChangeNoReferenceAndAreInNoCopy(t *testing.T) {
	worked, questions := copies(t, Config{Data: []string{numbered(t, `{"question": "Say N.", "answer": "Secret steps.\n#### N"}`)}, Worked: true})
	bare, want := copies(t, Config{Data: []string{numbered(t, `{"question": "Say N.", "answer": "N"}`)}})
	if worked[0] != bare[0] || fmt.Sprint(questions) != fmt.Sprint(want) {
		t.Errorf("the steps show in %.200s or in %s", worked[0], questions[0])
	}
}

func TestAHeldOutExchangeWithinAConversationIsNotImitated(t *testing.T) {
	chat := numbered(t, `{"messages": [`+userAsks+`, {"role": "assistant", "content": "N"}, `+
		`{"role": "user", "content": "Again."}, {"role": "assistant", "content": "#### N"}]}`)
	f := open(t, Config{Data: []string{chat}, EvalData: []string{numbered(t, `{"question": "Say N.", "answer": "N"}`)}, Worked: true}).Files()[0]
	rows := f.TrainingRows()
	for _, i := range rows {
		if q, solution, _, _ := f.Solution(i); q.Split != Train || len(solution) != 1 || len(q.Turns()) != 3 {
			t.Errorf("row %d, of the split %s, imitates %v", i, q.Split, solution)
		}
	}
	if len(rows) == 0 || len(rows) == f.Rows {
		t.Errorf("%d of %d rows are for training", len(rows), f.Rows)
	}
}

func TestFreeFormRepliesAreOnlyImitated(t *testing.T) {
	data := []string{numbered(t, `{"prompt": "Greet guest N.", "completion": "Welcome, guest N, and do make yourself at home here."}`)}
	set := open(t, Config{Data: data, Worked: true})
	q, _, _, _ := set.Files()[0].Solution(0)
	if len(set.Sources()) != 0 || len(set.AllSources()) != 1 || len(must(set.HeldOut(t.Context(), Test, 10))) != 0 || len(q.Messages()) != 1 {
		t.Errorf("the sources are %v, and the prompt is %v", set.Sources(), q.Messages())
	}
	if _, err := set.Rebuild(q.Ref); err == nil {
		t.Error("a peer's group on such a row would be taken")
	}
	if len(open(t, Config{Data: data}).Sources()) != 1 {
		t.Error("a run with no supervised steps has lost its file")
	}
}
