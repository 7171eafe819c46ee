package daemon

import (
	"context"
	"slices"

	"starling/node/internal/health"
	"starling/node/internal/learner"
)

// recall brings back what the last run showed, as far as it still holds: who has
// taught the node, and the warnings that its last evaluation gave.
func (t *trainer) recall() {
	for _, teacher := range slices.Backward(t.progress.state.Teachers) { // the least are forgotten first
		t.exchange.Recall(teacher)
	}
	switch held, exam := t.Learner.HeldOut, t.Learner.Exam; {
	case held.Now != nil && held.Best != nil && !held.Best.Time.After(held.Now.Time): // a crash may leave the best ahead, which is no fall
		t.checkCollapse()
	case held.Tried && len(exam.Questions) == 0:
		_, err := exam.Grade(context.Background(), t.Learner.Encoder) // there is nothing to ask, and it says why
		t.health.Check(health.NoHeldOut, err)
	}
}

// checkCollapse judges the last evaluation against the best.
func (t *trainer) checkCollapse() {
	held := t.Learner.HeldOut
	score := func(g *learner.Grade) health.Score {
		s := health.Score{Accuracy: g.Accuracy, Reward: g.Accuracy, Deviation: g.Deviation}
		if reward := g.RewardAt(held.Floor()); reward != nil {
			s.Reward = *reward - held.Floor()
		}
		return s
	}
	t.health.Evaluation(score(held.Now), score(held.Best), len(t.Learner.Exam.Questions))
}
