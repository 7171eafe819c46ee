package learner

import (
	"context"
	"slices"
	"testing"

	"starling/engine"
	"starling/node/internal/sample"
	"starling/rollouts/tasks"
)

// pausingPolicy finishes only its first prompt. Of the second it ends one completion and begins the other.
type pausingPolicy struct{ *fakePolicy }

func (p pausingPolicy) Generate(ctx context.Context, prompts []engine.Prompt, s engine.Sampling) ([][]engine.Completion, error) {
	groups, err := p.fakePolicy.Generate(ctx, prompts, s)
	groups[1] = []engine.Completion{groups[0][0], {Tokens: []int32{sampled}, LogProbs: []float32{-3}, Paused: true}}
	for i := 2; i < len(groups); i++ {
		groups[i] = []engine.Completion{{Paused: true}, {Paused: true}}
	}
	return groups, err
}

// countedRewards pays for "yes", and lists what it is shown.
type countedRewards struct{ texts *[]string }

func (r countedRewards) Reward(_ context.Context, a tasks.Attempt) (tasks.Grade, error) {
	*r.texts = append(*r.texts, a.Extracted)
	return tasks.Grade{Reward: map[string]float64{"yes": 1}[a.Extracted]}, nil
}

func TestAGroupThatOutlastsItsRoundIsFinishedFirstAndGradedOnce(t *testing.T) {
	r, graded := newRig(t, "sapo", "yes", "no"), []string(nil)
	r.ask(tasks.Config{Generators: []tasks.Generator{numbers{}}, Rewarder: countedRewards{&graded}})
	r.Policy = pausingPolicy{r.policy}
	r.Completions, r.CarryOver = 2, true
	r.round()
	second := r.policy.prompts[1]
	if drawn := r.policy.updates[0][0].Drawn; len(r.Drafts) != 1 || drawn[0] != nil {
		t.Fatalf("%d drafts, and a fresh group is corrected by %v", len(r.Drafts), drawn)
	}

	r.round()
	if first := r.policy.prompts[0]; first.Seed != second.Seed || !slices.Equal(first.Tokens, second.Tokens) {
		t.Errorf("the next round began with %v, not %v", first, second)
	}
	if begun := r.policy.sampling.Begun[0][1]; !slices.Equal(begun.LogProbs, []float32{-3}) {
		t.Errorf("it went on from %+v", begun)
	}
	if g := r.policy.updates[1][0]; len(g.Drawn[0]) != len(g.Completions[0]) || g.Weights[0][0] <= 0 {
		t.Errorf("it was trained on as %+v", g)
	}
	if want := []string{"yes", "no", "yes", "no", "yes"}; !slices.Equal(graded, want) {
		t.Errorf("graded %q, want %q", graded, want)
	}
}

func TestARestartWithOtherLimitsDropsTheDrafts(t *testing.T) {
	r := newRig(t, "sapo", "yes", "no")
	r.Policy, r.Completions, r.CarryOver = pausingPolicy{r.policy}, 2, true
	r.round()
	if kept := r.recallDrafts(r.Drafts); len(kept) != 1 {
		t.Errorf("%d drafts were kept, want 1", len(kept))
	}
	r.MaxTokens++
	if kept := r.recallDrafts(r.Drafts); len(kept) != 0 {
		t.Error("a completion that was cut off would go on, with the reward that it had")
	}
}

func TestLaterStepsKeepTheFirstStepsRatio(t *testing.T) {
	groups := []engine.Group{{Weights: [][]float32{{1}, {1}}, Drawn: [][]float32{{-2}, nil}}}
	first, now := [][][]float32{{{-1.5}, {-1}}}, [][][]float32{{{-1.25}, {-1}}}
	if drawn := clipped(groups, first, now)[0].Drawn; now[0][0][0]-drawn[0][0] != 0.5 || drawn[1] != nil {
		t.Errorf("got %v", drawn)
	}
}

func TestAPolicyThatHasNotMovedIsNotPenalizedForWhatDrewItsTokens(t *testing.T) {
	r := newRig(t, "sapo")
	r.KL = Penalty{0.1, r.policy.Score}
	drawn := whole([]int32{1}, []float32{-3}, 1)
	drawn.OffPolicy = true
	own := []sample.Encoded{{Prompt: []int32{9}, Samples: []sample.Sample{drawn}}}
	if penalty, kl, err := r.penalty(t.Context(), own, own); err != nil || kl != 0 || penalty[0].Weights[0][0] != 0 {
		t.Errorf("got %+v, a divergence of %g and %v", penalty, kl, err)
	}
}
