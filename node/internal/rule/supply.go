package rule

import (
	"math"

	"starling/node/internal/group"
	"starling/rollouts/tasks/kind"
)

const (
	// groupsSaved is how many own groups one peer's solution stands in for. About one group in four has a
	// solution worth keeping, so a node gives up half of what it gains: it samples less, and still learns from more.
	groupsSaved = 2
	// supplyRounds is roughly how many rounds the Supply is averaged over. Nodes that followed
	// their last round alone would all stop sampling together, and then all start again.
	supplyRounds = 16
)

// Size says how many groups a round has.
type Size struct {
	Local, External int // the node's own at least, and its peers' at most
	Extra           int // further own groups when no foreign one comes, and fewer as more do
	Completions     int // in each group
}

// oneForOne reports whether each foreign group takes the place of one of the node's own.
func (s Size) oneForOne() bool { return s.Extra == s.External }

// Questions returns how many questions the node samples itself, once so many peers' groups have
// proved fit to train on. That divides the work: the more its peers supply, the less it does.
func (r *Round) Questions(foreign int) int {
	switch {
	case r.Local == 0 || r.External == 0:
		return r.Local
	case r.oneForOne():
		return r.Local + r.External - foreign
	}
	return r.Local + r.extra()
}

func (r *Round) extra() int { return max(r.Extra-int(math.Round(groupsSaved*r.Supply)), 0) }

// supplied counts the foreign groups that take the place of the node's own work. In a large intake only
// solutions to search tasks do: elsewhere peers send what they find hard, not what this node needs next.
func (r *Round) supplied() (groups int) {
	for _, e := range r.Foreign {
		if r.oneForOne() || e.Question.Kind() == kind.Search {
			groups++
		}
	}
	return groups
}

// Wants reports whether an announced group is worth fetching for this round. It may be called from any goroutine.
func (r *Round) Wants(s group.Summary) bool {
	switch {
	case r.External == 0:
		return false
	case !r.imitates():
		return s.Varied || r.weigh != nil && s.Useful()
	}
	// The node's skill on a user's rows is unknown here, since an announcement names no file.
	source, _ := s.Task()
	standing, easy := r.Record.Of(source), r.Easy
	// Imitating is most of a round's cost, so a larger swarm pays in the choice of solutions, not in their number.
	// A node with no questions of its own would wait for rare ones for ever, since only a round lowers the Supply.
	if standing.Searched && r.Local > 0 && !r.oneForOne() {
		easy *= float64(r.extra()) / float64(r.Extra)
	}
	return s.Useful() && ease(s.Right, s.Size, standing.Reward) <= easy
}
