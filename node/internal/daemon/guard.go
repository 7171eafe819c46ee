package daemon

import (
	"fmt"
	"strings"

	"starling/node/internal/health"
	"starling/node/internal/learner"
)

// undoHarm goes back to the best weights if the guard blames peers for this grade.
func (t *trainer) undoHarm(grade *learner.Grade) error {
	held := &t.Learner.HeldOut
	if t.guard == nil || held.Best == nil {
		return nil
	}
	suspects := t.guard.Judge(grade, held.Best, len(t.Learner.Exam.Questions))
	if !t.guard.Throttles() {
		t.health.Clear(health.PeersHarm)
	}
	if len(suspects) == 0 {
		return nil
	}
	t.Learner.ForgetPeers()
	restored, err := t.keeper.restoreBest()
	if err != nil {
		return err
	}
	remedy := "has no best checkpoint to go back to, but takes"
	if restored {
		remedy = fmt.Sprintf("has gone back to the weights of round %d, and takes", held.Best.Round)
		held.Now = new(*held.Best)
		held.Now.Round, held.Now.Time = grade.Round, grade.Time
		t.report(func(p *progress) { p.state.History.addEvaluation(evaluationOf(held.Now)) })
	}
	const named = 3
	if len(suspects) > named {
		suspects = append(suspects[:named], fmt.Sprint(len(suspects)-named, " more"))
	}
	t.health.Clear(health.PeersHarm) // so that each fall is logged
	t.health.Raise(health.PeersHarm, "the held-out score fell while training on peers' groups (accuracy %s, from %s), so the node %s "+
		"fewer from %s; if it happens again, --block them, or lower --lr", percent(grade), percent(held.Best), remedy, strings.Join(suspects, ", "))
	return nil
}
