// Package rule decides what a round learns from. It is pure: parameters, a state, scored groups and a
// seeded random source go in; examples, the questions to draw and the next state come out.
//
// A node's own groups teach by contrast. A solution is imitated, and remembered for later rounds, only if
// its check covers all of it: an expression, a path, a class. A last line that matches does not prove the
// steps before it and may be luck, so reasoning is imitated only once, and only from a trusted author.
package rule

import (
	"maps"
	"slices"

	"starling/node/internal/group"
)

// Parameters are all that sets one named rule apart from another.
type Parameters struct {
	// Telling is the share of a group that is trained on at each end of a contrast: its best completions, and its
	// worst. The others say much the same, and an update costs more than sampling does. With 0 all are trained on.
	Telling float64
	// Imitation is the advantage of a solution that is imitated, where those of a contrast are
	// about 1. With 0 none is imitated, and a peer's group is weighed as one's own.
	Imitation float64
	// Uses is how many rounds may imitate one solution. It is high because a node that seldom succeeds
	// needs full batches. With 1 nothing is remembered, and the node's own groups all teach by contrast.
	Uses int
	// Easy is the ease above which a solution is not worth remembering.
	Easy float64
	// Brevity is the share of the usual length under which an answer counts as having skipped its steps.
	Brevity float64
	// PeerMistakes scales the negative advantages in a peer's group. A peer's mistake is
	// often text that this policy would never write, and pushing it lower only adds noise.
	PeerMistakes float64
}

// Default names the rule of a node that chooses none.
const Default = "replay"

var named = map[string]Parameters{
	"replay":   {Telling: 0.125, Imitation: 2, Uses: 64, Easy: 0.1, Brevity: group.Brevity},
	"solved":   {Imitation: 2, Uses: 1, Brevity: group.Brevity},
	"positive": {},
	"sapo":     {PeerMistakes: 1}, // the paper's
}

// A Rule is a set of parameters, or an embedder's own way to weigh a group.
type Rule struct {
	Parameters
	weigh func(*group.Group) []float64
}

// Named returns the rule of that name.
func Named(name string) (Rule, bool) {
	p, ok := named[name]
	return Rule{Parameters: p}, ok
}

// Names lists the rules in alphabetical order.
func Names() []string { return slices.Sorted(maps.Keys(named)) }

// Custom returns a rule that gives every group's completions the advantages that weigh returns.
func Custom(weigh func(*group.Group) []float64) Rule { return Rule{Parameters{PeerMistakes: 1}, weigh} }

// Imitates reports whether the rule learns from the library's solutions, as well as from whole groups.
func (p Parameters) Imitates() bool { return p.Imitation > 0 }

func (p Parameters) replays() bool { return p.Uses > 1 }

// ease says how little a node has to learn from a solution, given how many of a group's completions found
// one, and the node's usual reward on such questions. It is 0 for a question that was solved only once in
// eight tries, or on a task that the node never solves. It nears 1 where the node too would always succeed.
func ease(right, size int, usual float64) float64 {
	if right <= max(size/8, 1) {
		return 0
	}
	return usual * float64(right) / float64(size)
}

// State is what a rule carries from one round to the next. It goes into checkpoints, so
// fields may be added but not renamed. What it holds is never changed, only replaced.
type State struct {
	Record   Record   `json:"record,omitempty"` // of own groups
	Memory   Memory   `json:"solutions,omitempty"`
	Bookmark Bookmark `json:"bookmark,omitzero"`
}

// ForgetPeers drops peers' solutions from the memory.
func (s *State) ForgetPeers() { s.Memory = s.Memory.without(Solution.foreign) }
