package swarm

import (
	"slices"
	"strings"
	"time"

	"starling/swarm/internal/endpoint"
	"starling/swarm/internal/peers"
)

// Status is a snapshot of a node's place in the swarm.
type Status struct {
	Name        string `json:"name"`
	ID          string `json:"id"`
	Fingerprint string `json:"fingerprint,omitempty"` // of a private swarm's key

	// Addresses are fit for Config.Join, the most widely reachable first. They
	// are loopback addresses only if the node has no others.
	Addresses []string `json:"addresses"`
	// Reachability is "public", "private" (behind NAT) or "unknown".
	Reachability string `json:"reachability"`
	// Peers are the connected members of the swarm, in order of ID.
	Peers []Peer `json:"peers"`

	// Budget is how many blocks a second the node now admits.
	Budget   float64   `json:"budget"`
	Traffic  Traffic   `json:"traffic"`
	Drops    Drops     `json:"drops"`
	Warnings []Warning `json:"warnings"`
}

// A Peer is a connected member of the swarm.
type Peer struct {
	ID       string    `json:"id"`
	Address  string    `json:"address"`
	Inbound  bool      `json:"inbound"` // it dialled this node
	Seed     bool      `json:"seed"`
	Since    time.Time `json:"since"`
	Accepted uint64    `json:"accepted"`       // blocks from it that passed Check
	Score    float64   `json:"score"`          // below zero after misbehaviour
	Fetched  uint64    `json:"fetched"`        // own blocks that it fetched
	Note     []byte    `json:"note,omitempty"` // from its Config.Note, lately
}

// Traffic counts what has moved since Join. Bytes are those of the swarm's
// protocols and the DHTs, without the transport's own framing.
type Traffic struct {
	BytesIn   uint64 `json:"bytes_in"`
	BytesOut  uint64 `json:"bytes_out"`
	Published uint64 `json:"published"` // own blocks announced
	Offered   uint64 `json:"offered"`   // announcements received
	Accepted  uint64 `json:"accepted"`  // blocks fetched that passed Check
	Served    uint64 `json:"served"`    // blocks sent to peers
	Fetched   uint64 `json:"fetched"`   // own blocks that at least one peer fetched
	Delivered uint64 `json:"delivered"` // own blocks sent, once for each peer
}

// Drops counts what went no further, by cause. Unwanted and OverBudget are
// large in a healthy swarm: a node takes only a sample.
type Drops struct {
	Unwanted    uint64 `json:"unwanted"`    // Want said no
	OverBudget  uint64 `json:"over_budget"` // lost the lottery, or met a byte cap
	Flooded     uint64 `json:"flooded"`     // beyond what one neighbour may announce or ask
	Malformed   uint64 `json:"malformed"`   // messages that do not decode, blocks that do not match their CID
	Unfetched   uint64 `json:"unfetched"`   // announced, but not delivered in time
	Ignored     uint64 `json:"ignored"`     // Check said Ignore
	Rejected    uint64 `json:"rejected"`    // Check said Reject
	Unannounced uint64 `json:"unannounced"` // own blocks kept for catch-up alone: no peers, or over the publishing cap
	QueueFull   uint64 `json:"queue_full"`  // messages lost to a full queue
}

// A Warning is something wrong that a user can put right. The swarm's codes are "no-peers", "join-failed",
// "wrong-key", "wrong-swarm", "wrong-version", "shared-key", "clock", "lan", "public" and "peers-file".
type Warning = peers.Warning

// Status returns a snapshot.
func (s *Swarm) Status() Status {
	t := s.gossip.Transfer
	_, budget := t.Budget.Rates()
	status := Status{
		Name: s.config.Name, ID: s.host.Swarm, Addresses: []string{}, Peers: []Peer{},
		Reachability: strings.ToLower(s.peers.Reachability().String()), Budget: budget, Warnings: s.warnings(),
		Traffic: Traffic{
			BytesIn: s.host.In.Bytes(), BytesOut: s.host.Out.Bytes(),
			Published: t.Published.Load(), Offered: t.Offered.Load(), Accepted: t.Accepted.Load(), Served: t.Served.Load(),
			Fetched: t.Fetched.Load(), Delivered: t.Delivered.Load(),
		},
		Drops: Drops{
			Unwanted: t.Unwanted.Load(), OverBudget: t.OverBudget.Load(), Flooded: s.peers.Flooded.Load(),
			Malformed: s.peers.Malformed.Load(), Unfetched: t.Unfetched.Load(), Ignored: t.Ignored.Load(),
			Rejected: t.Rejected.Load(), Unannounced: t.Unannounced.Load(), QueueFull: t.QueueFull.Load(),
		},
	}
	if s.config.SwarmKey != nil {
		status.Fingerprint = s.config.SwarmKey.Fingerprint()
	}
	for _, addr := range endpoint.Best(s.host.Addrs()) {
		status.Addresses = append(status.Addresses, addr.String()+"/p2p/"+s.host.ID().String())
	}
	for _, n := range s.peers.All() {
		at, dialled := s.host.Link(n.Peer)
		status.Peers = append(status.Peers, Peer{
			ID: n.ID.String(), Address: at.String(), Inbound: !dialled, Seed: n.IsSeed(), Note: n.Note(),
			Since: n.Since, Accepted: n.Accepted.Load(), Fetched: n.Fetched.Load(), Score: s.peers.Penalties.Score(n.Peer),
		})
	}
	slices.SortFunc(status.Peers, func(a, b Peer) int { return strings.Compare(a.ID, b.ID) })
	return status
}

func (s *Swarm) warnings() []Warning {
	list := []Warning{}
	for _, w := range append(slices.Concat(s.finder.Warnings(), s.peers.Greeter.Warnings()), s.peers.Book.Warning.Load()) {
		if w != nil {
			list = append(list, *w)
		}
	}
	return list
}

// warnInterval is long enough for a node that is joining to find its first peer.
const warnInterval = 15 * time.Second

func (s *Swarm) logWarnings() {
	for logged := []Warning{}; !s.config.QuietWarnings && s.host.Work.Sleep(warnInterval, nil); {
		current := s.warnings()
		for _, w := range current {
			if !slices.Contains(logged, w) {
				s.host.Log.Warn(w.Message)
			}
		}
		logged = current
	}
}
