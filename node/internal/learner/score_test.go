package learner

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"starling/engine"
	"starling/rollouts/tasks"
)

type numbers struct{}

func (numbers) Info() tasks.GeneratorInfo { return tasks.GeneratorInfo{Name: "numbers"} }

func (numbers) Generate(_ int, seed uint64) tasks.Problem {
	return tasks.Problem{Text: fmt.Sprint(seed)}
}

// faceValue takes a second to pay what a completion's answer says, and skips one that is no number.
type faceValue struct{}

func (faceValue) Reward(_ context.Context, a tasks.Attempt) (tasks.Grade, error) {
	time.Sleep(time.Second)
	reward, err := strconv.ParseFloat(a.Extracted, 64)
	switch {
	case a.Extracted == "broken":
		return tasks.Grade{}, tasks.ErrRewardBroken
	case a.Extracted == "fail":
		return tasks.Grade{}, context.DeadlineExceeded
	case err != nil:
		return tasks.Grade{}, tasks.ErrSkip
	}
	return tasks.Grade{Reward: reward, Parts: map[string]float64{"half": reward / 2}}, nil
}

// paidRig runs a test on a fake clock, with a learner whose rewards are faceValue's.
func paidRig(t *testing.T, workers int, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "sapo")
		r.ask(tasks.Config{Generators: []tasks.Generator{numbers{}}, Rewarder: faceValue{}, RewardWorkers: workers})
		r.Policy, r.RewardWorkers = steady{r.policy}, workers
		r.Exam = Exam{Questions: must(r.set.HeldOut(t.Context(), tasks.Validation, 4)), Samples: 4, MaxTokens: 8, Workers: workers}
		test(r)
	})
}

// steady ends a completion every tenth of a second, and tells of each.
type steady struct{ *fakePolicy }

func (p steady) Generate(ctx context.Context, prompts []engine.Prompt, s engine.Sampling) ([][]engine.Completion, error) {
	groups, _ := p.fakePolicy.Generate(ctx, prompts, s)
	for i, group := range groups {
		for j, c := range group {
			if time.Sleep(time.Second / 10); ctx.Err() != nil {
				return nil, ctx.Err()
			}
			if c.Ended && s.Ended != nil {
				s.Ended(i, j, c.Text)
			}
		}
	}
	return groups, nil
}

func (r *rig) evaluate(answers ...string) *Grade {
	r.t.Helper()
	r.policy.answers = answers
	grade, err := r.Evaluate(r.t.Context())
	if err != nil {
		r.t.Fatal(err)
	}
	return grade
}

func TestRewardsAreScoredSideBySideWhileGenerationGoesOn(t *testing.T) {
	// 16 completions end over 1.6 s. One worker starts after the first, and many finish a second after the last.
	for workers, want := range map[int]time.Duration{1: 14500 * time.Millisecond, 16: time.Second} {
		paidRig(t, workers, func(r *rig) {
			r.Local, r.policy.answers = 4, []string{"1", "2", "3", "null"}
			result := r.round()
			if result.RewardTime != want || result.GenerateTime != 1600*time.Millisecond {
				t.Errorf("%d workers: generated for %s, then waited %s", workers, result.GenerateTime, result.RewardTime)
			}
			got := fmt.Sprint(result.Own[3].Rewards(), result.Parts["half"][:3], result.Judged, result.Skipped)
			if got != "[1 2 3] [0.5 1 1.5] 12 4" {
				t.Error(got)
			}
		})
	}
}

func TestABrokenRewardEndsTheRoundAndTheExamAtOnce(t *testing.T) {
	paidRig(t, 1, func(r *rig) {
		r.Local, r.policy.answers = 100, []string{"broken", "broken", "broken", "broken"}
		_, err := r.Evaluate(r.t.Context())
		if !errors.Is(err, tasks.ErrRewardBroken) || errors.Is(err, ErrUnmeasured) {
			t.Errorf("the exam: %v", err)
		}
		start := time.Now()
		if _, err := r.try(r.t.Context()); !errors.Is(err, tasks.ErrRewardBroken) || time.Since(start) > 2*time.Second {
			t.Errorf("the round: %v after %s", err, time.Since(start))
		}
	})
}

