package setup

import (
	"slices"

	"starling/node/internal/group"
	"starling/node/internal/settings"
)

// ownRule fetches for an embedder's rule whatever any rule could use.
type ownRule struct{ settings.LearningRule }

func (ownRule) Wants(s group.Summary, _ float64) bool { return s.Useful() }

func (r ownRule) Weigh(g *group.Group, _ float64) []float64 {
	return r.Advantages(settings.ScoredGroup{Question: g.Question, Completions: slices.Clone(g.Completions), Foreign: g.Foreign})
}
