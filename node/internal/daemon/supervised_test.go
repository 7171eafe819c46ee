package daemon

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"starling/node/internal/health"
	"starling/node/internal/invite"
	"starling/node/internal/settings"
)

// imitator configures supervised steps alone, on 40 rows with N replaced by their numbers, and then on any others.
func imitator(t *testing.T, steps int, row string, others ...string) Config {
	for n := 10; n < 50; n++ {
		others = append(others, strings.ReplaceAll(row, "N", fmt.Sprint(n)))
	}
	c := loneStarter(t.TempDir(), 0)
	c.Data, c.SupervisedOnly, c.SupervisedSteps = []string{filepath.Join(t.TempDir(), "rows.jsonl")}, true, steps
	noError(t, os.WriteFile(c.Data[0], []byte(strings.Join(others, "\n")), 0o600))
	return c
}

const workedRow = `{"question": "N+0", "answer": "add 0\n#### N"}`

func TestSupervisedStepsImitateTheWholeSolutionOrItsAnswer(t *testing.T) {
	for imitate, text := range map[string]string{"": "add 0\n#### 10", "answer": "10"} {
		c := imitator(t, 2, workedRow)
		c.Imitate = imitate
		s, lines := runNode(t, c), readMetrics(t, c.Home)
		want := supervisedBatch * (len(text) + 1) // the starter has a token for each byte, and one for the end
		if len(lines) != 2 || lines[1].SupervisedStep != 2 || lines[1].TrainedTokens != want || s.Status.Round != 0 {
			t.Fatalf("--imitate %q: %+v", imitate, lines)
		}
		if len(s.Steps) != 2 || s.Steps[1].Loss != lines[1].Loss || lines[1].Loss <= 0 {
			t.Errorf("the curve is %v, and the last loss %v", s.Steps, lines[1].Loss)
		}
	}
}

func TestEveryTurnOfTheAssistantsIsImitatedAndNoOther(t *testing.T) {
	c := imitator(t, 1, `{"messages": [{"role": "user", "content": "N+0"}, {"role": "assistant", "content": "so N"}, `+
		`{"role": "user", "content": "are you sure"}, {"role": "assistant", "content": "#### N"}]}`)
	runNode(t, c)
	if got, want := readMetrics(t, c.Home)[0].TrainedTokens, supervisedBatch*len("so 10.#### 10."); got != want {
		t.Errorf("%d tokens were trained on, not %d", got, want)
	}
}

func TestSupervisedStepsResumeAndThenGoOnToRounds(t *testing.T) {
	whole := imitator(t, 4, workedRow)
	runNode(t, whole)
	parted := whole
	parted.Home = t.TempDir()
	for _, parted.SupervisedSteps = range []int{1, 4} {
		runNode(t, parted)
	}
	wantSameTraining(t, parted.Home, whole.Home)
	if s := runNode(t, Config{Home: parted.Home, Rounds: 1}); s.Status.Round != 1 || len(readMetrics(t, parted.Home)) != 5 {
		t.Errorf("round %d, with the metrics %+v", s.Status.Round, readMetrics(t, parted.Home))
	}
}

func TestASolutionThatDoesNotFitIsCountedOnceAndSaid(t *testing.T) {
	c := imitator(t, 6, workedRow, `{"question": "1+0", "answer": "`+strings.Repeat("add 0 ", 2000)+`#### 1"}`)
	s := runNode(t, c)
	if n := readMetrics(t, c.Home)[5].SolutionsLeftOut; n != 1 || !strings.Contains(warningText(s.Status, health.SkippedQuestions), "row 1:") {
		t.Errorf("%d were left out, with the warnings %v", n, s.Status.Warnings)
	}
}

func TestToolCallsAreImitatedAloneOrBeforeRoundsOnOtherQuestions(t *testing.T) {
	c := imitator(t, 1, `{"messages": [{"role": "user", "content": "N"}, {"role": "assistant", "tool_calls": [{"name": "f", "arguments": {}}]}]}`)
	c.SupervisedOnly, c.Rounds = false, 1
	_, err := Open(t.Context(), c)
	errorWith(t, err, "give --rounds 0")

	c.Tasks = []string{"sort"}
	if s := runNode(t, c); len(s.Steps) != 1 || len(s.Last.RewardByTask) != 1 {
		t.Errorf("the steps are %v, and the round asked %v", s.Steps, s.Last.RewardByTask)
	}
	c.Home, c.Tasks, c.SupervisedOnly, c.Rounds = t.TempDir(), nil, true, 0
	want := supervisedBatch * len(`<tool_call>{"name": "f", "arguments": {}}</tool_call>.`)
	if s := runNode(t, c); readMetrics(t, c.Home)[0].TrainedTokens != want || len(s.Status.Warnings) > 0 {
		t.Errorf("%+v, with the warnings %v", readMetrics(t, c.Home), s.Status.Warnings)
	}
}

func TestARunFromBeforeImitateKeepsToAnswers(t *testing.T) {
	for stored, whole := range map[string]bool{
		`{"settings": {"supervised_steps": 5}}`:                                   false,
		`{"settings": {"supervised_steps": 5}, "defaults": {"imitate": "whole"}}`: true,
	} {
		var r settings.Record
		if noError(t, json.Unmarshal([]byte(stored), &r)); r.Settings.ImitatesWhole() != whole {
			t.Errorf("%s imitates %q", stored, r.Settings.Imitate)
		}
	}
}

const freeRow = `{"messages": [{"role": "user", "content": "tell me of N"}, {"role": "assistant", "content": "N is a fine number, or so I have been told"}]}`

func TestAFileThatNoVerifierCanJudgeHasAHeldOutLoss(t *testing.T) {
	c := imitator(t, 3, freeRow)
	c.EvalEvery, c.ValidData = 2, []string{filepath.Join(t.TempDir(), "valid.jsonl")}
	noError(t, os.WriteFile(c.ValidData[0], []byte(strings.ReplaceAll(freeRow, "N", "77")+"\n"+strings.ReplaceAll(freeRow, "N", "88")), 0o600))
	losses, lines := runNode(t, c).HeldOutLosses, readMetrics(t, c.Home)
	if len(losses) != 3 || losses[1].Step != 2 || losses[2].Loss.Loss >= losses[0].Loss.Loss || lines[0].EvalLoss != 0 || lines[2].EvalLoss != losses[2].Loss.Loss {
		t.Fatalf("%+v, with the metrics %+v", losses, lines)
	}
	// The rows are all alike, so the start's loss on those held out is close to its loss on the first step's.
	if start := losses[0]; start.Tokens != 2*len("77 is a fine number, or so I have been told.") || math.Abs(start.Loss.Loss/lines[0].Loss-1) > 0.1 {
		t.Errorf("%+v, and the first step's loss is %v", start, lines[0].Loss)
	}
}

func TestASeedsInvitationLeavesOutAFileThatIsOnlyImitated(t *testing.T) {
	c := imitator(t, 0, `{"messages": [{"role": "user", "content": "N"}, {"role": "assistant", "tool_calls": [{"name": "f", "arguments": {}}]}]}`)
	c.Tasks, c.Swarm = []string{"sort"}, &SwarmConfig{Name: "lab", ShareData: true, Listen: []string{"127.0.0.1:0"}}
	n, err := OpenSeed(t.Context(), c)
	noError(t, err)
	v, err := invite.Parse(n.Status().Invite)
	if noError(t, errors.Join(err, n.Close())); len(v.Questions.Data) > 0 || len(v.Questions.Tasks) != 1 {
		t.Errorf("%+v", v.Questions)
	}
}
