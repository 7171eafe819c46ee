package learner

import (
	"context"
	"math"
	"testing"

	"starling/engine"
	"starling/node/internal/sample"
)

func TestSchedules(t *testing.T) {
	for decay, want := range map[string][]float64{
		"":       {0.5, 1, 1, 1, 1, 1, 1},
		"linear": {0.5, 1, 1, 0.75, 0.5, 0.25, 0},
		"cosine": {0.5, 1, 1, 0.8536, 0.5, 0.1464, 0},
	} {
		for i, factor := range want {
			if got := (Schedule{WarmUp: 2, Decay: decay, Last: 6}).Factor(i + 1); math.Abs(got-factor) > 1e-4 {
				t.Errorf("%q in round %d: %g, want %g", decay, i+1, got, factor)
			}
		}
	}
}

func TestThePenaltyIsTheGradientOfGRPOsEstimate(t *testing.T) {
	const beta, start, drawn = 0.1, -2.0, -0.5
	l := Learner{KL: Penalty{beta, func(context.Context, []engine.Group, float64) ([][][]float32, error) {
		return [][][]float32{{{start, start, drawn}}}, nil
	}}}
	hint, sampled := sample.Span{Tokens: []int32{1}}, sample.Span{Tokens: []int32{2, 3}, Trained: true, LogProbs: []float32{drawn, drawn}}
	own := []sample.Encoded{{Prompt: []int32{9}, Samples: []sample.Sample{{Spans: []sample.Span{hint, sampled}, Advantage: 1}}}}
	penalty, kl, err := l.penalty(t.Context(), own, own)
	if err != nil {
		t.Fatal(err)
	}
	estimate := func(logProb float64) float64 { return math.Exp(start-logProb) - (start - logProb) - 1 }
	slope := beta / 2 * (estimate(drawn+1e-6) - estimate(drawn-1e-6)) / 2e-6 // of the loss, which is −weight · logProb
	if w := penalty[0].Weights[0]; w[0] != 0 || math.Abs(float64(w[1])+slope) > 1e-6 || w[2] != 0 || math.Abs(kl-estimate(drawn)/2) > 1e-6 {
		t.Errorf("the weights are %v for a slope of %g, and the divergence %g", w, slope, kl)
	}
	if joined := penalized(weighted(own), penalty); len(joined) != 1 || len(joined[0].Completions) != 2 {
		t.Errorf("joined: %+v", joined)
	}
}
