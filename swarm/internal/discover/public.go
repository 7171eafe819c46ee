package discover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"starling/swarm/internal/endpoint"
	"starling/swarm/internal/peers"
	"starling/swarm/internal/wire"
	"starling/swarm/internal/work"
)

const (
	publicTimeout = time.Minute
	// The public networks are others' to pay for, so they are asked less and less often.
	minPublicPause = 2 * time.Second
	maxPublicPause = 2 * time.Minute
	// A node that has an address of its own waits this long for peers to test it, before it lists itself untested.
	reachabilityWait = 20 * time.Second

	// Most entries under a key are long dead, and anyone can add false ones. So a look-up takes them
	// all, dials many at once, and leaves those that failed alone for longer each time.
	maxEntries    = 2048
	entryDials    = 40
	minEntryPause = 30 * time.Second
	maxEntryPause = 16 * time.Minute
)

// A directory is a public network in which nodes enter their addresses under a key.
type directory interface {
	// enter lists this node, and says for how long that holds.
	enter(ctx context.Context, key wire.Digest) (time.Duration, error)
	// find reports entries, perhaps more than once. One may lack its ID, or its addresses.
	find(ctx context.Context, key wire.Digest, found func(peer.AddrInfo)) error
	// complete makes an entry fit to dial.
	complete(ctx context.Context, entry peer.AddrInfo) peer.AddrInfo
}

// A public meets members through one directory. Either of the two is enough.
type public struct {
	*Finder
	directory
	name    string
	started time.Time
	failed  *lru.Cache[string, failedEntry]
}

type failedEntry struct {
	at    time.Time
	pause time.Duration
}

// listedKey is where the members of swarms that chose to be listed enter themselves, besides their swarm's key.
var listedKey = wire.Announce(nil, []byte("starling listed swarms")).Digest

// openDirectories uses both networks, or those whose entry points the user has named.
func (f *Finder) openDirectories() error {
	add := func(name string, d directory) {
		f.public = append(f.public, &public{f, d, name, time.Now(), work.NewCache[string, failedEntry](2 * maxEntries)})
	}
	usual := len(f.Bootstrap) == 0
	entries := slices.DeleteFunc(slices.Clone(f.Bootstrap), endpoint.IsBitTorrent)
	if usual || len(entries) > 0 {
		d, err := openIPFS(f, entries)
		if err != nil {
			return err
		}
		add("IPFS", d)
	}
	if entries = ma.FilterAddrs(f.Bootstrap, endpoint.IsBitTorrent); usual || len(entries) > 0 {
		add("BitTorrent", newBitTorrent(f, entries))
	}
	return nil
}

// dialable says which addresses a public network may have this node dial: only public ones, since hosts
// report the rest as scanning. A network whose named entry points are all private is the user's own.
func (f *Finder) dialable(entries []ma.Multiaddr) func(ma.Multiaddr) bool {
	private := len(entries) > 0 && !slices.ContainsFunc(entries, manet.IsPublicAddr)
	return func(addr ma.Multiaddr) bool {
		ip := endpoint.IP(addr)
		return ip.IsValid() && manet.IsPublicAddr(addr) || private && (ip.IsPrivate() || ip.IsLoopback() && f.Loopback)
	}
}

// enterLoop keeps the node listed under a key, while others can reach it.
func (p *public) enterLoop(key wire.Digest) {
	var entered []ma.Multiaddr
	var due time.Time
	for pause := minPublicPause; ; {
		if addrs := p.host.Addrs(); p.reachable(addrs) && (time.Now().After(due) || !slices.EqualFunc(addrs, entered, ma.Multiaddr.Equal)) {
			ctx, cancel := context.WithTimeout(p.host.Work, publicTimeout)
			holds, err := p.enter(ctx, key)
			cancel()
			p.reportContact(err)
			if pause = min(pause*3/2, maxPublicPause); err == nil {
				entered, due = addrs, time.Now().Add(holds)
			}
		}
		if !p.host.Work.Sleep(work.Jitter(pause), nil) {
			return
		}
	}
}

