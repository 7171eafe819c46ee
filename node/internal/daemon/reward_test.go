package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"starling/node/internal/export"
	"starling/node/internal/health"
	"starling/node/internal/home"
	"starling/node/internal/model"
	"starling/node/internal/report"
	"starling/node/internal/stored"
	"starling/rollouts/tasks"
)

// maxima is a task in Go, in the words that the starter knows.
type maxima struct{}

func (maxima) Info() tasks.GeneratorInfo { return tasks.GeneratorInfo{Name: "maxima", MaxTokens: 8} }

func (maxima) Generate(_ int, seed uint64) tasks.Problem {
	digits := fmt.Sprintf("%04d", seed*7919%10000)
	return tasks.Problem{Text: "max " + digits, Answer: string(slices.Max([]byte(digits)))}
}

// pays gives these rewards for a wrong answer and a right one. A nil skips.
type pays struct{ wrong, right *float64 }

func (p pays) Reward(_ context.Context, a tasks.Attempt) (tasks.Grade, error) {
	reward := p.wrong
	if a.Extracted == a.Answer {
		reward = p.right
	}
	if reward == nil {
		return tasks.Grade{}, tasks.ErrSkip
	}
	return tasks.Grade{Reward: *reward, Parts: map[string]float64{"double": 2 * *reward}}, nil
}

func paidStarter(dir string, rounds int, p pays) Config {
	c := loneStarter(dir, rounds)
	c.Questions = tasks.Config{Generators: []tasks.Generator{maxima{}}, Rewarder: p}
	return c
}

func TestRewardsBelowOneTrainAndPickTheBest(t *testing.T) {
	c := paidStarter(t.TempDir(), 60, pays{new(-0.5), new(0.9)})
	c.EvalQuestions = 200
	s := runNode(t, c)
	if s.Status.HeldOutNow != nil || *s.Status.HeldOutReward < *s.Status.HeldOutRewardBefore+0.05 {
		t.Errorf("accuracy %v, reward from %v to %v", s.Status.HeldOutNow, *s.Status.HeldOutRewardBefore, *s.Status.HeldOutReward)
	}
	// An answer that was cut off has no parts, and earns 0 or the -0.5 of a wrong one.
	finished := s.Last.RewardParts["double"] / 2 * (1 - s.Last.ClippedRatio)
	if last := s.Last; last.Reward > finished+1e-9 || last.Reward < finished-last.ClippedRatio/2-1e-9 || *last.HeldOutReward != *s.Status.HeldOutReward {
		t.Errorf("%+v", last)
	}
	var best stored.State
	checkpoint, err := home.At(c.Home).OpenCheckpoint(home.At(c.Home).Shelf().Best(), &best)
	noError(t, err)
	if checkpoint.Close(); best.Round != 60 {
		t.Errorf("the best is of round %d", best.Round)
	}
}

func TestSkippingWrongAnswersIsWarnedOf(t *testing.T) {
	s := runNode(t, paidStarter("", 1, pays{nil, new(1.0)})).Status
	if !strings.Contains(warningText(s, health.RewardSkipping), "with null") {
		t.Errorf("%+v", s.Warnings)
	}
}

func TestABrokenRewardCommandEndsTheRun(t *testing.T) {
	data := filepath.Join(t.TempDir(), "rows.csv")
	noError(t, os.WriteFile(data, []byte("question,answer\nmax 1234,4\nmax 1235,5\n"), 0o600))
	c := loneStarter(t.TempDir(), 25)
	c.Questions = tasks.Config{Data: []string{data}, RewardCommand: "./nosuch"}
	if _, err := Open(t.Context(), c); !errors.Is(err, tasks.ErrRewardBroken) {
		t.Errorf("the check before training gives %v", err)
	}

	// With no answers there is nothing to check it on.
	noError(t, os.WriteFile(data, []byte("question\nmax 1234\nmax 1235\n"), 0o600))
	n := openNode(t, c)
	if err := n.Run(t.Context()); !errors.Is(err, tasks.ErrRewardBroken) || n.Status().Round != 0 {
		t.Errorf("after %d rounds: %v", n.Status().Round, err)
	}
}

// thinker exports the starter as a chat model whose template always opens a thought.
func thinker(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "thinker")
	m, err := model.Open(t.Context(), model.Source{Model: loneStarter("", 0).Model})
	noError(t, err)
	noError(t, errors.Join(m.Policy().Export("hf", dir), m.Close()))
	template := `{% for m in messages %}{{ m.content }}{% endfor %}{{ '<think>\n' }}`
	noError(t, os.WriteFile(filepath.Join(dir, "chat_template.jinja"), []byte(template), 0o600))
	return dir
}

