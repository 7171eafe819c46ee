package learner

import (
	"math"
	"slices"

	"starling/engine"
	"starling/node/internal/sample"
)

// flatten joins a sample's spans, and gives each trained token the weight.
func flatten(s sample.Sample, weight float32) (tokens []int32, weights []float32) {
	for _, span := range s.Spans {
		each := []float32{0}
		if span.Trained {
			each[0] = weight
		}
		tokens, weights = append(tokens, span.Tokens...), append(weights, slices.Repeat(each, len(span.Tokens))...)
	}
	return tokens, weights
}

// addSample puts a sample in a group, as [engine.Policy.Update] takes it.
func addSample(g *engine.Group, s sample.Sample, weight float32) {
	tokens, weights := flatten(s, weight)
	var drawn []float32
	for _, span := range s.Spans {
		if s.OffPolicy && span.LogProbs == nil {
			drawn = append(drawn, slices.Repeat([]float32{float32(math.NaN())}, len(span.Tokens))...)
		} else if s.OffPolicy {
			drawn = append(drawn, span.LogProbs...)
		}
	}
	g.Completions, g.Weights, g.Drawn = append(g.Completions, tokens), append(g.Weights, weights), append(g.Drawn, drawn)
}

// idle reports whether a group has nothing to teach. Such groups are dropped,
// and do not count in the loss's denominator.
func idle(e sample.Encoded) bool {
	return !slices.ContainsFunc(e.Samples, func(s sample.Sample) bool { return s.Advantage != 0 })
}

func offPolicy(e sample.Encoded) bool {
	return slices.ContainsFunc(e.Samples, func(s sample.Sample) bool { return s.OffPolicy })
}

// weighted returns the samples that have an advantage, each token weighted so that
// the loss is the mean over all of the groups' trained tokens, zeroed ones included.
func weighted(encoded []sample.Encoded) []engine.Group {
	total, groups := trainedTokens(encoded), make([]engine.Group, len(encoded))
	for i, e := range encoded {
		g := &groups[i]
		g.Prompt = e.Prompt
		for _, s := range e.Samples {
			if s.Advantage != 0 {
				addSample(g, s, float32(s.Advantage/float64(total)))
			}
		}
	}
	return groups
}

func trainedTokens(encoded []sample.Encoded) (total int) {
	for _, e := range encoded {
		for _, s := range e.Samples {
			total += s.Len()
		}
	}
	return total
}
