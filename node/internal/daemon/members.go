package daemon

import (
	"cmp"
	"time"

	"starling/node/internal/exchange"
	"starling/node/internal/group"
	"starling/node/internal/report"
	"starling/node/internal/share"
	"starling/swarm"
)

func (n *Node) role() report.Role {
	switch {
	case n.trainer != nil:
		return report.Trains
	case n.teacher != nil:
		return report.Teaches
	}
	return report.Seeds
}

// claim returns what the node tells its peers of itself. Its figures are left out unless they may be shared.
func (n *Node) claim(withFigures bool) report.Claim {
	c := report.Claim{Role: n.role(), Model: group.Clip(share.ModelName(n.config.Model.Name), 100)}
	if withFigures {
		c.Solved = n.exchange.Library().Counts().Questions
		n.progress.mu.Lock()
		defer n.progress.mu.Unlock()
		held := n.progress.state.HeldOut
		c.Accuracy = held.Accuracy(held.Now)
	}
	return c
}

// membersOf lists the authors that were trained on, most groups first, and then the other neighbours.
func membersOf(x *exchange.Exchange, neighbours []swarm.Peer) (members []report.Peer) {
	places := map[string]int{}
	for i, t := range x.Contributors() {
		places[t.ID] = i
		members = append(members, report.Peer{ID: t.ID, Link: "gone", Model: t.Model, Groups: t.Groups, Canonical: t.Canonical, Tasks: t.Tasks})
	}
	for _, peer := range neighbours {
		if _, taught := places[peer.ID]; !taught {
			places[peer.ID] = len(members)
			members = append(members, report.Peer{ID: peer.ID})
		}
		m := &members[places[peer.ID]]
		m.Link, m.Fetched = "direct", int64(peer.Fetched)
		m.Claims = report.ParseClaim(peer.Note)
	}
	for i := range members {
		m := &members[i]
		seen := x.Presence.Of(m.ID)
		m.Model, m.Questions = cmp.Or(m.Claims.Model, seen.Model, m.Model), seen.Questions
		if m.Link == "gone" && len(neighbours) > 0 && seen.Relayed(time.Now()) {
			m.Link = "relayed"
		}
	}
	return members
}
