package lab

import (
	"cmp"
	"context"
	"errors"

	"starling/engine"
	"starling/node/internal/guard"
	"starling/node/internal/learner"
	"starling/node/internal/rule"
)

// maxRefills ends a control's search for informative groups by a policy that makes none.
const maxRefills = 16

func (m *Member) round(ctx context.Context) (learner.Result, error) {
	l := m.Learner
	b, err := l.Collect(ctx)
	if errors.Is(err, learner.ErrStarved) { // a node would wait, but a member must keep step
		l.Round++
		return learner.Result{Batch: &learner.Batch{Round: l.Round}}, nil
	}
	random := learner.Stream(l.Seed, "control", l.Round)
	for refills, missing := 0, m.informative; err == nil && missing > 0 && refills < maxRefills; refills++ {
		before := len(b.Own)
		err = l.Explore(ctx, b, missing, random)
		for _, own := range b.Own[before:] {
			if rule.Informative(own.Rewards()) {
				missing--
			}
		}
	}
	if err != nil {
		return learner.Result{}, err
	}
	return l.Learn(ctx, b)
}

// watch evaluates and guards a member as a node does. Where a node would stop, a member goes on, as if it were restarted.
func (m *Member) watch(ctx context.Context, r learner.Result) (trouble, err error) {
	if trouble = cmp.Or(r.RewardError, r.Unfit); r.NotFinite {
		trouble = engine.ErrNotFinite
	}
	if shrinking := m.guard.Round(r); !shrinking && r.Round%m.Config.EvalEvery != 0 {
		return trouble, nil
	}
	if err := m.evaluate(ctx); err != nil {
		return nil, err
	}
	verdict, err := m.guard.Judge()
	switch {
	case errors.Is(err, guard.ErrHarm):
		return err, nil
	case verdict.Text != "":
		trouble = errors.New(verdict.Text)
	}
	return trouble, err
}

func (m *Member) evaluate(ctx context.Context) error {
	grade, err := m.Learner.Evaluate(ctx)
	if err != nil || grade != m.Learner.HeldOut.Best {
		return err
	}
	return m.best.SaveBest()
}
