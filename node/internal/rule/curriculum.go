package rule

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"starling/node/internal/group"
	"starling/rollouts/tasks"
	"starling/rollouts/tasks/kind"
)

// The curriculum picks the source of a node's next question, by a bandit on absolute advantage:
// a source is worth sampling for as long as the policy's answers to one question earn unlike rewards.

const (
	// recent is roughly how many of a source's latest groups its Standing reflects.
	recent = 20
	// floor is the weight of a source that teaches nothing, where the most is about 1.
	// It lets a node notice that a task has come within reach, or is being forgotten.
	floor = 0.03
	// A source has little left to teach once its advantage is below settled, and
	// is mastered, not just out of reach, if its mean reward is at least mastery.
	settled = 0.1
	mastery = 0.85
)

// A Record is what a node's own groups have shown of each source, by its name.
// It goes into checkpoints, so fields may be added but not renamed.
type Record map[string]Standing

// A Standing holds moving averages over one source's groups.
type Standing struct {
	Groups    int     `json:"groups"`
	Reward    float64 `json:"reward"`
	Advantage float64 `json:"advantage"`        // absolute
	Length    float64 `json:"length,omitempty"` // of its completions in bytes; in a search, only of the right ones
	Searched  bool    `json:"searched,omitempty"`
	// Written is the length in bytes of all its completions, right or wrong, and AtFirst is what that was over its first groups.
	Written float64 `json:"written,omitempty"`
	AtFirst float64 `json:"at_first,omitempty"`
}

// shrunk reports whether answers have become shorter than they were at first, by more than chance would make them.
func (s Standing) shrunk() bool { return s.Written < 0.8*s.AtFirst }

// weight is a source's share of the draws. A search task keeps a full share however seldom
// it is solved, since replay makes many steps of each solution, and its first ones are the dearest.
func (s Standing) weight() float64 {
	if s.Searched {
		return 1
	}
	return s.Advantage + floor
}

// Of returns a source's standing. An untried one promises the most, so that it is soon tried.
func (r Record) Of(source tasks.Source) Standing {
	if s, tried := r[source.String()]; tried {
		return s
	}
	return Standing{Advantage: 1}
}

// With returns a copy of the record that has taken note of the node's own groups.
func (r Record) With(groups []*group.Group) Record {
	record := Record{}
	maps.Copy(record, r)
	for _, g := range groups {
		record.Add(g.Question.Source, g.Rewards())
		record.describe(g)
	}
	return record
}

// Add takes note of one group's rewards.
func (r Record) Add(source tasks.Source, rewards []float64) {
	reward, _ := Moments(rewards)
	var advantage float64
	for _, a := range Advantages(rewards) {
		advantage += math.Abs(a) / float64(len(rewards))
	}
	s := r.Of(source)
	s.Groups++
	s.Reward += (reward - s.Reward) / float64(min(s.Groups, recent))
	s.Advantage += (advantage - s.Advantage) / float64(min(s.Groups+1, recent)) // the promise counts as a group
	r[source.String()] = s
}

// describe notes what kind of source a group is on, and how long the policy's answers to it are.
func (r Record) describe(g *group.Group) {
	s := r.Of(g.Question.Source)
	s.Searched = g.Question.Kind() == kind.Search
	var written float64
	for _, c := range g.Completions {
		written += float64(len(c.Text)) / float64(len(g.Completions))
		if length := float64(len(c.Text)); c.Reward > 0 || c.Ended && g.Question.Kind() == kind.Known {
			s.Length = cmp.Or(s.Length, length)
			s.Length += (length - s.Length) / recent
		}
	}
	s.Written = cmp.Or(s.Written, written)
	s.Written += (written - s.Written) / float64(min(s.Groups, recent))
	if s.AtFirst == 0 && s.Groups >= recent {
		s.AtFirst = s.Written
	}
	r[g.Question.Source.String()] = s
}

// Pick draws one of the open sources, in proportion to its weight. Each ladder
// is the levels of one task, easiest first.
func (r Record) Pick(ladders [][]tasks.Source, random *rand.Rand) (picked tasks.Source) {
	var total float64
	for _, source := range r.open(ladders) {
		weight := r.Of(source).weight()
		if total += weight; random.Float64()*total < weight {
			picked = source
		}
	}
	return picked
}

// open returns each ladder's first level, and climbs the ladders that are mastered
// only while nothing below is left to learn: held-out questions stay at the first
// level, and harder ones take rounds from them.
func (r Record) open(ladders [][]tasks.Source) (open []tasks.Source) {
	lively := func(source tasks.Source) bool { return r.Of(source).Advantage >= settled }
	for len(ladders) > 0 && !slices.ContainsFunc(open, lively) {
		var above [][]tasks.Source
		for _, ladder := range ladders {
			if open = append(open, ladder[0]); len(ladder) > 1 && r.Of(ladder[0]).Reward >= mastery {
				above = append(above, ladder[1:])
			}
		}
		ladders = above
	}
	return open
}
