package rule

import (
	"maps"
	"slices"

	"starling/node/internal/group"
)

// replay is solved with a memory. The learner keeps each solution that it finds or is sent,
// and imitates it again in later rounds, so that a solution that was dear to find is used well.
type replay struct{ solved }

// Replays reports whether a learner under the rule keeps solutions.
func Replays(r Rule) bool {
	_, is := r.(replay)
	return is
}

// Rare reports whether a group's solutions took eight tries each, or were a single one.
func Rare(right, size int) bool { return right <= max(size/8, 1) }

// Common reports whether a node finds solutions like these too readily to gain by keeping
// them, given its usual reward. A beginner keeps all, and a master only the rare ones.
func Common(right, size int, usual float64) bool {
	return !Rare(right, size) && usual*float64(right) > 0.1*float64(size)
}

// Scales hold the lowest and highest reward seen on each source that a user's own program
// judges, since nothing else says what counts as solved there. They go into checkpoints.
type Scales map[string][2]float64

// With returns the scales after these groups. It does not change s.
func (s Scales) With(groups ...*group.Group) Scales {
	s = maps.Clone(s)
	for _, g := range groups {
		if g.Question.RunsCommand() {
			if s == nil {
				s = Scales{}
			}
			low, high := s.span(g)
			s[g.Question.Source.String()] = [2]float64{low, high}
		}
	}
	return s
}

func (s Scales) span(g *group.Group) (low, high float64) {
	rewards := g.Rewards()
	if seen, ok := s[g.Question.Source.String()]; ok {
		rewards = append(rewards, seen[:]...)
	}
	return slices.Min(rewards), slices.Max(rewards)
}

// Solutions returns the indices of the completions that solve a group's question. Under a
// user's own reward, those have the highest reward seen on the source. While no lower one
// has been seen, it must also be 1 or more: else it may be a consolation for a wrong answer.
func (s Scales) Solutions(g *group.Group) (solutions []int) {
	low, high := 0.0, 1.0
	if g.Question.RunsCommand() {
		low, high = s.span(g)
	}
	for i, c := range g.Completions {
		if c.Ended && nearlyEqual(c.Reward, high) && (high >= 1 || !nearlyEqual(low, high)) {
			solutions = append(solutions, i)
		}
	}
	return solutions
}

// Outdone reports whether a reward on the source has since been beaten.
func (s Scales) Outdone(source string, reward float64) bool {
	seen, ok := s[source]
	return ok && reward < seen[1] && !nearlyEqual(reward, seen[1])
}
