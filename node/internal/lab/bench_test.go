package lab

import (
	"log/slog"
	"testing"

	"starling/engine"
	"starling/node/internal/settings"
)

var quiet = slog.New(slog.DiscardHandler)

func timeOnce(t *testing.T, w engine.Workload, lengths *RaggedRound) timing {
	policy := must(engine.Load(t.Context(), engine.Options{Model: engine.Starter, Device: "cpu", Workload: w}))
	defer func() { _ = policy.Close() }()
	return must(Bench{Workload: w, Rounds: 1}.time(t.Context(), newScripted(policy, w.PromptTokens, lengths), quiet))[0]
}

func TestRaggedBenchTrainsOnAThirdOfItsGroups(t *testing.T) {
	w := engine.Workload{Prompts: 8, Completions: 8, PromptTokens: 8, CompletionTokens: 512}
	lengths, informative := ragged(w), 0
	for _, i := range []int{0, 3, 6} {
		for _, length := range lengths.Lengths[i] {
			informative += length
		}
	}
	if r := timeOnce(t, w, lengths); r.tokens/64 != 200 || r.steps != 512 || r.largest != 64 || r.Step.Tokens != informative {
		t.Errorf("decoded %+v and trained on %d tokens, want %d", r.decoding, r.Step.Tokens, informative)
	}
}

func TestCarryingOverKeepsTheDecodeBatchFull(t *testing.T) {
	b := Bench{
		Model: settings.Model{Name: engine.Starter, Device: "cpu"}, Ragged: true, CarryOver: true, Rounds: 4,
		Workload: engine.Workload{Prompts: 8, Completions: 8, PromptTokens: 8, CompletionTokens: 64},
	}
	if result := must(b.Run(t.Context(), quiet)); result.LargestBatch != 64 || result.MeanBatch < 0.85*64 {
		t.Errorf("%+v", result)
	}
}

func TestBenchSparesNothing(t *testing.T) {
	r := timeOnce(t, engine.Workload{Prompts: 3, Completions: 5, PromptTokens: 20, CompletionTokens: 30}, nil)
	if r.tokens != 3*5*30 || r.Step.Tokens != 3*5*30 || r.Tokens != 2*3*5*50 {
		t.Errorf("decoded %d tokens and trained on %d, of %d in two rounds", r.tokens, r.Step.Tokens, r.Tokens)
	}
}
