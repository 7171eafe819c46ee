package daemon

import (
	"slices"

	"starling/node/internal/group"
	"starling/rollouts"
	"starling/rollouts/tasks"
)

// A LearningRule decides how much each completion of a round counts.
type LearningRule interface {
	// Advantages returns a finite weight for each of the group's completions. The policy moves towards
	// those above zero and away from those below, and a group of zeros is left out of the round.
	// It is called on Run's goroutine.
	Advantages(ScoredGroup) []float64
}

// A ScoredGroup is a question and some completions of it, with this node's reward for each.
type ScoredGroup struct {
	Question    tasks.Question
	Completions []rollouts.Completion
	Foreign     bool // a peer sampled them
}

// ownRule fetches for an embedder's rule whatever any rule could use.
type ownRule struct{ LearningRule }

func (ownRule) Wants(s group.Summary, _ float64) bool { return s.Useful() }

func (r ownRule) Weigh(g *group.Group, _ float64) []float64 {
	return r.Advantages(ScoredGroup{g.Question, slices.Clone(g.Completions), g.Foreign})
}
