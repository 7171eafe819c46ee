package daemon

import (
	"time"

	"starling/node/internal/report"

	"starling/node/internal/exchange"
	"starling/swarm"
)

// membersOf lists the teachers, most groups first, and then the other neighbours.
func membersOf(x *exchange.Exchange, neighbours []swarm.Peer) (members []report.Peer) {
	places := map[string]int{}
	for i, t := range x.Teachers() {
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
	}
	for i := range members {
		m := &members[i]
		seen := x.Presence.Of(m.ID)
		if seen.Model != "" {
			m.Model = seen.Model
		}
		m.Questions = seen.Questions
		if m.Link == "gone" && len(neighbours) > 0 && seen.Relayed(time.Now()) {
			m.Link = "relayed"
		}
	}
	return members
}
