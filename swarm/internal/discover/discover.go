// Package discover finds a node its neighbours: by the addresses that it was given or
// remembers, by the swarm's own DHT, by introductions, on the local network and in public.
package discover

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	ma "github.com/multiformats/go-multiaddr"
	madns "github.com/multiformats/go-multiaddr-dns"

	"starling/identity"
	"starling/swarm/internal/peers"
	"starling/swarm/internal/wire"
	"starling/swarm/internal/work"
)

// Config is the part of a swarm.Config that says where to look.
type Config struct {
	Join, Bootstrap, Advertise []ma.Multiaddr
	Public, LAN                bool
	Visitor                    bool
	Loopback                   bool // the node listens nowhere else
	Resolver                   *madns.Resolver
	SwarmKey                   *identity.SwarmKey
}

// A Finder runs the ways of finding peers, and holds what they share: dialling, and saying what failed.
type Finder struct {
	Config
	Search *Search

	peers    *peers.Watcher
	host     *peers.Host
	warnings sync.Map // subject → *peers.Warning
	alone    work.Signal
	public   []*public
	closers  []io.Closer
}

// New returns a finder that serves its protocols, but looks for nobody until Start.
func New(config Config, watcher *peers.Watcher) (f *Finder, err error) {
	f = &Finder{Config: config, peers: watcher, host: watcher.Host, alone: make(work.Signal, 1)}
	if f.Search, err = newSearch(f); err != nil {
		return nil, err
	}
	f.closers = append(f.closers, f.Search.dht)
	if f.Public {
		err = f.openDirectories()
	}
	watcher.OnChange = append(watcher.OnChange, func(count int, joined *peers.Neighbour) {
		if count == 0 {
			f.alone.Raise()
		} else if count == 1 && joined != nil {
			f.Search.now.Raise()
		}
	})
	return f, err
}

// Start looks for peers until the swarm closes.
func (f *Finder) Start() {
	f.host.Work.Go(f.redialLoop)
	f.host.Work.Go(f.Search.loop)
	if f.LAN {
		f.host.Work.Go(f.lanLoop)
	}
	rendezvous := wire.Announce(nil, []byte("starling rendezvous "+f.host.Swarm)).Digest
	for _, p := range f.public {
		f.host.Work.Go(func() { p.findLoop(rendezvous) })
		if !f.Visitor {
			f.host.Work.Go(func() { p.enterLoop(rendezvous) })
		}
		if f.host.Listed {
			f.host.Work.Go(func() { p.enterLoop(listedKey) })
		}
	}
}

// Close stops the DHTs.
func (f *Finder) Close() (err error) {
	for _, dht := range f.closers {
		err = errors.Join(err, dht.Close())
	}
	return err
}

// dial connects to a peer. It returns nil and no error if that works but the
// peer is no member, or is reached only through a relay so far.
func (f *Finder) dial(ctx context.Context, info peer.AddrInfo) (*peers.Neighbour, error) {
	h := f.host
	ctx, cancel := context.WithTimeout(network.WithAllowLimitedConn(ctx, "hole punching follows"), peers.DialTimeout)
	defer cancel()
	// libp2p would refuse, for up to five minutes, an address that has failed before.
	h.Network().(*swarm.Swarm).Backoff().Clear(info.ID)
	if err := h.Connect(ctx, info); err != nil || !h.Speaks(info.ID, h.Protocol("blocks")) {
		return nil, err
	}
	return f.peers.Admit(info.ID), nil
}

// adopt makes a peer one of the chosen neighbours, if it can be dialled. Only
// such neighbours count, since anyone can dial in a hundred times.
func (f *Finder) adopt(info peer.AddrInfo) bool {
	n, err := f.dial(f.host.Work, info)
	if n == nil {
		f.host.Log.Debug("no direct connection", "peer", info.ID, "error", err)
		return false
	}
	f.peers.Book.Found(n.Peer)
	chosen := f.host.Dialled(n.Peer) && f.peers.Choose(n)
	if chosen {
		f.host.ConnManager().Protect(n.Peer, peers.ChosenTag)
	}
	return chosen
}

// report says how the last attempt at something went: nil if well.
func (f *Finder) report(subject string, warning *peers.Warning) {
	if f.host.Work.Err() == nil { // at closing, everything fails
		f.warnings.Store(subject, warning)
	}
}

// Warnings says which ways are failing, and why the node is alone if it is.
func (f *Finder) Warnings() (list []*peers.Warning) {
	for _, value := range f.warnings.Range {
		if warning := value.(*peers.Warning); warning != nil {
			list = append(list, warning)
		}
	}
	slices.SortFunc(list, func(a, b *peers.Warning) int { return strings.Compare(a.Message, b.Message) })
	if len(f.peers.All()) == 0 {
		list = append(list, peers.Warnf("no-peers", "no peer is connected: %s", f.whyAlone()))
	}
	return list
}

func (f *Finder) whyAlone() string {
	switch {
	case len(f.Join) == 1 && strings.HasSuffix(f.Join[0].String(), f.host.ID().String()):
		return "the --join address has this node's own ID; if it is another node's, the two share a key, and one needs a new --home"
	case f.peers.MetOnlyByRelay(maxEntryPause + 2*maxPublicPause): // by when it has been tried again
		return "a member was found, but only through a relay, which carries no groups: both are behind NAT, and no hole has opened between " +
			"their routers; the node keeps trying, but if this lasts, forward a port to either, or run `starling seed` on a machine with an open port"
	case len(f.Join) > 0:
		return "no --join address has led to a member, and the node keeps trying"
	case f.Public:
		return "the public networks have led to no reachable member, and the node keeps looking; a swarm needs one, such as `starling seed --public` on a machine with an open port"
	case f.LAN:
		return "no member has answered on the local network, and the node keeps asking"
	case len(f.peers.Book.Remembered(1)) > 0:
		return "no remembered peer answers, and the node keeps trying; --join gives it another"
	}
	return "the node is waiting for others to join it; to look for them, pass --join, --lan or --public"
}
