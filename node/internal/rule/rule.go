// Package rule decides how much each completion of a round counts. It is pure:
// rewards and a seeded random source go in, advantages come out.
package rule

import (
	"maps"
	"math/rand/v2"
	"slices"
)

// Default names the rule of a node that chooses none.
const Default = "positive"

var rules = map[string]Rule{
	"sapo":     sapo{},
	"positive": positive{},
}

// Named returns the rule of that name.
func Named(name string) (Rule, bool) {
	r, ok := rules[name]
	return r, ok
}

// Names lists the rules in alphabetical order.
func Names() []string { return slices.Sorted(maps.Keys(rules)) }

// Group is what a rule knows of a group.
type Group struct {
	Task    string
	Foreign bool
	Rewards []float64 // as this node scored them
}

// Offer is what an announcement claims of a foreign group.
type Offer struct {
	Size, Right int  // completions, and those with a reward above zero
	Varied      bool // the rewards differ
}

// A Rule says how foreign groups count beside a node's own.
type Rule interface {
	// Wants reports whether a foreign group is worth fetching.
	Wants(Offer) bool
	// Weigh returns the advantage of each of the group's completions.
	Weigh(Group) []float64
}

// sapo is the paper's rule: a foreign group counts as one's own.
type sapo struct{}

func (sapo) Wants(o Offer) bool      { return o.Varied }
func (sapo) Weigh(g Group) []float64 { return Advantages(g.Rewards) }

// positive learns from peers' successes alone. A peer's mistake is often text
// that this policy would never write, and pushing it lower only adds noise.
type positive struct{ sapo }

func (positive) Weigh(g Group) []float64 {
	advantages := Advantages(g.Rewards)
	if g.Foreign {
		for i, advantage := range advantages {
			advantages[i] = max(advantage, 0)
		}
	}
	return advantages
}

// Thin picks at most limit of a group's n completions, uniformly, and returns their indices in order.
func Thin(n, limit int, random *rand.Rand) []int {
	kept := make([]int, n)
	for i := range kept {
		kept[i] = i
	}
	if n > limit {
		kept = random.Perm(n)[:limit]
		slices.Sort(kept)
	}
	return kept
}
