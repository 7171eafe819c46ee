package learner

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"starling/engine"
	"starling/rollouts/tasks"
)

// slowPay takes four seconds to pay for a completion's length, and counts its calls.
type slowPay struct{ calls *atomic.Int64 }

func (p slowPay) Reward(ctx context.Context, a tasks.Attempt) (tasks.Grade, error) {
	p.calls.Add(1)
	select {
	case <-time.After(4 * time.Second):
	case <-ctx.Done():
	}
	return tasks.Grade{Reward: float64(len(a.Completion))}, ctx.Err()
}

// slowToLearn takes five seconds for a step.
type slowToLearn struct{ *fakePolicy }

func (p slowToLearn) Update(ctx context.Context, groups []engine.Group, step engine.Step) (engine.Report, error) {
	time.Sleep(5 * time.Second)
	return p.fakePolicy.Update(ctx, groups, step)
}

func TestSlowRewardsAreScoredWhileTheNodeLearns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		r := newRig(t, "sapo")
		r.ask(tasks.Config{Generators: []tasks.Generator{numbers{}}, Rewarder: slowPay{&calls}, RewardWorkers: 64})
		r.Policy, r.RewardWorkers, r.Overlap, r.Schedule.Last = slowToLearn{r.policy}, 64, true, 6
		r.Local, r.Completions, r.policy.answers = 3, 2, []string{"1", "22"}
		var waits []time.Duration
		asked := map[string]bool{}
		for round := range 6 {
			if round == 4 { // a pause must not cost the groups that were sampled ahead
				paused, cancel := context.WithCancel(t.Context())
				cancel()
				if _, err := r.try(paused); !errors.Is(err, context.Canceled) {
					t.Fatal(err)
				}
			}
			result := r.round()
			waits = append(waits, result.RewardTime)
			for _, own := range result.Own {
				if asked[own.Question.Ref] = true; fmt.Sprint(own.Rewards()) != "[1 2]" || own.Samples[0].OffPolicy != (round >= 3) {
					t.Errorf("round %d: %v, off policy %t", round+1, own.Rewards(), own.Samples[0].OffPolicy)
				}
			}
		}
		if fmt.Sprint(waits) != "[4s 4s 4s 0s 0s 0s]" || len(asked) != 18 || calls.Load() != 36 {
			t.Errorf("waited %v, for %d rewards on %d questions", waits, calls.Load(), len(asked))
		}
	})
}

func TestARewardForWholeGroupsJudgesCutOffsToo(t *testing.T) {
	r := newRig(t, "sapo")
	r.ask(tasks.Config{Generators: []tasks.Generator{numbers{}}, RewardGroups: true, RewardCommand: "while read -r _; do echo '[-3, -1]'; done"})
	r.Exam = Exam{Questions: must(r.set.HeldOut(t.Context(), tasks.Validation, 4)), Samples: 2, MaxTokens: 8}
	if grade := r.evaluate("a", "b…"); *grade.Reward != -2 {
		t.Errorf("the exam's mean is %v", *grade.Reward)
	}
	if r.evaluate("a…", "b…").Scale.KnowsRight() {
		t.Error("rewards of -3 and -1 are taken for an accuracy")
	}
	if got := fmt.Sprint(r.round().Own[0].Rewards()); got != "[-3 -1]" {
		t.Error(got)
	}
}
