package setup

import (
	"slices"

	"starling/node/internal/group"
	"starling/node/internal/settings"
)

// weighing shows groups to an embedder's rule.
func weighing(r settings.LearningRule) func(*group.Group) []float64 {
	return func(g *group.Group) []float64 {
		return r.Advantages(settings.ScoredGroup{Question: g.Question, Completions: slices.Clone(g.Completions), Foreign: g.Foreign})
	}
}
