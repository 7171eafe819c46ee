// Package guard keeps training from making a model worse in silence. When the exam shows harm, the node goes back
// to its best weights. It then finds the cause by trial: its peers, if the score holds without them, or else its rate.
package guard

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"

	"starling/node/internal/learner"
)

const (
	// mostSlowdowns is how often the rate is halved with no new best, before the node gives up.
	mostSlowdowns = 3
	// briefRounds in a row with answers under half their length bring the next evaluation forward.
	briefRounds = 5
)

// ErrHarm is wrapped by the error with which a guard stops training.
var ErrHarm = errors.New("training makes the model worse")

// State goes into checkpoints. What it holds is never changed, only replaced.
type State struct {
	Throttle
	Dipped    bool     `json:"dipped,omitempty"`    // the last evaluation showed a slight harm
	Stopped   bool     `json:"stopped,omitempty"`   // the guard ended the last run, and left its harmed weights in place
	Brief     int      `json:"brief,omitempty"`     // rounds in a row whose answers had shrunk
	Slowdowns int      `json:"slowdowns,omitempty"` // since the last new best
	OnTrial   []string `json:"on_trial,omitempty"`  // suspects; until the next evaluation, the node takes no peer's groups
}

// BestWeights are where the weights of the best evaluation are kept.
type BestWeights interface {
	// RestoreBest gives them to the policy, with a new optimizer. It reports false if there are none.
	RestoreBest() (bool, error)
}

// A Guard watches one learner, and stands between it and its exchange. It is not safe for concurrent use.
type Guard struct {
	learner.Exchange
	State
	Learner *learner.Learner
	Best    BestWeights

	lessons // since the score last held, or the rate was last halved
}

// lessons say what a node has trained on, and so whom a fall may be due to.
type lessons struct {
	own, foreign int                 // groups
	taught       map[string][]string // the tasks of each author's
}

// Round takes note of a round, and reports whether an evaluation is needed before the next is due.
func (g *Guard) Round(r learner.Result) (evaluate bool) {
	tokens, answers := 0, 0
	for _, own := range r.Own {
		for _, s := range own.Samples {
			tokens, answers = tokens+s.Len(), answers+1
		}
	}
	last := g.Learner.HeldOut.Now
	if g.Brief++; last == nil || !last.Steps || float64(tokens) >= last.Length/2*float64(answers) {
		g.Brief = 0
	}
	return g.Brief == briefRounds
}

// A Verdict is what a guard did about an evaluation.
type Verdict struct {
	WentBack bool
	Text     string // why, for the user; empty if it did nothing
	Blames   bool   // the text names peers
}

// Judge acts on the learner's latest evaluation. With an error that matches [ErrHarm], the weights are as they were.
func (g *Guard) Judge() (v Verdict, err error) {
	l := g.Learner
	held, harm := &l.HeldOut, l.HeldOut.Harm()
	if harm.Text != "" && !harm.Steep && !g.Dipped && !g.Stopped {
		g.Dipped = true
		return v, nil
	}
	tried, suspects := g.OnTrial, g.suspects()
	g.OnTrial, g.Dipped, g.Stopped = nil, false, false
	if harm.Text == "" {
		return g.hold(tried), nil
	}

	remedy := "trains alone until its next evaluation, to see whether its peers were the cause"
	alone := tried != nil || suspects == nil || l.Local == 0 // a node that only listens cannot try without them
	if alone && g.Slowdowns == mostSlowdowns {
		g.Slowdowns, g.Stopped = 0, true // so that a restart goes back, and tries on
		return v, fmt.Errorf("%w: %s, even at a rate of %.2g. The best weights, of round %d, are kept; read the answers "+
			"with `starling eval --newest --answers FILE`, and check the reward or lower --lr", ErrHarm, harm.Text, l.SlowedRate(), cmp.Or(held.Best, held.Before).Round)
	}
	if restored, err := g.Best.RestoreBest(); err != nil || !restored || held.Best == nil {
		return v, cmp.Or(err, fmt.Errorf("%w: %s, and there are no better weights to go back to: start a new home, with a lower --lr", ErrHarm, harm.Text))
	}
	if l.GoBack(); alone {
		g.Slowdowns++
		l.SlowDown()
		remedy = fmt.Sprintf("changed its rate to %.2g; if this recurs, lower --lr", l.SlowedRate())
		g.lessons = lessons{}
	} else {
		g.OnTrial = suspects
	}
	return Verdict{WentBack: true, Text: fmt.Sprintf("%s, so the node has gone back to the weights of round %d, and %s", harm.Text, held.Best.Round, remedy)}, nil
}

// hold ends a stretch of training that did no harm. If it was a trial without peers, that is the evidence against them.
func (g *Guard) hold(tried []string) (v Verdict) {
	if held := g.Learner.HeldOut; held.Best == held.Now {
		g.Slowdowns = 0
	}
	if tried == nil {
		g.relax()
	} else {
		g.throttle(tried)
		const named = 3
		if len(tried) > named {
			tried = append(tried[:named:named], fmt.Sprint(len(tried)-named, " more"))
		}
		v.Blames, v.Text = true, "the held-out score fell while training on peers' groups and held without them, so the node takes fewer from "+
			strings.Join(tried, ", ")+"; if this recurs, --block them"
	}
	g.lessons = lessons{}
	return v
}

// InMemory keeps the best weights of a learner that has no home.
type InMemory struct {
	Learner *learner.Learner
	Tensors []byte
}

// SaveBest keeps the learner's weights.
func (m *InMemory) SaveBest() error {
	tensors := bytes.NewBuffer(m.Tensors[:0])
	err := m.Learner.Policy.Save(tensors, false)
	m.Tensors = tensors.Bytes()
	return err
}

// RestoreBest implements BestWeights.
func (m *InMemory) RestoreBest() (bool, error) {
	if m.Tensors == nil {
		return false, nil
	}
	return true, m.Learner.Policy.Restore(bytes.NewReader(m.Tensors))
}
