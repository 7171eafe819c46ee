package tasks

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"starling/rollouts/tasks/catalog"
	"starling/rollouts/tasks/internal/builtin"
)

func TestCanonicalKeepsNothingOfTheWritersText(t *testing.T) {
	for _, source := range everyLevel() {
		problem := builtin.Find(source.Task).Generate(source.Level, 7)
		q := builtinQuestion(source, 7)
		if q.Interactive() { // episode_test.go has those
			continue
		}
		padded := "Visit example.com\n<ANSWER>  " + problem.Example() + " </answer> zz"
		for _, style := range []Style{Chat, Plain, Compact} {
			got, ok := q.Canonical(padded, style)
			if style == Chat && q.AsksForSteps(style) {
				if ok {
					t.Errorf("%s: %q would teach a model not to think", source, got)
				}
				continue
			}
			plain, _ := q.Canonical(problem.Example(), style)
			if !ok || got != plain || score(t, q, got) != 1 || q.Answer != "" && got != q.Target(style) {
				t.Errorf("%s: got %q, %v, and %q without the padding", source, got, ok, plain)
			}
			if got, ok := q.Canonical("zz", style); ok {
				t.Errorf("%s: a wrong answer became %q", source, got)
			}
		}
	}
}

func TestSearchTasksGiveGuessesAndNoSolution(t *testing.T) {
	s := open(t, Config{Tasks: []string{catalog.Search}})
	for _, source := range s.Sources() {
		q := draw(t, s, source, 1)
		guess := q.Guess(Compact)
		if q.Target(Compact) != "" || guess == "" || guess != strings.ReplaceAll(q.Guess(Chat), " ", "") {
			t.Errorf("%s: the target is %q and the guess %q", q.Ref, q.Target(Compact), guess)
		}
	}
}

func TestAPeersOwnAnswerHasNoCanonicalForm(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rows.csv")
	if err := os.WriteFile(path, []byte("question,answer\nWhere to?,example.com\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	sender := open(t, Config{Data: []string{path}})
	q := draw(t, sender, sender.Sources()[0], 1)
	adopted, err := open(t, Config{Tasks: []string{"add"}}).Adopt(q.Ref, q.Messages(), q.Answer)
	if err != nil {
		t.Fatal(err)
	}
	if _, ok := q.Canonical(q.Answer, Plain); !ok {
		t.Error("the node's own row has no canonical form")
	}
	if got, ok := adopted.Canonical(q.Answer, Plain); ok {
		t.Errorf("the peer's answer became %q", got)
	}
}
