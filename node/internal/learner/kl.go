package learner

import (
	"context"
	"math"
	"slices"

	"starling/engine"
	"starling/node/internal/sample"
)

// A Penalty keeps a policy near its starting model. The zero value is none.
type Penalty struct {
	Beta  float64
	Score func(ctx context.Context, groups []engine.Group, temperature float64) ([][][]float32, error) // the starting model's
}

// largestLogRatio keeps one token's weight finite.
const largestLogRatio = 20

// penalty returns the weights that add Beta times the KL divergence to each own token's loss, on the scale at which
// weighted counts the taught groups' tokens, and the mean divergence of a token.
//
// The estimate is GRPO's: r − log r − 1, where r is the token's probability under the starting model over that under
// the policy. Its gradient is that of a weight of r − 1.
func (l *Learner) penalty(ctx context.Context, own, taught []sample.Encoded) (groups []engine.Group, kl float64, err error) {
	if l.KL.Beta == 0 || len(own) == 0 {
		return nil, 0, nil
	}
	for _, e := range own {
		g := engine.Group{Prompt: e.Prompt}
		for _, s := range e.Samples {
			addSample(&g, s, 0)
		}
		groups = append(groups, g)
	}
	start, err := l.KL.Score(ctx, groups, l.Temperature)
	if err != nil {
		return nil, 0, err
	}
	var now [][][]float32 // needed only where the policy is not what drew a token
	if slices.ContainsFunc(own, offPolicy) {
		if now, err = l.Policy.Score(ctx, groups, l.Temperature); err != nil {
			return nil, 0, err
		}
	}
	scale, drawn := l.KL.Beta/float64(max(trainedTokens(taught), 1)), 0
	for g, e := range own {
		for c, s := range e.Samples {
			at := 0
			for _, span := range s.Spans {
				for i := 0; span.Trained && i < len(span.LogProbs); i++ {
					logProb := span.LogProbs[i]
					if s.OffPolicy {
						logProb = now[g][c][at+i]
					}
					logRatio := min(float64(start[g][c][at+i]-logProb), largestLogRatio)
					groups[g].Weights[c][at+i] = float32(scale * math.Expm1(logRatio))
					kl, drawn = kl+math.Expm1(logRatio)-logRatio, drawn+1
				}
				at += len(span.Tokens)
			}
		}
	}
	return groups, kl / float64(max(drawn, 1)), nil
}

// penalized joins the penalty's completions to the groups of their prompts, where the engine runs a repeat only once.
func penalized(groups, penalty []engine.Group) []engine.Group {
	groups = slices.Clone(groups)
	for _, p := range penalty {
		i := slices.IndexFunc(groups, func(g engine.Group) bool { return slices.Equal(g.Prompt, p.Prompt) })
		if i < 0 {
			groups = append(groups, p)
			continue
		}
		g := &groups[i]
		g.Completions, g.Weights = slices.Concat(g.Completions, p.Completions), slices.Concat(g.Weights, p.Weights)
		g.Drawn = slices.Concat(g.Drawn, p.Drawn)
	}
	return groups
}
