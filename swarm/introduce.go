package swarm

import (
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"starling/swarm/internal/endpoint"
	"starling/swarm/internal/wire"
)

// The DHT holds only reachable members. Introductions are how the others meet:
// at their LAN addresses if they share a router, or else through a relay.
const (
	introductions    = 16
	addressesPerPeer = 8
)

// addressesOf returns the best addresses known for a neighbour.
func (s *Swarm) addressesOf(n *neighbour) []ma.Multiaddr {
	addrs := s.host.Peerstore().Addrs(n.peer)
	if listed := n.listed.Load(); listed != nil {
		addrs = slices.Concat(addrs, *listed)
	}
	return fewBest(addrs)
}

func fewBest(addrs []ma.Multiaddr) []ma.Multiaddr {
	if addrs = endpoint.Best(addrs); len(addrs) <= addressesPerPeer {
		return addrs
	}
	// Relayed addresses sort last, and may be the only ones that work.
	return slices.Concat(addrs[:addressesPerPeer-2], addrs[len(addrs)-2:])
}

// introductionsFor returns the addresses of some other neighbours. A LAN's
// addresses are not given to anyone outside it.
func (s *Swarm) introductionsFor(asker *neighbour) (list []ma.Multiaddr) {
	others := slices.DeleteFunc(s.neighbours.trusted(), func(n *neighbour) bool { return n == asker })
	from := s.seenAt(asker.peer)
	for _, n := range sample(others, introductions) {
		addrs := s.addressesOf(n)
		if manet.IsPublicAddr(from) && endpoint.IP(from) != endpoint.IP(s.seenAt(n.peer)) {
			addrs = slices.DeleteFunc(addrs, func(a ma.Multiaddr) bool { return !manet.IsPublicAddr(a) })
		}
		if whole, err := peer.AddrInfoToP2pAddrs(&peer.AddrInfo{ID: n.peer, Addrs: addrs}); err == nil && len(addrs) > 0 {
			list = append(list, whole...)
		}
	}
	return list
}

// seenAt returns where the connection to p comes from, or nil.
func (s *Swarm) seenAt(p peer.ID) ma.Multiaddr {
	if conn := s.connection(p); conn != nil {
		return conn.RemoteMultiaddr()
	}
	return nil
}

// askIntroductions asks a neighbour whom it knows, and a seed if there is one.
func (s *Swarm) askIntroductions() []peer.AddrInfo {
	asked := s.neighbours.trusted()
	seeds := slices.DeleteFunc(slices.Clone(asked), func(n *neighbour) bool { return !n.isSeed() })
	known := map[peer.ID][]ma.Multiaddr{}
	for _, n := range slices.Compact(append(sample(seeds, 1), sample(asked, 1)...)) {
		addrs, _ := ask(s, n, wire.Request{Kind: wire.Peers}, wire.DecodeAddresses) // another pass will try again
		for _, addr := range endpoint.Hearsay(addrs, endpoint.IP(s.seenAt(n.peer)).IsLoopback()) {
			if transport, p := peer.SplitAddr(addr); p != "" && len(known[p]) < 2*addressesPerPeer {
				known[p] = append(known[p], transport)
			}
		}
	}
	var found []peer.AddrInfo
	for p, addrs := range known {
		found = append(found, peer.AddrInfo{ID: p, Addrs: addrs})
	}
	return found
}
