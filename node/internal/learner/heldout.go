package learner

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"starling/node/internal/sample"
)

// HeldOut holds a learner's grades on one exam. Each is nil until it is measured.
type HeldOut struct {
	Exam       string `json:"exam"`       // its ID
	Before     *Grade `json:"before"`     // the starting model's
	Supervised *Grade `json:"supervised"` // after the supervised steps
	Now        *Grade `json:"now"`
	Best       *Grade `json:"best"`

	Scale Scale `json:"scale,omitzero"` // over all evaluations and rounds

	// The last evaluation that was tried.
	Tried    bool     `json:"sat"`
	Round    int      `json:"round"`
	Imitated int      `json:"imitated"`
	Seconds  float64  `json:"seconds"`
	Scored   []Scored `json:"scored,omitempty"` // some of its answers, under the user's own reward

	Imitating bool `json:"imitating,omitempty"` // supervised steps came after it
	Stale     bool `json:"stale,omitempty"`     // it was of the starting model, which a checkpoint has replaced
}

// Owed reports whether an evaluation must come before the next round.
func (h HeldOut) Owed() bool { return !h.Tried || h.Imitating || h.Stale }

// Floor is the lowest reward that the exam has ever given, or 0 if that is lower.
// An answer that was cut off counts as this, so that it never beats a finished one.
func (h HeldOut) Floor() float64 {
	return cmp.Or(h.Now, h.Best, &Grade{}).Floor
}

// Accuracy returns a grade's, or nil if there is no grade or nothing says which answers are right.
func (h HeldOut) Accuracy(g *Grade) *float64 {
	// Earlier releases kept no Scale. There, a mean reward that is not the accuracy shows other rewards than 0 and 1.
	if g == nil || !h.Scale.KnowsRight() || g.Questions == 0 && math.Abs(*cmp.Or(g.Reward, &g.Accuracy)-g.Accuracy) > 1e-9 {
		return nil
	}
	return new(g.Accuracy)
}

// GoBack takes note that the policy has the best weights again, and forgets the solutions that led away from them.
func (l *Learner) GoBack() {
	h := &l.HeldOut
	restored := *h.Best
	restored.Round, restored.Time = h.Now.Round, h.Now.Time
	h.Now, l.Memory, l.Drafts = &restored, nil, nil
}

// Evaluated reports whether the weights are those of the last evaluation.
func (l *Learner) Evaluated() bool { return !l.HeldOut.Owed() && l.HeldOut.Round == l.Round }

// Evaluate grades the weights on the exam, and records that. An error that matches
// [ErrUnmeasured] is recorded too, and training may go on.
func (l *Learner) Evaluate(ctx context.Context) (*Grade, error) {
	start := time.Now()
	l.Questions.Set.SetProgress(l.Round, l.Schedule.Last)
	var scored []Scored
	exam := l.Exam
	exam.OnAnswer = func(question int, c sample.Completion) { scored = exam.keepScored(scored, question, c) }
	grade, err := exam.Grade(ctx, l.Encoder)
	if err != nil && !errors.Is(err, ErrUnmeasured) {
		return nil, err
	}
	h := &l.HeldOut
	if grade != nil {
		grade.Reward, grade.Floor = grade.RewardAt(h.Floor()), min(grade.Floor, h.Floor())
		grade.Round, h.Scale = l.Round, h.Scale.Join(grade.Scale)
		h.Scored = scored
		if !h.Tried {
			h.Before = grade
		}
		if h.Imitating {
			h.Supervised = grade
		}
		if grade.Beats(h.Best) && !h.lostSteps(grade) {
			h.Best = grade
		}
	}
	h.Now = grade // an earlier one must not pass for these weights'
	h.Exam, h.Tried, h.Imitating, h.Stale = l.Exam.ID, true, false, false
	h.Round, h.Imitated, h.Seconds = l.Round, l.Imitated, time.Since(start).Seconds()
	return grade, err
}
