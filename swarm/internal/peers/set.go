package peers

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"starling/identity"
	"starling/swarm/internal/endpoint"
)

const (
	// A node dials and keeps this many neighbours, and takes this many more.
	Degree     = 8
	MaxInbound = 120
	Max        = Degree + MaxInbound
	// One machine with many keys must not be all that a node hears.
	chosenPerSite = 2
	// ChosenTag keeps the connection manager from closing a chosen neighbour's connections.
	ChosenTag = "starling"

	addressesPerPeer = 8
)

// A Set is a node's neighbours.
type Set struct {
	Host      *Host
	Penalties *Penalties
	// OnChange are told the new count when a neighbour joins or leaves. Add to them before listening.
	OnChange []func(count int, joined *Neighbour)

	mu        sync.Mutex
	connected map[peer.ID]*Neighbour
}

func NewSet(host *Host, penalties *Penalties) *Set {
	return &Set{Host: host, Penalties: penalties, connected: map[peer.ID]*Neighbour{}}
}

// Admit returns the record of a peer that speaks this swarm's protocols, and makes it if need
// be. It is nil for one without a direct connection: a relayed one carries no gossip.
func (s *Set) Admit(p peer.ID) *Neighbour {
	if n := s.Get(p); n != nil {
		return n
	}
	id, err := identity.FromPeer(p)
	at, dialled := s.Host.Link(p)
	if err != nil || at == nil {
		return nil
	}
	fresh := NewNeighbour(id, at, dialled)
	s.mu.Lock()
	n := cmp.Or(s.connected[p], fresh)
	s.connected[p] = n
	s.mu.Unlock()
	if n == fresh {
		s.changed("peer connected", p, n)
	}
	return n
}

func (s *Set) forgetIfGone(p peer.ID) {
	if s.Host.Connected(p) || s.Get(p) == nil {
		return
	}
	s.mu.Lock()
	delete(s.connected, p)
	s.mu.Unlock()
	s.Host.ConnManager().Unprotect(p, ChosenTag)
	s.changed("peer disconnected", p, nil)
}

func (s *Set) changed(event string, p peer.ID, joined *Neighbour) {
	s.Host.Log.Debug(event, "peer", p)
	count := len(s.All())
	for _, tell := range s.OnChange {
		tell(count, joined)
	}
}

// Get returns a neighbour, or nil.
func (s *Set) Get(p peer.ID) *Neighbour {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.connected[p]
}

func (s *Set) All() []*Neighbour {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.connected))
}

// Trusted returns the neighbours that are not muted.
func (s *Set) Trusted() []*Neighbour {
	return slices.DeleteFunc(s.All(), func(n *Neighbour) bool { return s.Penalties.Muted(n.Peer) })
}

// Choose marks n as chosen, unless it is already or its site has its fill.
func (s *Set) Choose(n *Neighbour) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	crowd := 0
	for _, other := range s.connected {
		if n.site != "" && other.site == n.site && other.Chosen.Load() {
			crowd++
		}
	}
	return crowd < chosenPerSite && !n.Chosen.Swap(true)
}

// Vacancies returns how many more neighbours the node should choose.
func (s *Set) Vacancies() int {
	return Degree - len(slices.DeleteFunc(s.Trusted(), func(n *Neighbour) bool { return !n.Chosen.Load() }))
}

// Addresses returns the best addresses known for a neighbour.
func (s *Set) Addresses(n *Neighbour) peer.AddrInfo {
	addrs := s.Host.Peerstore().Addrs(n.Peer)
	if listed := n.listed.Load(); listed != nil {
		addrs = slices.Concat(addrs, *listed)
	}
	return peer.AddrInfo{ID: n.Peer, Addrs: fewBest(addrs)}
}

// fewBest keeps the best addresses that this node could dial. Direct and relayed ones, over IPv4 and
// IPv6, take turns at the places, since any one of these kinds may be the only one that works.
func fewBest(addrs []ma.Multiaddr) []ma.Multiaddr {
	type kind struct{ relayed, ip6 bool }
	seen, turn := map[kind]int{}, map[string]int{}
	addrs = slices.DeleteFunc(endpoint.Best(addrs), func(a ma.Multiaddr) bool { return !endpoint.HasOurTransport(a) })
	for _, addr := range addrs {
		k := kind{endpoint.IsRelayed(addr), endpoint.IP(addr).Is6()}
		turn[addr.String()] = seen[k]
		seen[k]++
	}
	slices.SortStableFunc(addrs, func(a, b ma.Multiaddr) int { return turn[a.String()] - turn[b.String()] })
	return endpoint.Best(addrs[:min(len(addrs), addressesPerPeer)])
}

func (s *Set) Disconnect(p peer.ID) {
	_ = s.Host.Network().ClosePeer(p)
	s.forgetIfGone(p)
}

// Penalise adds points, or takes them off, and drops the neighbour once it is banned.
func (s *Set) Penalise(n *Neighbour, points float64) {
	if s.Penalties.charge(n.Peer, points) {
		s.Host.Log.Warn("dropped a misbehaving peer for a few minutes", "peer", n.Peer)
		s.Host.Work.Go(func() { s.Disconnect(n.Peer) })
	}
}

// Shed disconnects all but keep of these neighbours: the muted first, and then those of least worth.
func (s *Set) Shed(all []*Neighbour, keep int, worth func(*Neighbour) float64) {
	worths := make(map[*Neighbour]float64, len(all))
	for _, n := range all {
		worths[n] = worth(n)
		if s.Penalties.Muted(n.Peer) {
			worths[n] = math.Inf(-1)
		}
	}
	slices.SortFunc(all, func(a, b *Neighbour) int { return cmp.Compare(worths[b], worths[a]) })
	for _, n := range all[min(keep, len(all)):] {
		s.Disconnect(n.Peer)
	}
}
