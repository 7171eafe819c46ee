package discover

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	ma "github.com/multiformats/go-multiaddr"

	"starling/swarm/internal/endpoint"
	"starling/swarm/internal/peers"
	"starling/swarm/internal/work"
)

const (
	minRedialPause = time.Second
	maxRedialPause = 8 * time.Second
	// A pass dials this many remembered peers.
	redialsPerPass = 8
	// A /dnsaddr name may lead to others, this deep.
	maxDNSDepth, maxDNSAddresses = 4, 256
)

// redialLoop dials the peers whose addresses the node already has, for as long
// as it runs: join addresses while it is short of neighbours, remembered peers
// while it has chosen none, and lost ones always, which is what mends a partition.
func (f *Finder) redialLoop() {
	for pause := minRedialPause; ; pause = min(2*pause, maxRedialPause) {
		var dials sync.WaitGroup
		known := f.peers.Book.Lost()
		if f.peers.Vacancies() == peers.Degree {
			known = append(known, f.peers.Book.Remembered(redialsPerPass)...)
		}
		for _, info := range known {
			dials.Go(func() { f.adopt(info) })
		}
		for _, addr := range f.Join {
			if f.peers.Vacancies() > 0 {
				dials.Go(func() { f.report(addr.String(), f.joinThrough(addr)) })
			} else {
				f.report(addr.String(), nil)
			}
		}
		dials.Wait()
		if !f.host.Work.Sleep(minRedialPause/4, nil) || !f.host.Work.Sleep(work.Jitter(pause), f.alone) {
			return
		}
	}
}

// joinThrough connects to what a join address stands for, or says why not.
func (f *Finder) joinThrough(addr ma.Multiaddr) (failure *peers.Warning) {
	found, err := f.resolve(addr)
	if err != nil {
		failure = peers.Warnf("join-failed", "%v", err)
	}
	// One list of seeds may be given to all, the seeds included.
	found = slices.DeleteFunc(found, func(info peer.AddrInfo) bool { return info.ID == f.host.ID() })
	if slices.ContainsFunc(found, func(info peer.AddrInfo) bool { return f.peers.Get(info.ID) != nil }) {
		return nil
	}
	for _, info := range work.Sample(found, 3) {
		if failure = f.join(info); failure == nil {
			return nil
		}
	}
	if failure != nil {
		failure.Message = "cannot join through " + addr.String() + ": " + failure.Message
	}
	return failure
}

func (f *Finder) join(info peer.AddrInfo) *peers.Warning {
	if f.peers.Penalties.Banned(info.ID) {
		return peers.Warnf("join-failed", "it misbehaved, and is shut out for a few minutes")
	}
	h := f.host
	n, err := f.dial(h.Work, info)
	switch {
	case err != nil:
		code, text := endpoint.Diagnose(h.Work, info.Addrs[0], f.SwarmKey, err)
		return &peers.Warning{Code: code, Message: text}
	case n != nil:
		return nil
	case h.Speaks(info.ID, h.Protocol("blocks")) && h.Network().Connectedness(info.ID) == network.Limited:
		return peers.Warnf("join-failed", "it is behind NAT, and no direct connection has opened yet: join through a seed or another reachable member")
	}
	defer f.peers.Disconnect(info.ID)
	const versions = "it speaks version %d of the swarm protocol and this node version %d: upgrade starling %s"
	switch hello, err := f.peers.Greeter.Ask(h.Work, info.ID); {
	case err != nil:
		return peers.Warnf("join-failed", "it speaks libp2p but does not answer as a starling node: check the address")
	case hello.Version > h.Version:
		return peers.Warnf("wrong-version", versions, hello.Version, h.Version, "here")
	case hello.Version < h.Version:
		return peers.Warnf("wrong-version", versions, hello.Version, h.Version, "there")
	case hello.Swarm != h.Swarm:
		return peers.Warnf("wrong-swarm", "it is in the swarm %.64q and this node in %q: pass the same --swarm", hello.Name, h.Name)
	}
	return peers.Warnf("join-failed", "the connection did not last")
}

// resolve returns the peers that an address stands for. Names are looked up
// each time, so that a swarm can move its seeds.
func (f *Finder) resolve(addr ma.Multiaddr) ([]peer.AddrInfo, error) {
	ctx, cancel := context.WithTimeout(f.host.Work, peers.DialTimeout)
	defer cancel()
	whole, failure := []ma.Multiaddr{addr}, error(nil)
	if endpoint.IsDNSAddr(addr) {
		whole, failure = swarm.ResolverFromMaDNS{Resolver: f.Resolver}.ResolveDNSAddr(ctx, "", addr, maxDNSDepth, maxDNSAddresses)
	}
	whole = slices.DeleteFunc(whole, func(a ma.Multiaddr) bool {
		transport, id := peer.SplitAddr(a)
		return id == "" || len(transport) == 0 || endpoint.IsDNSAddr(a)
	})
	switch {
	case len(whole) > 0:
		return peer.AddrInfosFromP2pAddrs(whole...)
	case failure != nil:
		return nil, errors.New("the name does not resolve: check its spelling, and this machine's DNS")
	}
	return nil, errors.New("the name lists no node: _dnsaddr.NAME needs a TXT record dnsaddr=/ip4/HOST/tcp/PORT/p2p/ID")
}
