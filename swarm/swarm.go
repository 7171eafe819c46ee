// Package swarm moves opaque blocks between peers, at a cost to each that does
// not grow with their number.
//
// Nobody receives everything. Neighbours announce the blocks that they hold, and
// a node admits a budget of those announcements by lottery. It fetches each
// admitted block from the neighbour, checks it, and only then announces it in
// turn. A node that is short asks its neighbours what else they have.
//
// Blocks that must last, and reach everyone, go in a [Library] instead.
package swarm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p"
	madns "github.com/multiformats/go-multiaddr-dns"

	"starling/swarm/internal/discover"
	"starling/swarm/internal/endpoint"
	"starling/swarm/internal/meter"
	"starling/swarm/internal/peers"
	"starling/swarm/internal/transfer"
	"starling/swarm/internal/wire"
	"starling/swarm/internal/work"
)

// A Swarm is one node's membership of a swarm. Its methods are safe for
// concurrent use, and only Close and those that take a context wait for the network.
type Swarm struct {
	config  Config
	host    *peers.Host
	peers   *peers.Watcher
	finder  *discover.Finder
	gossip  *transfer.Gossip
	catchUp *transfer.CatchUp
	close   func() error
}

// An environment is what a simulation replaces.
type environment struct {
	version  int
	now      func() time.Time // the wall clock, as told to peers
	resolver *madns.Resolver
	options  []libp2p.Option
}

func realWorld() environment {
	return environment{version: wire.Version, now: time.Now, resolver: madns.DefaultResolver}
}

// Join starts listening and returns. Peers are found in the background, for as
// long as it takes; Status says how that is going.
func Join(config Config) (*Swarm, error) { return join(config, realWorld()) }

func join(config Config, env environment) (*Swarm, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	config = config.withDefaults()
	addrs, _ := config.addresses() // validated above
	penalties, loopback := peers.NewPenalties(), endpoint.AllLoopback(addrs.listen)
	h, err := endpoint.New(endpoint.Options{
		Key: config.Key, SwarmKey: config.SwarmKey, Advertise: addrs.advertise,
		Loopback: loopback, Seed: config.Seed, MaxPeers: peers.Max,
		Named: slices.Concat(addrs.join, addrs.bootstrap), Refuse: penalties.Banned, Extra: env.options,
	})
	if err != nil {
		return nil, err
	}
	group := work.NewGroup()
	s := &Swarm{config: config, host: &peers.Host{
		Host: meter.Wrap(group, h, config.MaxBandwidth), Work: group, Log: config.Logger,
		Swarm: ID(config.Name, config.SwarmKey), Name: config.Name, Version: env.version,
		About: config.About, Note: config.Note, Listed: config.List, Seed: config.Seed, MaxBandwidth: config.MaxBandwidth, Now: env.now,
	}}
	s.close = sync.OnceValue(func() error { return group.Close(s.stop) })
	err = s.start(peers.NewSet(s.host, penalties), addrs, discover.Config{
		Join: addrs.join, Bootstrap: addrs.bootstrap, Public: config.Public, LAN: config.LAN,
		Loopback: loopback, Resolver: env.resolver, SwarmKey: config.SwarmKey, Advertise: addrs.advertise, Visitor: config.Visitor,
	})
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

// start puts every protocol in place, then listens, and only then looks for peers.
func (s *Swarm) start(set *peers.Set, addrs addresses, where discover.Config) error {
	var private string
	if s.config.SwarmKey != nil {
		private = s.config.Name
	}
	book, err := peers.OpenBook(s.config.Folder, s.host.Swarm, private)
	if err != nil {
		s.host.Log.Warn("starting without the remembered peers", "file", PeersFile, "error", err)
	}
	s.peers = &peers.Watcher{Requests: peers.NewRequests(set), Greeter: peers.NewGreeter(set), Book: book}
	blocks := transfer.New(s.peers.Requests)
	blocks.Want, blocks.Check = s.config.Want, s.check
	if library := s.config.Library; library != nil {
		blocks.ShareLibrary(library, library, s.receive)
	}
	s.catchUp = transfer.StartCatchUp(blocks)
	if s.gossip, err = transfer.StartGossip(blocks); err != nil {
		return err
	}
	if s.finder, err = discover.New(where, s.peers); err != nil {
		return err
	}
	if err := s.peers.Start(); err != nil {
		return err
	}
	if !where.Loopback && !s.config.Seed {
		follow, err := endpoint.FollowAutoNATv2(s.host.Work, s.host, len(addrs.advertise) > 0)
		if err != nil {
			return err
		}
		s.host.Work.Go(follow)
	}
	if len(addrs.listen) > 0 {
		book.Port, err = endpoint.Listen(s.host, addrs.listen, book.Port)
	} else {
		book.Port, err = endpoint.ListenEverywhere(s.host, book.Port, s.config.SwarmKey != nil)
	}
	if err != nil {
		return err
	}
	s.host.Work.Go(func() { book.SaveLoop(s.host.Work) })
	s.host.Work.Go(s.logWarnings)
	s.finder.Start()
	return nil
}

func (s *Swarm) check(ctx context.Context, n *peers.Neighbour, a wire.Announcement, data []byte) (passed, bad bool) {
	verdict := s.config.Check(ctx, Block{CID: a.Digest.CID(), Tag: []byte(a.Tag), Data: data, From: n.ID, Origin: n.Origin})
	return verdict == Accept, verdict == Reject
}

// Publish offers a block to the swarm. It fails only if the block is empty, or
// it or the tag is too large. The block may not be changed afterwards.
func (s *Swarm) Publish(tag, block []byte) error {
	if len(block) == 0 || len(block) > MaxBlockSize {
		return fmt.Errorf("a block must have 1 to %d bytes, not %d", MaxBlockSize, len(block))
	}
	if len(tag) > MaxTagSize {
		return fmt.Errorf("a tag may have at most %d bytes, not %d", MaxTagSize, len(tag))
	}
	s.gossip.Publish(tag, block)
	return nil
}

// SetIntake says how many blocks a second the node can use. Zero, for a
// paused node, leaves a trickle to forward. A seed's intake is fixed.
func (s *Swarm) SetIntake(blocksPerSecond float64) { s.gossip.Budget.SetIntake(blocksPerSecond) }

// CatchUp asks neighbours for about n recent blocks, which arrive through
// Check. Call it whenever the node is short: requests are merged and paced, and
// a node with a large intake gets several rounds' worth at once.
func (s *Swarm) CatchUp(n int) { s.catchUp.Request(n) }

// Close leaves the swarm. Want, Check and the Library are not called once it has returned.
func (s *Swarm) Close() error { return s.close() }

func (s *Swarm) stop() (err error) {
	if s.finder != nil {
		err = s.finder.Close()
	}
	return errors.Join(err, s.host.Close())
}
