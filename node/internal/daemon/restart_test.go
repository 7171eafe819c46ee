package daemon

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"starling/node/internal/health"
	"starling/rollouts/tasks"
)

func TestABareRestartKeepsItsQuestions(t *testing.T) {
	straight := loneStarter(t.TempDir(), 8)
	straight.Questions.Tasks, straight.Training.MaxTokens, straight.Training.Temperature = []string{"sort"}, 6, 0.8
	runNode(t, straight)
	first := straight
	first.Home, first.Rounds = t.TempDir(), 4
	runNode(t, first)
	if curve := runNode(t, loneStarter(first.Home, 8)).Evaluations; len(curve) != 3 {
		t.Errorf("the curve is %v", curve)
	}
	wantSameTraining(t, first.Home, straight.Home)
}

func TestABestThatWasNotSavedIsNotClaimed(t *testing.T) {
	c := improvingStarter(t.TempDir(), 100)
	n := openNode(t, c)
	noError(t, os.MkdirAll(filepath.Join(c.Home, n.home.Shelf().Best()), 0o700)) // no file can replace a folder
	noError(t, n.Run(t.Context()))
	if s := n.Status(); *s.HeldOutNow <= *s.HeldOutBefore || s.HeldOutBest != nil || warningText(s, health.CheckpointFailed) == "" {
		t.Errorf("before %v, now %v, best %v, warnings %v", *s.HeldOutBefore, *s.HeldOutNow, s.HeldOutBest, s.Warnings)
	}
}

func TestSupervisedStepsCanBeAddedLater(t *testing.T) {
	c := loneStarter(t.TempDir(), 2)
	runNode(t, c)
	c.Rounds, c.Training.SupervisedSteps = 3, 4
	n := openNode(t, c)
	noError(t, n.Run(t.Context()))
	if n.progress.state.Imitated != 4 || n.Summary().HeldOutSupervised == nil {
		t.Errorf("%d steps, and %+v", n.progress.state.Imitated, n.Summary())
	}
}

func TestAFailingRewardCommandDoesNotCostTheBaseline(t *testing.T) {
	folder := t.TempDir()
	var rows strings.Builder
	for i := range 600 {
		fmt.Fprintf(&rows, `{"question": "max %d"}`+"\n", 1000+i) // with no answer, the check before training uses up no failures
	}
	data, failures := filepath.Join(folder, "rows.jsonl"), filepath.Join(folder, "failures")
	noError(t, os.WriteFile(data, []byte(rows.String()), 0o600))
	c := loneStarter(t.TempDir(), 1)
	c.Questions = tasks.Config{
		Data:          []string{data},
		RewardCommand: `n=$(cat '` + failures + `'); while read -r _; do if [ $((n -= 1)) -ge 0 ]; then echo 1e200; else echo 1; fi; done`,
	}
	noError(t, os.WriteFile(failures, []byte("100"), 0o600)) // the first exam, and a round or so
	if s := runNode(t, c).Status; s.HeldOutRewardBefore != nil || warningText(s, health.RewardFailing) == "" {
		t.Fatalf("with the first exam failing: %+v", s)
	}
	noError(t, os.WriteFile(failures, []byte("1"), 0o600))
	c.Rounds = 2
	if s := runNode(t, c).Status; s.HeldOutRewardBefore == nil || s.HeldOutReward == nil {
		t.Errorf("with one reward failing: %+v", s)
	}
}
