package learner

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"starling/node/internal/rule"
	"starling/node/internal/sample"
	"starling/rollouts/tasks"
)

// A Grade is the result of an exam, as means over its questions. It goes into checkpoints.
type Grade struct {
	Round     int                `json:"round"`
	Time      time.Time          `json:"time"`
	Questions int                `json:"questions,omitempty"` // that were judged
	Accuracy  float64            `json:"accuracy"`            // it means nothing unless the Scale knows what is right
	Lenient   float64            `json:"lenient"`
	Tasks     map[string]float64 `json:"tasks"`
	Scale     Scale              `json:"scale,omitzero"`

	Reward    *float64  `json:"reward,omitempty"`    // nil in the first release's checkpoints
	Deviation float64   `json:"deviation,omitempty"` // of the questions' mean rewards
	Rewards   []float64 `json:"rewards,omitempty"`   // those means, in the exam's order
	Floor     float64   `json:"floor,omitempty"`     // what an answer that was cut off counts as in Reward
	CutOff    float64   `json:"cut_off,omitempty"`   // the share of such answers
	Skipped   float64   `json:"skipped,omitempty"`   // the share of finished answers that the reward command skipped

	Length float64 `json:"length,omitempty"` // of an answer, in tokens
	Steps  bool    `json:"steps,omitempty"`  // the answers are long enough to hold reasoning, and the questions may need it
}

// A Scale is what has been seen of a user's own reward that has no --right-at.
type Scale struct {
	Zero  bool `json:"zero,omitempty"`
	One   bool `json:"one,omitempty"`
	Other bool `json:"other,omitempty"` // any other reward, or one that is a sum of parts
}

// KnowsRight reports whether rewards say which answers are right. They do if they are all 0 or 1.
// A reward that has only ever been 1 may be the foot of a longer scale.
func (s Scale) KnowsRight() bool { return !s.Other && (s.Zero || !s.One) }

// Join returns what either scale has seen.
func (s Scale) Join(other Scale) Scale {
	return Scale{s.Zero || other.Zero, s.One || other.One, s.Other || other.Other}
}

// with returns the scale once an answer to q has earned a grade.
func (s Scale) with(q tasks.Question, g tasks.Grade) Scale {
	if _, stated := q.RightAt(); stated {
		return s
	}
	return s.Join(Scale{g.Reward == 0, g.Reward == 1, g.Reward != 0 && g.Reward != 1 || len(g.Parts) > 1})
}

// RewardAt returns the mean reward if cut-off answers count as no more than floor. It is nil if g or its reward is.
func (g *Grade) RewardAt(floor float64) *float64 {
	if g == nil || g.Reward == nil {
		return nil
	}
	return new(*g.Reward + g.CutOff*(min(floor, g.Floor)-g.Floor))
}

// scores returns two grades on one scale: their mean rewards or, where one has only that, their accuracies.
func scores(a, b *Grade) (float64, float64) {
	if a.Reward == nil || b.Reward == nil {
		return a.Accuracy, b.Accuracy
	}
	return *a.RewardAt(b.Floor), *b.RewardAt(a.Floor)
}

// Beats reports whether g has a higher score than other, which may be nil.
func (g *Grade) Beats(other *Grade) bool {
	if other == nil {
		return true
	}
	ours, theirs := scores(g, other)
	return ours > theirs
}

// Margin is half of the 95% interval of the mean reward, over the choice of questions.
func (g *Grade) Margin() float64 {
	if g.Reward == nil {
		return g.marginOf(math.Sqrt(g.Accuracy * (1 - g.Accuracy)))
	}
	return g.marginOf(g.Deviation)
}

// marginOf is the margin of a mean over g's questions, of values with that deviation.
func (g *Grade) marginOf(deviation float64) float64 {
	const (
		z       = 1.96
		unknown = 144 // questions, in a checkpoint that does not say: the smallest default that there has been
	)
	n := float64(cmp.Or(g.Questions, unknown))
	// A few questions may all earn the same, and yet the next may not. So one more is counted, that earns much less or more.
	spread := max(math.Abs(*cmp.Or(g.Reward, &g.Accuracy)), -g.Floor, g.Deviation)
	if g.Scale.KnowsRight() {
		spread = max(spread, 1)
	}
	return z * math.Sqrt((deviation*deviation+spread*spread/n)/n)
}

