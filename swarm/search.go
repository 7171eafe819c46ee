package swarm

import (
	"cmp"
	"context"
	"crypto/rand"
	"math"
	"slices"
	"sync"
	"time"

	dht "github.com/libp2p/go-libp2p-kad-dht"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"starling/swarm/internal/endpoint"
)

const (
	// A node dials and keeps this many neighbours, and takes this many more.
	degree     = 8
	maxInbound = 120
	maxPeers   = degree + maxInbound

	// One machine with many keys must not be all that a node hears.
	chosenPerSite = 2

	// One chosen neighbour is replaced this often.
	rotationPeriod = 5 * time.Minute
	// A neighbour is not judged before this age.
	gracePeriod = time.Minute

	minSearchPause = time.Second
	maxSearchPause = 15 * time.Second
	lookupTimeout  = 10 * time.Second

	chosenTag = "starling"
	relayTag  = "autorelay" // how libp2p marks the relays that a node relies on
)

// startDHT joins the swarm's own Kademlia network. It stores nothing: it is
// only a way to draw a reachable member at random.
func (s *Swarm) startDHT() (err error) {
	s.dht, err = dht.New(s.host,
		dht.V1ProtocolOverride(s.protocol("kad")),
		dht.ProtocolPrefix(s.protocol("")),
		// ModeAuto would wait to be proved public, which on a LAN never comes.
		dht.Mode(dht.ModeAutoServer),
		dht.DisableValues(), dht.DisableProviders(),
		// Small look-ups, and none but our own, keep a join cheap.
		dht.BucketSize(degree), dht.Concurrency(3), dht.Resiliency(2), dht.DisableAutoRefresh(),
		dht.RoutingTableFilter(func(_ any, p peer.ID) bool { return s.mayBeReachable(p) }),
		dht.AddressFilter(func(addrs []ma.Multiaddr) []ma.Multiaddr { return endpoint.Hearsay(addrs, s.nearby()) }),
	)
	return err
}

// mayBeReachable is false for a peer that dialled in from an address that it
// does not list as its own: it is behind NAT, and may not know it yet.
func (s *Swarm) mayBeReachable(p peer.ID) bool {
	conn := s.connection(p)
	if conn == nil || s.dialled(p) {
		return true
	}
	seenAt := endpoint.IP(conn.RemoteMultiaddr())
	return seenAt.IsLoopback() || slices.ContainsFunc(s.host.Peerstore().Addrs(p), func(a ma.Multiaddr) bool {
		return endpoint.IP(a) == seenAt && !endpoint.IsRelayed(a)
	})
}

// nearby reports whether the swarm lives on this machine, so that loopback
// addresses mean the same to all of its members.
func (s *Swarm) nearby() bool { return s.loopback() || endpoint.AllLoopback(s.addrs.join) }

// vacancies returns how many more neighbours the node should choose.
func (s *Swarm) vacancies() int {
	chosen := slices.DeleteFunc(s.neighbours.trusted(), func(n *neighbour) bool { return !n.chosen.Load() })
	return degree - len(chosen)
}

// searchLoop fills vacancies, and slowly trades old neighbours for new.
func (s *Swarm) searchLoop() {
	pause, rotation := minSearchPause, time.Now().Add(jitter(rotationPeriod))
	for s.sleep(jitter(pause), s.searchNow) {
		wanted := s.vacancies()
		if wanted <= 0 && time.Now().After(rotation) {
			wanted, rotation = 1, time.Now().Add(jitter(rotationPeriod))
		}
		if wanted > 0 && s.search(wanted) == 0 && s.neighbours.count() > 0 {
			pause = min(2*pause, maxSearchPause)
		} else {
			pause = minSearchPause
		}
		s.shedOutbound()
	}
}

// search chooses up to wanted new neighbours, and returns how many. It turns to
// peers behind NAT only when there are too few reachable ones.
func (s *Swarm) search(wanted int) int {
	// One look-up's results are each other's neighbours, so take only some.
	if found := s.adoptSome(s.lookUp(), min(wanted, degree/2)); found > 0 {
		return found
	}
	if s.vacancies() <= 0 {
		return 0
	}
	return s.adoptSome(s.askIntroductions(), wanted)
}

