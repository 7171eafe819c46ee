package tasks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"starling/rollouts/tasks/catalog"
	"starling/rollouts/tasks/ref"
)

func writeFile(t *testing.T, content string) []string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rows")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return []string{path}
}

func readLines[T any](t *testing.T, path string) (values []T) {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(content)) {
		var value T
		if err := json.Unmarshal([]byte(line), &value); err != nil {
			t.Fatal(err)
		}
		values = append(values, value)
	}
	return values
}

func caseFile(name string) []string { return []string{filepath.Join("testdata", "cases", name)} }

// The first release wrote these references and splits. Where it left out part of the prompt, only the split stays.
func TestRowsKeepTheirReferencesAndSplits(t *testing.T) {
	type released struct {
		Name, Content string
		Config        Config
		Refs, Splits  []string
	}
	for _, c := range readLines[released](t, "testdata/released-rows.jsonl") {
		c.Config.Data = writeFile(t, c.Content)
		var refs, splits []string
		for _, q := range rowsOf(open(t, c.Config)) {
			refs, splits = append(refs, q.Ref), append(splits, q.Split.String())
		}
		if !slices.Equal(splits, c.Splits) || c.Refs != nil && !slices.Equal(refs, c.Refs) {
			t.Errorf("%s:\n got %v %v\nwant %v %v", c.Name, refs, splits, c.Refs, c.Splits)
		}
	}
}

func TestTheCasesLoadOrNameTheirCause(t *testing.T) {
	for name, want := range map[string]string{
		"01-root-list.jsonl":           "math: Subtract b from a. => a - b",
		"02-formulas.jsonl":            `math: Give the set of primes below 4. => \{2,3\}`,
		"03-zero-padded.jsonl":         "math: What is 6 times 8? => 048",
		"07-nested-choices.jsonl":      "choice: Which of these is a tool?\nA) cloud\nB) river\nC) hammer => C",
		"08-choice-positions.jsonl":    "choice: Which of these is a tool?\nA) cloud\nB) river\nC) hammer => C",
		"09-category-column.csv":       "text: What is a young goat called? => A kid",
		"10-chat-with-label.jsonl":     `the answer may be in "label" or in ["messages"]`,
		"11-answer-list.jsonl":         "text: Which metal is liquid in a room? => mercury",
		"12-target-object.jsonl":       "countdown: Combine [7, 6, 3]",
		"14-tool-turn.jsonl":           `tool_call: {"name": "clock", "arguments": {}}`,
		"15-saved.arrow":               "it is an Arrow stream; convert it",
		"31-keyed-by-id.json":          "number: What is 4 * 4? => 16",
		"32-nested-conversation.jsonl": "number: What is 8 - 3? => 5",
		"33-single-quotes.csv":         "only double quotes count",
		"16-empty-input.jsonl":         "number: What is 10 divided by 4? => 2.5",
	} {
		s, err := Open(t.Context(), Config{Data: caseFile(name)})
		got := fmt.Sprint(err)
		if err == nil {
			last := rowsOf(s)[len(rowsOf(s))-1]
			got = fmt.Sprintf("%s: %s => %s", last.Verifier(), last.Text(), last.Answer)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s:\n got %q\nwant %q", name, got, want)
		}
	}
}

func TestAnyListedAnswerIsRight(t *testing.T) {
	s := open(t, Config{Data: writeFile(t, `{"question": "When?", "answer": ["1972", "14 December"]}`)})
	q := rowsOf(s)[0]
	for completion, want := range map[string]float64{"1972": 1, "14 december": 1, "14": 0, "1972, 14 December": 0} {
		if got := score(t, q, completion); got != want {
			t.Errorf("%q earns %v", completion, got)
		}
	}
	// A peer is sent only the first answer, which is no forgery.
	if _, err := open(t, Config{Tasks: []string{"add"}}).Adopt(q.Ref, q.Messages(), q.Answer); !errors.Is(err, ref.ErrAbsentRow) {
		t.Error(err)
	}
	if _, err := s.Rebuild(q.Ref); err != nil {
		t.Error(err)
	}
}

func TestACountdownRowGivesNoSolutionAway(t *testing.T) {
	q := rowsOf(open(t, Config{Data: writeFile(t, `{"nums": [9, 4, 2], "target": 7} {"nums": [1, 2], "target": 3}`)}))[0]
	canonical, _ := q.Canonical("2+9-4", Plain)
	if q.Target(Chat) != "" || strings.Contains(q.Plain(), "1, 2") || canonical != " 9 + 2 - 4" || score(t, q, "7") != 0 {
		t.Errorf("target %q, prompt %q, canonical %q", q.Target(Chat), q.Plain(), canonical)
	}
}

