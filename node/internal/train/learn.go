package train

import (
	"context"
	"slices"

	"starling/engine"
	"starling/node/internal/exchange"
	"starling/node/internal/rule"
)

// A lesson is a group in this policy's tokens, weighed by the rule.
type lesson struct {
	prompt  []int32
	samples []sample
	origin  *exchange.Group // nil for the node's own
}

type sample struct {
	tokens    []int32
	advantage float64
}

// idle reports whether the lesson has nothing to teach. Such lessons are dropped,
// and do not count in the loss's denominator.
func (l lesson) idle() bool {
	return !slices.ContainsFunc(l.samples, func(s sample) bool { return s.advantage != 0 })
}

// weighted returns the completions that have an advantage, each token weighted so
// that the loss is the mean over all of the lessons' tokens, zeroed ones included.
func weighted(lessons []lesson) []engine.Group {
	tokens := 0
	for _, l := range lessons {
		for _, s := range l.samples {
			tokens += len(s.tokens)
		}
	}
	groups := make([]engine.Group, len(lessons))
	for i, l := range lessons {
		g := &groups[i]
		g.Prompt = l.prompt
		for _, s := range l.samples {
			if s.advantage != 0 {
				weight := float32(s.advantage / float64(tokens))
				g.Completions = append(g.Completions, s.tokens)
				g.Weights = append(g.Weights, slices.Repeat([]float32{weight}, len(s.tokens)))
			}
		}
	}
	return groups
}

// learn takes the round's steps and reports on the first.
func (t *Trainer) learn(ctx context.Context, lessons []lesson) (report engine.Report, err error) {
	if len(lessons) == 0 {
		return report, nil
	}
	groups := weighted(lessons)
	var first [][][]float32
	if t.Steps > 1 {
		if first, err = t.Policy.Score(ctx, groups, t.Temperature); err != nil {
			return report, err
		}
	}
	step := engine.Step{Rate: t.Rate, Temperature: t.Temperature}
	if report, err = t.Policy.Update(ctx, groups, step); err != nil {
		return engine.Report{}, err
	}
	// The weights have moved, so the round must finish: half of one cannot be resumed.
	ctx = context.WithoutCancel(ctx)
	for range t.Steps - 1 {
		now, err := t.Policy.Score(ctx, groups, t.Temperature)
		if err != nil {
			return report, err
		}
		if _, err := t.Policy.Update(ctx, clipped(groups, first, now), step); err != nil {
			return report, err
		}
	}
	return report, nil
}

// clipped reweights groups for a later step, given each token's log-probability
// before the round's first step and now.
func clipped(groups []engine.Group, first, now [][][]float32) []engine.Group {
	groups = slices.Clone(groups)
	for g, group := range groups {
		groups[g].Weights = make([][]float32, len(group.Weights))
		for c, weights := range group.Weights {
			for i, weight := range weights {
				weight = float32(rule.Clip(float64(weight), first[g][c][i], now[g][c][i]))
				groups[g].Weights[c] = append(groups[g].Weights[c], weight)
			}
		}
	}
	return groups
}