func TestACutOffNeverOutranksAFinishedCompletion(t *testing.T) {
	paidRig(t, 4, func(r *rig) {
		for answers, want := range map[string]string{"-1 1 -3 9…": "[-1 1 -3 -3]", "2 3 9…": "[2 3 0]"} {
			r.policy.answers = strings.Fields(answers)
			if got := fmt.Sprint(r.round().Own[0].Rewards()); got != want {
				t.Errorf("%s: got %s, want %s", answers, got, want)
			}
		}
		// Nor on the exam, even one on which nothing finishes, before or after.
		silent, wrong := r.evaluate("9…", "9…"), r.evaluate("-2", "-1")
		if again := r.evaluate("9…", "9…"); *again.Reward != -2 || r.HeldOut.Best != wrong || !wrong.Beats(silent) {
			t.Errorf("cut-offs earn %v, and the best is %+v", *again.Reward, r.HeldOut.Best)
		}
		if got := fmt.Sprint(r.round().Own[0].Rewards()); got != "[-2 -2]" {
			t.Errorf("a group of cut-offs: %s", got)
		}
	})
}

func TestMeanRewardPicksTheBest(t *testing.T) {
	paidRig(t, 4, func(r *rig) {
		r.evaluate("0.2", "0.4")
		better := r.evaluate("0.9", "0.5", "null")
		if lucky := r.evaluate("1", "0"); r.HeldOut.Best != better || lucky.Accuracy != 0.5 {
			t.Errorf("the best is %+v", r.HeldOut.Best)
		}
		if *better.Reward != 0.7 || better.Accuracy != 0 || better.Skipped != 1.0/3 {
			t.Errorf("%+v", better)
		}
		// The first release kept only the accuracy.
		if lucky := r.HeldOut.Now; !lucky.Beats(&Grade{Accuracy: 0.1}) || better.Beats(&Grade{Accuracy: 0.1}) {
			t.Error("a grade without a reward is compared wrongly")
		}
		r.policy.answers = []string{"null", "9…"}
		if _, err := r.Evaluate(r.t.Context()); !strings.Contains(fmt.Sprint(err), "skipped all 4 answers") {
			t.Error(err)
		}
	})
}

func TestAnAnswerInsideAnOpenThoughtIsNoAnswer(t *testing.T) {
	paidRig(t, 4, func(r *rig) {
		r.Style, r.policy.thinking = tasks.Chat, &engine.ChatPrompt{Thinks: true, OpenThought: "<think>\n"}
		r.policy.answers = []string{"5", "5</think>7"}
		own := r.round().Own[0]
		if len(own.Completions) != 1 || own.Completions[0].Text != "<think>\n5</think>7" || own.Completions[0].Reward != 7 {
			t.Errorf("%+v", own.Completions)
		}
	})
}

func TestOthersAnswersAreFittedToThePromptsThought(t *testing.T) {
	off, on, open := &engine.ChatPrompt{}, &engine.ChatPrompt{Thinks: true}, &engine.ChatPrompt{Thinks: true, OpenThought: "<think>\n"}
	const thought, empty = "<think>\nhm\n</think>\n\n4", "<think>\n\n</think>\n\n4"
	for _, c := range []struct {
		prompt     *engine.ChatPrompt
		text, want string // with brackets around what is not trained on
	}{
		{nil, thought, thought}, {on, empty, empty}, {open, empty, "\n</think>\n\n4"},
		{off, "4", "4"}, {off, thought, "4"}, {off, "<think>hm", ""},
		{on, "4", "[<think>\n\n</think>\n\n]4"}, {on, thought, thought}, {on, "hm\n</think>\n\n4", thought},
		{open, "4", "[\n</think>\n\n]4"}, {open, thought, "hm\n</think>\n\n4"},
	} {
		r := newRig(t, "sapo")
		r.Style, r.policy.thinking = tasks.Chat, c.prompt
		q, _ := r.set.Draw(r.set.Sources()[0], 0)
		got := ""
		for _, span := range r.Answer(q, c.text, false).Spans {
			if text := string(span.Tokens); span.Trained {
				got += text
			} else {
				got += "[" + text + "]"
			}
		}
		if got != c.want {
			t.Errorf("%q after %+v: got %q, want %q", c.text, c.prompt, got, c.want)
		}
	}
}

func TestAKnownAnswerIsNeverTrainedInsideAnOpenThought(t *testing.T) {
	r := newRig(t, "sapo")
	r.Style, r.policy.thinking = tasks.Chat, &engine.ChatPrompt{Thinks: true, OpenThought: "<think>\n"}
	if _, err := r.Imitate(t.Context(), 1, 1e-3, tasks.Question.Target); err != nil {
		t.Fatal(err)
	}
	g := r.policy.updates[0][0]
	if target := string(g.Completions[0]); !strings.HasPrefix(target, "\n</think>\n\n") || g.Weights[0][0] <= 0 {
		t.Errorf("trained on %q with weights %v", target, g.Weights[0])
	}
}