func TestARewardCommandGetsAnAnswerAsJSON(t *testing.T) {
	const command = `while read -r line; do case "$line" in *'"answer":"{\"name\":\"Ada\"}"'*) echo 1;; *) echo 0;; esac; done`
	c := Config{Data: writeFile(t, `{"question": "Who?", "answer": {"name": "Ada"}}`), RewardCommand: command, RewardTimeout: 1 << 40}
	if q := rowsOf(open(t, c))[0]; score(t, q, "x") != 1 {
		t.Errorf("the answer is %q", q.Answer)
	}
}

func TestARowsTemplateOptionsBeatTheFlags(t *testing.T) {
	const rows = `question,answer,chat_template_kwargs` + "\n" + `a,1,"{""enable_thinking"": true}"` + "\nb,2,\n"
	questions := rowsOf(open(t, Config{Data: writeFile(t, rows), Thinking: "off"}))
	if own, other := questions[0].TemplateOptions(), questions[1].TemplateOptions(); own[thinkingOption] != true || other[thinkingOption] != false {
		t.Error(own, other)
	}
}

func TestValidDataIsTheValidationSet(t *testing.T) {
	c := Config{Data: doubles(t, 1, 100), ValidData: doubles(t, 51, 150), EvalData: doubles(t, 141, 200)}
	s := open(t, c)
	number := func(q Question) (n int) {
		_, _ = fmt.Sscanf(q.Text(), "Double %d", &n)
		return n
	}
	valid := must(s.HeldOut(t.Context(), Validation, 1000))
	if len(valid) != 90 || slices.ContainsFunc(valid, func(q Question) bool { return number(q) < 51 || number(q) > 140 }) {
		t.Errorf("%d validation questions", len(valid))
	}
	if test := must(s.HeldOut(t.Context(), Test, 1000)); len(test) != 60 {
		t.Errorf("%d test questions", len(test))
	}
	for seed := range uint64(300) {
		if q := draw(t, s, s.Sources()[0], seed); number(q) > 50 {
			t.Fatalf("drew %q", q.Text())
		}
	}
	if _, err := s.Rebuild(valid[0].Ref); !errors.Is(err, ref.ErrHeldOut) {
		t.Error(err)
	}
}

// A peer that adds the options by a template sends the same problem, which is held out all the same.
func TestHeldOutRowsAreKnownWithTheirOptions(t *testing.T) {
	file := caseFile("08-choice-positions.jsonl")
	s := open(t, Config{EvalData: file})
	for _, q := range rowsOf(open(t, Config{Data: file, Prompt: `{question} \n{choices}`})) {
		if _, err := s.Adopt(q.Ref, q.Messages(), q.Answer); !errors.Is(err, ref.ErrHeldOut) {
			t.Errorf("%q: %v", q.Text(), err)
		}
	}
}

func shardsOf(paths []string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for i := 0; i < len(paths) && yield(paths[i], nil); i++ {
		}
	}
}

func TestADataSetsShardsAreOneSource(t *testing.T) {
	var asked []string
	fetch := func(_ context.Context, name, split string) iter.Seq2[string, error] {
		asked = append(asked, name+" "+split)
		return shardsOf(slices.Concat(doubles(t, 1, 30), writeFile(t, "question,answer\nUnanswered,\nLast,1\n")))
	}
	s := open(t, Config{Data: []string{"a/b:main"}, EvalData: []string{"c/d"}, ValidData: []string{"e/f"}, Fetch: fetch})
	if got := fmt.Sprint(asked, s.Sources(), len(rowsOf(s))); got != "[a/b:main train c/d test e/f validation] [b:main] 31" {
		t.Error(got)
	}
	if notes := s.Files()[0].Notes; !strings.Contains(notes[0], "1 rows have no answer and are left out, such as line 2 (row 31)") {
		t.Error(notes)
	}
	for name, want := range map[string]bool{
		"openai/gsm8k": true, "a/b-1.5:main:test": true, "data/train.jsonl": false, "testdata/cases": false,
		"./a/b": false, "/a/b": false, "a/b/c": false, "rows": false,
	} {
		if catalog.IsHubName(name) != want {
			t.Errorf("%s: want %t", name, want)
		}
	}
}