// lookUp returns the reachable members nearest to a random key.
func (s *Swarm) lookUp() []peer.AddrInfo {
	table := s.dht.RoutingTable()
	if table.Size() < degree {
		for _, n := range s.neighbours.trusted() {
			if s.speaks(n.peer, "kad") && s.mayBeReachable(n.peer) {
				_, _ = table.TryAddPeer(n.peer, true, true) // a full bucket is as good
			}
		}
	}
	ctx, cancel := context.WithTimeout(s.ctx, lookupTimeout)
	defer cancel()
	nearest, _ := s.dht.GetClosestPeers(ctx, rand.Text()) // what it found in time will do
	found := make([]peer.AddrInfo, len(nearest))
	for i, p := range nearest {
		found[i] = peer.AddrInfo{ID: p}
	}
	return found
}

// adoptSome dials up to n of the candidates at once, and returns how many it chose.
func (s *Swarm) adoptSome(candidates []peer.AddrInfo, n int) int {
	candidates = slices.DeleteFunc(candidates, func(info peer.AddrInfo) bool {
		known := s.neighbours.get(info.ID)
		return info.ID == s.host.ID() || s.neighbours.muted(info.ID) || known != nil && (known.chosen.Load() || !s.dialled(info.ID))
	})
	chosen := make(chan struct{}, n)
	var dials sync.WaitGroup
	for _, info := range sample(candidates, n) {
		dials.Go(func() {
			if s.adopt(info) {
				chosen <- struct{}{}
			}
		})
	}
	dials.Wait()
	return len(chosen)
}

// adopt makes a peer one of the chosen neighbours, if it can be dialled. Only
// such neighbours count, since anyone can dial in a hundred times.
func (s *Swarm) adopt(info peer.AddrInfo) bool {
	n, err := s.dial(info)
	if n == nil {
		s.log.Debug("no direct connection", "peer", info.ID, "error", err)
		return false
	}
	s.book.found(n.peer)
	if !s.dialled(n.peer) || !s.neighbours.choose(n) {
		return false
	}
	s.host.ConnManager().Protect(n.peer, chosenTag)
	return true
}

// shedOutbound closes the least useful connections that the node dialled, when
// it has more than it needs. Look-ups leave some, and so does rotation.
func (s *Swarm) shedOutbound() {
	outbound := slices.DeleteFunc(s.neighbours.all(), func(n *neighbour) bool {
		return !s.dialled(n.peer) || s.host.ConnManager().IsProtected(n.peer, relayTag)
	})
	s.shed(outbound, degree, func(n *neighbour) float64 {
		switch age := time.Since(n.since); {
		case !n.chosen.Load():
			return -1
		case age < gracePeriod:
			return maxAppetite - age.Seconds()
		default:
			return float64(n.accepted.Load()) / age.Seconds()
		}
	})
}

// shedInbound keeps room for newcomers. Those from the most crowded origin
// go, and then the oldest, who have had time to find other neighbours.
func (s *Swarm) shedInbound() {
	if s.neighbours.count() > maxPeers {
		inbound := slices.DeleteFunc(s.neighbours.all(), func(n *neighbour) bool { return s.dialled(n.peer) })
		s.shed(inbound, maxInbound, inboundWorth(inbound))
	}
}

func inboundWorth(inbound []*neighbour) func(*neighbour) float64 {
	crowd := map[string]float64{}
	for _, n := range inbound {
		crowd[n.origin]++
	}
	return func(n *neighbour) float64 { return 1/(1+time.Since(n.since).Hours()) - crowd[n.origin] }
}

// shed disconnects all but keep of the neighbours: the muted first, and then
// those of least worth.
func (s *Swarm) shed(all []*neighbour, keep int, worth func(*neighbour) float64) {
	if len(all) <= keep {
		return
	}
	worths := make(map[*neighbour]float64, len(all))
	for _, n := range all {
		worths[n] = worth(n)
		if s.neighbours.muted(n.peer) {
			worths[n] = math.Inf(-1)
		}
	}
	slices.SortFunc(all, func(a, b *neighbour) int { return cmp.Compare(worths[b], worths[a]) })
	for _, n := range all[keep:] {
		s.disconnect(n.peer)
	}
}