// lead returns how far g is above another grade, in margins of that difference. Beyond ±1, luck does not explain it.
func (g *Grade) lead(other *Grade) float64 {
	ours, theirs := scores(g, other)
	if ours == theirs {
		return 0
	}
	return (ours - theirs) / math.Hypot(g.Margin(), other.Margin())
}

// pairedLead is lead, from the change on each question. That sees a smaller fall, which matters on an exam of a few dozen
// questions. It is not for comparing with the best grade: that is the luckiest of many, and would raise false alarms.
func (g *Grade) pairedLead(other *Grade) float64 {
	ours, theirs := scores(g, other)
	if ours == theirs || len(g.Rewards) == 0 || len(g.Rewards) != len(other.Rewards) {
		return g.lead(other)
	}
	changes := slices.Clone(g.Rewards)
	for i, before := range other.Rewards {
		changes[i] -= before
	}
	_, deviation := rule.Moments(changes)
	return (ours - theirs) / max(g.marginOf(deviation), other.marginOf(deviation))
}

// stepTokens is the least mean length of answers that hold steps. Below it, they are answers in a sentence.
const stepTokens = 48

// Grade runs the exam and averages its outcomes, overall and by task.
func (e Exam) Grade(ctx context.Context, model sample.Model) (*Grade, error) {
	outcomes, err := e.Run(ctx, model)
	if err != nil {
		return nil, err
	}
	g := Average(outcomes)
	byTask, skipped, finished := map[string][]float64{}, 0, 0
	for i, o := range outcomes {
		skipped, finished = skipped+o.Skipped, finished+o.Skipped+o.Samples-o.CutOff
		if task := e.Questions[i].Source.Task; o.Samples > 0 {
			byTask[task] = append(byTask[task], float64(o.Correct)/float64(o.Samples))
		}
	}
	switch {
	case len(e.Questions) == 0:
		return nil, fmt.Errorf("%w: there is no held-out question, as in a very small file or an export of solutions; "+
			"give other questions as --valid-data", ErrUnmeasured)
	case skipped > 0 && skipped == finished:
		return nil, fmt.Errorf("%w: the reward skipped all %d answers, with null, None or no verdict; "+
			"give a wrong answer a low reward, such as 0", ErrUnmeasured, skipped)
	case g.Questions == 0:
		return nil, fmt.Errorf("%w: every question is too long for the model, or refused by its chat template", ErrUnmeasured)
	}
	g.Time, g.Tasks, g.Skipped = time.Now(), rule.Means(byTask), float64(skipped)/float64(max(finished, 1))
	g.Steps = g.Length >= stepTokens && !slices.ContainsFunc(e.Questions, tasks.Question.IsChoice)
	return g, nil
}

// Average weighs every question that has a judged answer equally.
func Average(outcomes []Outcome) *Grade {
	g := &Grade{}
	var judged []Outcome
	var rewards []float64
	for _, o := range outcomes {
		if o.Samples > 0 {
			judged, rewards = append(judged, o), append(rewards, o.Reward/float64(o.Samples))
			g.Scale, g.Floor = g.Scale.Join(o.Scale), judged[0].Floor
		}
	}
	mean := func(total func(Outcome) int) (sum float64) {
		for _, o := range judged {
			sum += float64(total(o)) / float64(o.Samples)
		}
		return sum / float64(max(len(judged), 1))
	}
	reward, deviation := rule.Moments(rewards)
	g.Questions, g.Reward, g.Deviation, g.Rewards = len(judged), &reward, deviation, rewards
	g.Accuracy = mean(func(o Outcome) int { return o.Correct })
	g.Lenient = mean(func(o Outcome) int { return o.Lenient })
	g.CutOff = mean(func(o Outcome) int { return o.CutOff })
	g.Length = mean(func(o Outcome) int { return o.Tokens })
	return g
}
