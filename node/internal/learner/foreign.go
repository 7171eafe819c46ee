package learner

import (
	"context"
	"slices"

	"starling/node/internal/group"
	"starling/node/internal/sample"
)

// takeForeign takes groups from the pool, without waiting, and adds to the batch those
// that have something to teach this policy.
func (l *Learner) takeForeign(ctx context.Context, b *Batch) error {
	if l.exchange == nil || l.External == 0 {
		return nil
	}
	random := Stream(l.Seed, "pool", b.Round)
	if err := b.plan.Admit(l.exchange.Take(l.External, random), random); err != nil {
		return err
	}
	contrasts := slices.DeleteFunc(b.pupil.encode(b.plan.Foreign), idle)
	if !l.Unfiltered && len(contrasts) > 0 {
		if err := l.dropUnlikely(ctx, contrasts); err != nil {
			return err
		}
	}
	b.Foreign = append(b.Foreign, slices.DeleteFunc(contrasts, idle)...)
	return nil
}

func (l *Learner) count(cause group.Cause) {
	if l.exchange != nil {
		l.exchange.Count(cause)
	}
}

// dropUnlikely removes the samples that this policy finds wildly unlikely.
func (l *Learner) dropUnlikely(ctx context.Context, foreign []sample.Encoded) error {
	logProbs, err := l.Policy.Score(ctx, weighted(foreign), 1)
	if err != nil {
		return err
	}
	for i, encoded := range foreign {
		var kept []sample.Sample
		scored := logProbs[i] // one for each sample that has an advantage
		for _, s := range encoded.Samples {
			if s.Advantage != 0 {
				own := scored[0]
				scored = scored[1:]
				if unlikely(written(s, own)) {
					l.count(group.CompletionUnlikely)
					continue
				}
			}
			kept = append(kept, s)
		}
		foreign[i].Samples = kept
	}
	return nil
}
