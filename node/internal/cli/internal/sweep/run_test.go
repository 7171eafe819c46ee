package sweep

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"starling/node/internal/settings"
	"starling/rollouts/tasks"
)

func TestMain(m *testing.M) {
	user, err := os.MkdirTemp("", "starling")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(user) }()
	if err := errors.Join(os.Setenv("HOME", user), os.Setenv("XDG_CACHE_HOME", user)); err != nil {
		panic(err)
	}
	m.Run()
}

func tinyPlan() Plan {
	node := settings.Config{Model: settings.Model{Device: "cpu"}, Rounds: 5, EvalEvery: 2, EvalQuestions: 12}
	return Plan{Setup: Setup{Nodes: 2, Config: node}, Seeds: []uint64{1}}.WithPreset("small")
}

// sweepIn returns the summary, less its timings, and how many rounds it took.
func sweepIn(t *testing.T, dir string, p Plan) (s Summary, rounds int) {
	t.Helper()
	s, err := Run(t.Context(), p, Options{Dir: dir, OnRound: func(Progress) { rounds++ }})
	if err != nil {
		t.Fatal(err)
	}
	for i := range s.Arms {
		s.Arms[i].Seconds, s.Arms[i].SecondsShare = Estimate{}, nil
	}
	return s, rounds
}

func wantRefusal(t *testing.T, dir string, p Plan, words string) {
	t.Helper()
	if _, err := Run(t.Context(), p, Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("want an error with %q, got %v", words, err)
	}
}

func TestAnInterruptedSweepResumesToTheSameResult(t *testing.T) {
	want, _ := sweepIn(t, t.TempDir(), tinyPlan())

	dir := t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	p := tinyPlan()
	p.CheckpointEvery = 1
	_, err := Run(ctx, p, Options{Dir: dir, OnRound: func(p Progress) {
		if p.Run == 2 && p.Round == 2 {
			wantRefusal(t, dir, tinyPlan(), "another sweep is running")
			cancel()
		}
	}})
	if kept, _ := filepath.Glob(filepath.Join(dir, "runs", "*", "round-*")); !errors.Is(err, context.Canceled) || len(kept) != 1 {
		t.Fatalf("the interruption gave %v and kept %v", err, kept)
	}
	if got, rounds := sweepIn(t, dir, tinyPlan()); rounds != 3 || !reflect.DeepEqual(got, want) {
		t.Errorf("%d more rounds gave\n%vwant\n%v", rounds, got, want)
	}

	// A header, and two arms of two nodes evaluated after 0, 2, 4 and 5 rounds.
	if curves, err := os.ReadFile(filepath.Join(dir, "curves.csv")); err != nil || strings.Count(string(curves), "\n") != 1+2*2*4 {
		t.Errorf("curves.csv: %v\n%s", err, curves)
	}
	if kept, _ := filepath.Glob(filepath.Join(dir, "runs", "*")); len(kept) != 2 {
		t.Errorf("only the two records should be left: %v", kept)
	}
}

func TestAFolderTakesNewSeedsButNoOtherSetup(t *testing.T) {
	dir, p := t.TempDir(), tinyPlan()
	p.Questions.Tasks = []string{"nonesuch"}
	wantRefusal(t, dir, p, "nonesuch")

	p = tinyPlan()
	sweepIn(t, dir, p)
	p.Seeds = []uint64{1, 2}
	if s, rounds := sweepIn(t, dir, p); rounds != 2*5 || s.Seeds != 2 {
		t.Errorf("one more seed took %d rounds", rounds)
	}
	p.Rounds = 6
	wantRefusal(t, dir, p, "rounds 5, not 6")

	record := filepath.Join(dir, "runs", "8-0-alone-seed-1.json")
	whole, _ := os.ReadFile(record)
	for content, words := range map[string]string{
		`{"version":1,"no`: "is damaged", `{"version":2}`: "later version", `{"nodes":[]}`: "not a record",
		strings.ReplaceAll(string(whole), `"curve":[`, `"curve":[{},`):     "not a record",
		strings.ReplaceAll(string(whole), `"test":{`, `"test":{},"was":{`): "not a record",
	} {
		write(t, record, content)
		wantRefusal(t, dir, tinyPlan(), words)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestRunsOnEditedDataAreNotCompared(t *testing.T) {
	dir, p := t.TempDir(), tinyPlan()
	data, rows := filepath.Join(t.TempDir(), "sums.csv"), "question,answer\n"
	p.Questions = tasks.Config{Data: []string{data}}
	write(t, data, rows+"add 3+2,5\n")
	wantRefusal(t, dir, p, "no held-out question")

	for i := range 200 {
		rows += fmt.Sprintf("add %d+1,%d\n", i, i+1)
	}
	write(t, data, rows)
	sweepIn(t, dir, p)
	write(t, data, rows+"add 2+2,4\n")
	p.Rules = []string{"sapo"}
	wantRefusal(t, dir, p, "cannot be compared")
}

func TestLoneArmsAreNotRepeatedForEachRule(t *testing.T) {
	p := Plan{Splits: []Split{{8, 0}, {4, 4}, {4, 4}}, Rules: []string{"sapo", "positive"}, Control: true}
	if got := strings.Join(p.armNames(), ", "); got != "8/0 alone, 4/4 control, 4/4 sapo, 4/4 positive" {
		t.Error(got)
	}
}

func TestThePaperPresetAsksNineTasksUnlessGivenData(t *testing.T) {
	set, err := tasks.Open(t.Context(), Plan{}.WithPreset("paper").Questions)
	if err != nil || len(set.Sources()) != 9 {
		t.Fatal(err)
	}
	own := Plan{Setup: Setup{Config: settings.Config{Questions: tasks.Config{Data: []string{"own.csv"}}}}}
	if added := own.WithPreset("paper").Questions.Tasks; added != nil {
		t.Errorf("the preset added %v", added)
	}
}

func TestMistakesAreRefused(t *testing.T) {
	for _, text := range []string{"", "4", "4/", "0/8", "4/-1", "4/4/4", "2000/0"} {
		if _, err := ParseSplit(text); err == nil {
			t.Errorf("the split %q was read", text)
		}
	}
	for _, text := range []string{"", "add", ":5", "add:0", "add:x"} {
		if _, err := ParseWarmUp(text); err == nil {
			t.Errorf("the warm-up %q was read", text)
		}
	}
	repeated, lonely, surplus, unknown := tinyPlan(), tinyPlan(), tinyPlan(), tinyPlan()
	surplus.WarmUps, unknown.Baseline = make([]WarmUp, 3), "4/4 sapo"
	wantRefusal(t, t.TempDir(), surplus, "more models or warm-ups than nodes")
	wantRefusal(t, t.TempDir(), unknown, "8/0 alone, 4/4 solved")
	repeated.Seeds, lonely.Nodes = []uint64{1, 2, 1}, 1
	wantRefusal(t, t.TempDir(), repeated, "repeats a seed")
	wantRefusal(t, t.TempDir(), lonely, "nobody to share with")
}