func TestAThinkingModelGetsRoomOrAWarningBeforeTraining(t *testing.T) {
	c := paidStarter("", 1, pays{new(0.0), new(1.0)})
	c.Model.Name, c.EvalQuestions = thinker(t), 4
	for thinking, want := range map[string]int{"": 2048, "off": 8} {
		c.Questions.Thinking = thinking
		if got := openNode(t, c).trainer.Learner.MaxTokens; got != want {
			t.Errorf("with --thinking %q the limit is %d, want %d", thinking, got, want)
		}
	}
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	noError(t, err)
	var logged []byte
	c.Questions.Thinking, c.Training.MaxTokens, c.Log = "", 1, slog.New(slog.NewTextHandler(log, nil))
	c.OnRound = func(report.Round) { logged, err = os.ReadFile(log.Name()) }
	runNode(t, c)
	noError(t, errors.Join(err, log.Close()))
	warning, _, _ := strings.Cut(string(logged), "held-out accuracy")
	if !strings.Contains(warning, "cut off at the limit of 1 tokens") || !strings.Contains(warning, "--thinking off") {
		t.Errorf("%s", logged)
	}
}

func TestAccuracyIsGivenOnlyWhereRightIsKnown(t *testing.T) {
	truth := *runNode(t, paidStarter("", 1, pays{new(0.0), new(1.0)})).Status.HeldOutBefore
	c := paidStarter(t.TempDir(), 1, pays{new(1.0), new(10.0)})
	if s := runNode(t, c); s.Status.HeldOutBefore != nil || s.Evaluations[0].Accuracy != nil || s.Last.HeldOut != nil || *s.Status.HeldOutReward < 1 {
		t.Errorf("rewards from 1 to 10 give %+v", s.Evaluations)
	}
	c.RightAt, c.Rounds = new(10.0), 2
	if got := *runNode(t, c).Status.HeldOutBefore; got != truth || truth == 0 || truth == 1 {
		t.Errorf("with --right-at the accuracy is %v, and should be %v", got, truth)
	}
	if s := runNode(t, paidStarter("", 1, pays{new(1.0), new(1.0)})).Status; s.HeldOutBefore != nil {
		t.Errorf("a reward that is always 1 gives an accuracy of %v", *s.HeldOutBefore)
	}
}

// failing is a reward that answers for a while, and then fails for good.
type failing struct{ left *atomic.Int64 }

func (f failing) Reward(context.Context, tasks.Attempt) (tasks.Grade, error) {
	if f.left.Add(-1) < 0 {
		return tasks.Grade{}, errors.New("connection refused")
	}
	return tasks.Grade{}, nil
}

func TestRoundsInWhichNothingCanBeScoredDoNotCountAndEndTheRun(t *testing.T) {
	c, reward := paidStarter("", 30, pays{}), failing{new(atomic.Int64)}
	c.Rewarder, c.EvalQuestions = reward, 6
	reward.left.Store(6 + 2*64)
	n := openNode(t, c)
	n.trainer.onRound = func(report.Round) { n.trainer.failing = time.Now().Add(-patience) }
	errorWith(t, n.Run(t.Context()), "connection refused")
	if s := n.Summary(); s.Rounds < 2 || s.Rounds > 3 || s.RewardBefore == nil || s.RewardAfter != nil {
		t.Errorf("the summary is %+v", s)
	}
}

func TestTheCardGivesUnmeasuredWeightsNoOtherWeightsScore(t *testing.T) {
	c, reward := paidStarter(t.TempDir(), 2, pays{}), failing{new(atomic.Int64)}
	c.Rewarder, c.EvalQuestions = reward, 6
	reward.left.Store(1000)
	c.OnRound = func(report.Round) { reward.left.Store(20) } // enough for a part of the last round, and none for its exam
	runNode(t, c)
	out := filepath.Join(t.TempDir(), "model")
	_, err := export.Write(openTestModel(t, model.Source{Home: c.Home}), export.Options{Format: "hf", Path: out})
	noError(t, err)
	if card, err := os.ReadFile(filepath.Join(out, "README.md")); err != nil || strings.Contains(string(card), "last evaluation") {
		t.Errorf("%v\n%s", err, card)
	}
}
