package swarm

import (
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/event"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/host/eventbus"
	ma "github.com/multiformats/go-multiaddr"

	"starling/identity"
	"starling/swarm/internal/endpoint"
	"starling/swarm/internal/wire"
)

const (
	// Transports take 30 seconds or more to notice a dead link, and TCP as long
	// again to resume on a mended one. So a neighbour that has been silent this
	// long is pinged, and dropped if it does not answer.
	maxSilence    = 10 * time.Second
	probeInterval = 2 * time.Second

	// firstHelping is how many blocks a node asks for when it gets its first neighbour.
	firstHelping = 16
)

// watchConnections keeps the set of neighbours in step with the host.
func (s *Swarm) watchConnections() error {
	events, err := s.host.EventBus().Subscribe([]any{
		new(event.EvtPeerIdentificationCompleted),
		new(event.EvtPeerConnectednessChanged),
		new(event.EvtLocalReachabilityChanged),
	}, eventbus.BufSize(64))
	if err != nil {
		return err
	}
	s.spawn(func() {
		defer func() { _ = events.Close() }()
		for {
			select {
			case e := <-events.Out():
				s.handleEvent(e)
			case <-s.ctx.Done():
				return
			}
		}
	})
	return nil
}

func (s *Swarm) handleEvent(e any) {
	switch e := e.(type) {
	case event.EvtPeerIdentificationCompleted:
		if slices.Contains(e.Protocols, s.protocol("blocks")) {
			s.meet(e.Peer, e.ListenAddrs)
			s.closeSuperseded(e.Conn)
		}
	case event.EvtPeerConnectednessChanged:
		s.forgetIfGone(e.Peer)
	case event.EvtLocalReachabilityChanged:
		s.reachability.Store(int32(e.Reachability))
		s.log.Debug("reachability changed", "now", e.Reachability)
	}
}

// meet notes a member's addresses. libp2p itself keeps only the public ones of a
// peer that calls from a public address, but its LAN's other members need the rest.
func (s *Swarm) meet(p peer.ID, listed []ma.Multiaddr) {
	n := s.neighbour(p)
	if n == nil {
		return
	}
	listed = fewBest(endpoint.Hearsay(listed, false))
	n.listed.Store(&listed)
	s.book.note(peer.AddrInfo{ID: p, Addrs: s.addressesOf(n)}, s.dialled(p))
	if s.neighbours.count() <= degree {
		s.saveNow.raise() // the first few matter most after a crash
	}
}

// closeSuperseded closes a peer's older connections when it dials in again, as
// it does after a crash. libp2p would go on choosing them until they time out.
func (s *Swarm) closeSuperseded(latest network.Conn) {
	stat := latest.Stat()
	if stat.Limited || stat.Direction != network.DirInbound {
		return
	}
	for _, conn := range s.host.Network().ConnsToPeer(latest.RemotePeer()) {
		// Two peers that dial each other at once get two good connections.
		if stat.Opened.Sub(conn.Stat().Opened) > dialTimeout {
			s.spawn(func() { _ = conn.Close() })
		}
	}
}

// neighbour returns the record of a peer that speaks this swarm's protocols. It
// is nil for one without a direct connection: a relayed one carries no gossip.
func (s *Swarm) neighbour(p peer.ID) *neighbour {
	if n := s.neighbours.get(p); n != nil {
		return n
	}
	id, err := identity.FromPeer(p)
	if err != nil || !s.connected(p) {
		return nil
	}
	from := s.seenAt(p)
	n, isNew := s.neighbours.add(id, originOf(p, endpoint.IP(from), s.dialled(p)), siteOf(from))
	if isNew {
		s.log.Debug("peer connected", "peer", p)
		s.budget.setNeighbours(s.neighbours.count())
		s.spawn(func() { s.greet(n) })
		if s.neighbours.count() == 1 {
			s.shortage.report(firstHelping)
			s.searchNow.raise()
		}
	}
	return n
}

func (s *Swarm) forgetIfGone(p peer.ID) {
	if s.connected(p) || !s.neighbours.remove(p) {
		return
	}
	s.log.Debug("peer disconnected", "peer", p)
	s.host.ConnManager().Unprotect(p, chosenTag)
	s.budget.setNeighbours(s.neighbours.count())
	if s.neighbours.count() == 0 {
		s.redialNow.raise()
	}
}

func (s *Swarm) connected(p peer.ID) bool {
	return s.host.Network().Connectedness(p) == network.Connected
}

// connection returns a direct connection to p, one that this node dialled if
// there is one, or nil.
func (s *Swarm) connection(p peer.ID) (best network.Conn) {
	for _, conn := range s.host.Network().ConnsToPeer(p) {
		if stat := conn.Stat(); !stat.Limited && (best == nil || stat.Direction == network.DirOutbound) {
			best = conn
		}
	}
	return best
}

func (s *Swarm) dialled(p peer.ID) bool {
	conn := s.connection(p)
	return conn != nil && conn.Stat().Direction == network.DirOutbound
}

func (s *Swarm) disconnect(p peer.ID) {
	_ = s.host.Network().ClosePeer(p)
	s.forgetIfGone(p)
}

// penalise lowers a neighbour's score, and drops it once it is banned.
func (s *Swarm) penalise(n *neighbour, points float64) {
	if s.neighbours.charge(n.peer, points) {
		s.log.Warn("dropped a misbehaving peer for a few minutes", "peer", n.peer)
		s.spawn(func() { s.disconnect(n.peer) })
	}
}

// probeLoop drops neighbours that have gone without a word, or are too many.
func (s *Swarm) probeLoop() {
	for s.sleep(probeInterval, nil) {
		for _, n := range s.neighbours.all() {
			s.forgetIfGone(n.peer)
			if n.silence() > jitter(maxSilence) && n.probing.take() {
				s.spawn(func() { s.probe(n) })
			}
		}
		s.shedInbound()
	}
}

func (s *Swarm) probe(n *neighbour) {
	defer n.probing.release()
	lost := peer.AddrInfo{ID: n.peer, Addrs: s.addressesOf(n)}
	dialled := s.dialled(n.peer)
	_, err := ask(s, n, wire.Request{Kind: wire.Ping}, func(b []byte) ([]byte, error) { return b, nil })
	if err == nil || s.ctx.Err() != nil || n.silence() < maxSilence/2 || s.neighbours.get(n.peer) != n {
		return
	}
	s.log.Debug("peer does not answer", "peer", n.peer, "error", err)
	if dialled {
		s.book.lose(lost)
	}
	s.disconnect(n.peer)
}