func (p *public) reachable(addrs []ma.Multiaddr) bool {
	switch reachability := p.peers.Reachability(); {
	case p.host.Seed || reachability == network.ReachabilityPublic || slices.ContainsFunc(addrs, endpoint.IsRelayed):
		return true
	case reachability == network.ReachabilityPrivate:
		return false
	}
	// Nobody may be there to test a swarm's first member. But an address that peers merely saw is a router's.
	own, _ := p.host.Network().InterfaceListenAddresses()
	return time.Since(p.started) > reachabilityWait &&
		(len(p.Advertise) > 0 || slices.ContainsFunc(own, p.dialable(p.Bootstrap)))
}

// findLoop dials the members listed under a key, while the node is short of neighbours.
func (p *public) findLoop(key wire.Digest) {
	for pause := minPublicPause; ; pause = min(pause*3/2, maxPublicPause) {
		ctx, cancel := context.WithTimeout(p.host.Work, publicTimeout)
		if p.peers.Vacancies() > 0 {
			_ = p.visit(ctx, key, func(info peer.AddrInfo) bool {
				if p.peers.Vacancies() <= 0 {
					cancel()
					return true
				}
				p.adopt(info)
				return p.peers.Get(info.ID) != nil
			})
		}
		cancel()
		if !p.host.Work.Sleep(work.Jitter(pause), nil) {
			return
		}
	}
}

// visit hands the entries under a key to meet, many at once, as they are found. That reports whether one was of use.
func (p *public) visit(ctx context.Context, key wire.Digest, meet func(peer.AddrInfo) bool) error {
	entries := make(chan peer.AddrInfo, maxEntries)
	var dials sync.WaitGroup
	var seen sync.Map
	for range entryDials {
		dials.Go(func() {
			for entry := range entries {
				name := fmt.Sprint(entry.ID, endpoint.Best(entry.Addrs))
				last, _ := p.failed.Get(name)
				if _, again := seen.LoadOrStore(name, true); again || ctx.Err() != nil || time.Since(last.at) < last.pause {
					continue
				}
				info := p.complete(ctx, entry)
				if info.ID != "" && info.ID != p.host.ID() && meet(info) {
					p.failed.Remove(name)
				} else if ctx.Err() == nil {
					p.failed.Add(name, failedEntry{time.Now(), min(max(2*last.pause, minEntryPause), maxEntryPause)})
				}
			}
		})
	}
	err := p.find(ctx, key, func(entry peer.AddrInfo) {
		select {
		case entries <- entry:
		default:
		}
	})
	if ctx.Err() == nil {
		p.reportContact(err)
	}
	close(entries)
	dials.Wait()
	return err
}

func (p *public) reportContact(err error) {
	var warning *peers.Warning
	if err != nil {
		warning = peers.Warnf("public", "the %s DHT cannot be reached, since %v: check the internet connection, "+
			"or name other entry points with --bootstrap", p.name, err)
	}
	p.report(p.name, warning)
}

// Listed calls found with the greeting and address of each node that answers, and says that its swarm is listed.
func (f *Finder) Listed(ctx context.Context, found func(wire.Hello, peer.AddrInfo)) error {
	var networks sync.WaitGroup
	errs := make([]error, len(f.public))
	for i, p := range f.public {
		networks.Go(func() {
			errs[i] = p.visit(ctx, listedKey, func(info peer.AddrInfo) bool {
				if _, err := f.dial(ctx, info); err != nil {
					return false
				}
				if hello, err := f.peers.Greeter.Ask(ctx, info.ID); err == nil && hello.Listed {
					found(hello, info)
				}
				return true
			})
		})
	}
	networks.Wait()
	if !slices.Contains(errs, nil) {
		return errors.New("no public network can be reached: check the internet connection, or name entry points with --bootstrap")
	}
	return nil
}
