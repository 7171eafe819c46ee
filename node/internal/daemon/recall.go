package daemon

import (
	"context"
	"slices"

	"starling/node/internal/health"
)

// recall brings back what the last run showed, as far as it still holds: who has
// taught the node, and the warnings that its last evaluation gave.
func (t *trainer) recall() {
	for _, teacher := range slices.Backward(t.progress.state.Teachers) { // the least are forgotten first
		t.exchange.Recall(teacher)
	}
	t.checkHarm()
	if exam := t.Learner.Exam; t.Learner.HeldOut.Tried && len(exam.Questions) == 0 {
		_, err := exam.Grade(context.Background(), t.Learner.Encoder) // there is nothing to ask, and it says why
		t.health.Check(health.NoHeldOut, err)
	}
}
