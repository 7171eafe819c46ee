// Package rule decides how much each completion of a round counts. It is pure:
// rewards and a seeded random source go in, advantages come out.
package rule

import (
	"maps"
	"math/rand/v2"
	"slices"

	"starling/node/internal/group"
)

// Default names the rule of a node that chooses none.
const Default = "replay"

var rules = map[string]Rule{
	"sapo":     sapo{},
	"positive": positive{},
	"solved":   solved{},
	"replay":   replay{},
}

// Named returns the rule of that name.
func Named(name string) (Rule, bool) {
	r, ok := rules[name]
	return r, ok
}

// Names lists the rules in alphabetical order.
func Names() []string { return slices.Sorted(maps.Keys(rules)) }

// A Rule says how foreign groups count beside a node's own. Usual is the node's own
// mean reward on such questions, or 0 if it has tried none.
type Rule interface {
	// Wants reports whether an announced group is worth fetching.
	Wants(s group.Summary, usual float64) bool
	// Weigh returns the advantage of each of the group's completions.
	Weigh(g *group.Group, usual float64) []float64
}

// sapo is the paper's rule: a foreign group counts as one's own.
type sapo struct{}

func (sapo) Wants(s group.Summary, _ float64) bool     { return s.Varied }
func (sapo) Weigh(g *group.Group, _ float64) []float64 { return Advantages(g.Rewards()) }

// positive learns from peers' successes alone. A peer's mistake is often text
// that this policy would never write, and pushing it lower only adds noise.
type positive struct{ sapo }

func (positive) Weigh(g *group.Group, _ float64) []float64 {
	advantages := Advantages(g.Rewards())
	if g.Foreign {
		for i, advantage := range advantages {
			advantages[i] = max(advantage, 0)
		}
	}
	return advantages
}

// solved treats each question that a peer solved as one worked example, however
// many of the peer's tries succeeded. A rare solution thus weighs as much as a
// common one, and a master's flawless group, which has no advantage, still teaches.
type solved struct{}

// SolvedWeight is the mean advantage of a solved group's completions. One's own
// groups have a mean absolute advantage of at most 1.
const SolvedWeight = 2

// easy reports whether a node would solve a question too, going by how many of a group's
// completions were right and by its own success on that task. Its few places go to what it cannot.
func easy(right, size int, usual float64) bool { return usual*float64(right) > 0.4*float64(size) }

func (solved) Wants(s group.Summary, usual float64) bool {
	return s.Useful() && !easy(s.Right, s.Size, usual)
}

func (solved) Weigh(g *group.Group, usual float64) []float64 {
	rewards := g.Rewards()
	if !g.Foreign || len(rewards) == 0 {
		return Advantages(rewards)
	}
	best := slices.Max(rewards)
	if best <= usual || nearlyEqual(best, usual) {
		// The peer's best is no model for this node, though it may beat the peer's worst.
		return positive{}.Weigh(g, usual)
	}
	var solutions []int
	for i, reward := range rewards {
		if nearlyEqual(reward, best) {
			solutions = append(solutions, i)
		}
	}
	advantages := make([]float64, len(rewards))
	for _, i := range solutions {
		advantages[i] = SolvedWeight * float64(len(rewards)) / float64(len(solutions))
	}
	return advantages
}

// Thin returns a group with at most limit of g's completions, in their order. One with the best
// reward is always among them, so that a rare solution survives. The others are picked uniformly.
func Thin(g *group.Group, limit int, random *rand.Rand) *group.Group {
	if len(g.Completions) <= limit {
		return g
	}
	rewards, order := g.Rewards(), random.Perm(len(g.Completions))
	best := slices.Max(rewards)
	if first := slices.IndexFunc(order, func(i int) bool { return rewards[i] == best }); first >= limit {
		order[0] = order[first]
	}
	thinned := *g
	thinned.Completions = nil
	for _, i := range slices.Sorted(slices.Values(order[:limit])) {
		thinned.Completions = append(thinned.Completions, g.Completions[i])
	}
	return &thinned
}
