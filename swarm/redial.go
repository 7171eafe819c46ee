package swarm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"starling/swarm/internal/endpoint"
)

const (
	dialTimeout    = 8 * time.Second
	minRedialPause = time.Second
	maxRedialPause = 8 * time.Second
	// A pass dials this many remembered peers.
	redialsPerPass = 8
	// A /dnsaddr name may lead to others, this deep.
	maxDNSDepth = 4
)

// redialLoop dials the peers whose addresses the node already has, for as long
// as it runs: join addresses while it is short of neighbours, remembered peers
// while it has chosen none, and lost ones always, which is what mends a partition.
func (s *Swarm) redialLoop() {
	for pause := minRedialPause; ; pause = min(2*pause, maxRedialPause) {
		var dials sync.WaitGroup
		known := s.book.lost()
		if s.vacancies() == degree {
			known = append(known, s.book.remembered(redialsPerPass)...)
		}
		for _, info := range known {
			dials.Go(func() { s.adopt(info) })
		}
		for _, addr := range s.addrs.join {
			if s.vacancies() > 0 {
				dials.Go(func() { s.joinThrough(addr) })
			} else {
				s.warnings.clear(addr.String())
			}
		}
		dials.Wait()
		if !s.sleep(minRedialPause/4, nil) || !s.sleep(jitter(pause), s.redialNow) {
			return
		}
	}
}

// dial connects to a peer. It returns nil and no error if that works but the
// peer is no member, or is reached only through a relay so far.
func (s *Swarm) dial(info peer.AddrInfo) (*neighbour, error) {
	ctx, cancel := context.WithTimeout(network.WithAllowLimitedConn(s.ctx, "hole punching follows"), dialTimeout)
	defer cancel()
	if err := endpoint.Connect(ctx, s.host, info); err != nil {
		return nil, err
	}
	if !s.speaks(info.ID, "blocks") {
		return nil, nil
	}
	return s.neighbour(info.ID), nil
}

func (s *Swarm) speaks(p peer.ID, name string) bool {
	id, _ := s.host.Peerstore().FirstSupportedProtocol(p, s.protocol(name))
	return id != ""
}

// joinThrough connects to what a join address stands for, or warns why not.
func (s *Swarm) joinThrough(addr ma.Multiaddr) {
	code, reason := s.tryJoin(addr)
	if code == "" {
		s.warnings.clear(addr.String())
	} else if s.ctx.Err() == nil {
		s.warnings.set(addr.String(), Warning{code, fmt.Sprintf("cannot join through %s: %s", addr, reason)})
	}
}

func (s *Swarm) tryJoin(addr ma.Multiaddr) (code, reason string) {
	peers, err := s.resolve(addr)
	if err != nil {
		return "join-failed", err.Error()
	}
	// One list of seeds may be given to all, the seeds included.
	peers = slices.DeleteFunc(peers, func(info peer.AddrInfo) bool { return info.ID == s.host.ID() })
	if slices.ContainsFunc(peers, func(info peer.AddrInfo) bool { return s.neighbours.get(info.ID) != nil }) {
		return "", ""
	}
	for _, info := range sample(peers, 3) {
		if code, reason = s.tryPeer(info); code == "" {
			break
		}
	}
	return code, reason
}

func (s *Swarm) tryPeer(info peer.AddrInfo) (code, reason string) {
	if s.neighbours.banned(info.ID) {
		return "join-failed", "it misbehaved, and is shut out for a few minutes"
	}
	n, err := s.dial(info)
	switch {
	case err != nil:
		err = endpoint.Diagnose(s.ctx, info.Addrs[0], s.config.SwarmKey, err)
		if errors.As(err, new(endpoint.KeyError)) {
			return "wrong-key", err.Error()
		}
		return "join-failed", err.Error()
	case n != nil:
		return "", ""
	case s.speaks(info.ID, "blocks") && s.host.Network().Connectedness(info.ID) == network.Limited:
		return "join-failed", "it is behind NAT, and no direct connection has opened yet: join through a seed or another reachable member"
	}
	defer s.disconnect(info.ID)
	return s.explainStranger(info.ID)
}

// resolve returns the peers that an address stands for. Names are looked up
// each time, so that a swarm can move its seeds.
func (s *Swarm) resolve(addr ma.Multiaddr) ([]peer.AddrInfo, error) {
	ctx, cancel := context.WithTimeout(s.ctx, dialTimeout)
	defer cancel()
	var whole []ma.Multiaddr
	var failure error
	level := []ma.Multiaddr{addr}
	for range maxDNSDepth {
		var next []ma.Multiaddr
		for _, a := range sample(level, 16) {
			if transport, id := peer.SplitAddr(a); endpoint.IsDNSAddr(a) {
				found, err := s.env.resolver.Resolve(ctx, a)
				next, failure = append(next, found...), errors.Join(failure, err)
			} else if id != "" && len(transport) > 0 {
				whole = append(whole, a)
			}
		}
		level = next
	}
	switch {
	case len(whole) > 0:
		return peer.AddrInfosFromP2pAddrs(whole...)
	case failure != nil:
		return nil, errors.New("the name does not resolve: check its spelling, and this machine's DNS")
	}
	return nil, errors.New("the name lists no node: _dnsaddr.NAME needs a TXT record dnsaddr=/ip4/HOST/tcp/PORT/p2p/ID")
}
