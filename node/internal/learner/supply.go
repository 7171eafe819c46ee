package learner

import (
	"math"

	"starling/node/internal/group"
	"starling/node/internal/rule"
)

const (
	// groupsSaved is how many own groups one peer's solution stands in for. About one group in four has a
	// solution worth keeping, so a node gives up half of what it gains: it samples less, and still learns from more.
	groupsSaved = 2
	// supplyRounds is roughly how many rounds the Supply is averaged over. Nodes that followed
	// their last round alone would all stop sampling together, and then all start again.
	supplyRounds = 16
	// plenty is the Supply above which more solutions add little, and rarer ones add more. Imitating them
	// is most of a round's cost, so this is how a larger swarm pays: not in their number, but in the choice.
	plenty = 2.5
	// hopeless is the usual reward below which any solution is rare to this node, however easily a peer found it.
	hopeless = 0.01
)

// stateDemand tells the exchange what to fetch until the next round ends.
func (l *Learner) stateDemand() {
	if l.exchange == nil {
		return
	}
	groups, wants, record := l.External, l.Rule.Wants, l.Record
	// A node with no questions of its own would wait for rare ones for ever: only a round lowers the Supply.
	choosy := rule.Replays(l.Rule) && l.Local > 0 && l.Supply > plenty
	l.exchange.SetDemand(group.Demand{Groups: groups, Wants: func(s group.Summary) bool {
		// The node's skill on a user's rows is unknown here: an announcement names no file.
		usual := 0.0
		if source, builtIn := s.Task(); builtIn {
			standing := record.Of(source)
			if usual = standing.Reward; choosy && standing.Searched && usual > hopeless && !rule.Rare(s.Right, s.Size) {
				return false
			}
		}
		return groups > 0 && wants(s, usual)
	}})
}

// ownGroups divides the work of sampling among peers: the more they supply, the less this node does.
func (col collector) ownGroups() int {
	switch {
	case col.Local == 0 || col.External == 0:
		return col.Local
	case col.oneForOne():
		return col.Local + col.External - len(col.batch.Foreign)
	}
	return col.Local + max(col.StandIns-int(math.Round(groupsSaved*col.Supply)), 0)
}

// oneForOne reports whether each foreign group takes the place of one of the node's own.
func (s Settings) oneForOne() bool { return s.StandIns == s.External }

// relief counts the foreign groups that take the place of the node's own work. In a large intake only
// solutions to search tasks do: elsewhere peers send what they find hard, not what this node needs next.
func (col collector) relief() (groups int) {
	for _, g := range col.batch.Foreign {
		if col.oneForOne() || g.Searched() {
			groups++
		}
	}
	return groups
}

// nextSupply is the Supply once the batch has been learnt from.
func (col collector) nextSupply() float64 {
	return col.Supply + (float64(col.relief())-col.Supply)/supplyRounds
}
