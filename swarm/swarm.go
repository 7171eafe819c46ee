// Package swarm moves opaque blocks between peers, at a cost to each that does
// not grow with their number.
//
// Nobody receives everything. Neighbours announce the blocks that they hold, and
// a node admits a budget of those announcements by lottery. It fetches each
// admitted block from the neighbour, checks it, and only then announces it in
// turn. A node that is short asks its neighbours what else they have.
package swarm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p"
	dht "github.com/libp2p/go-libp2p-kad-dht"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/protocol"
	madns "github.com/multiformats/go-multiaddr-dns"

	"starling/swarm/internal/endpoint"
	"starling/swarm/internal/meter"
	"starling/swarm/internal/shelf"
	"starling/swarm/internal/wire"
)

const (
	shelfBlocks = 4096
	shelfBytes  = 16 << 20
	// A seed's blocks are fetched at once or never, and its machine may be tiny.
	seedShelfBytes = 4 << 20
)

// A Swarm is one node's membership of a swarm. Its methods are safe for
// concurrent use, and none but Close waits for the network.
type Swarm struct {
	config Config
	env    environment
	addrs  addresses
	id     string
	log    *slog.Logger

	host *meter.Host
	dht  *dht.IpfsDHT

	neighbours   *neighbours
	book         *addressBook
	budget       *budget
	shelf        *shelf.Shelf
	uploads      *uploads
	outbox       chan wire.Announcement // own blocks, waiting to be announced
	shortage     shortage
	reachability atomic.Int32 // a network.Reachability
	counters     counters
	warnings     warnings

	searchNow, redialNow, saveNow signal

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	closing sync.RWMutex // orders work.Add before work.Wait
	work    sync.WaitGroup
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
	s := &Swarm{
		config: config, env: env, addrs: addrs,
		id:         ID(config.Name, config.SwarmKey),
		log:        config.Logger,
		neighbours: newNeighbours(),
		budget:     newBudget(config.Seed, config.MaxBandwidth),
		shelf:      newShelf(config.Seed),
		uploads:    newUploads(config.Seed, config.MaxBandwidth),
		outbox:     make(chan wire.Announcement, publishBurst),
		shortage:   shortage{signal: newSignal()},
		warnings:   warnings{log: config.Logger},
		searchNow:  newSignal(),
		redialNow:  newSignal(),
		saveNow:    newSignal(),
	}
	h, err := endpoint.New(endpoint.Options{
		Key: config.Key, SwarmKey: config.SwarmKey, Advertise: addrs.advertise,
		Loopback: s.loopback(), Seed: config.Seed, MaxPeers: maxPeers,
		Named: slices.Concat(addrs.join, addrs.bootstrap), Refuse: s.neighbours.banned, Extra: env.options,
	})
	if err != nil {
		return nil, err
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.host = meter.Wrap(s.ctx, h, config.MaxBandwidth)
	s.close = sync.OnceValue(func() error { return s.stop(h) })
	if err := s.start(); err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

func newShelf(seed bool) *shelf.Shelf {
	if seed {
		return shelf.New(shelfBlocks, seedShelfBytes)
	}
	return shelf.New(shelfBlocks, shelfBytes)
}

func (s *Swarm) start() error {
	s.loadAddressBook()
	s.host.SetStreamHandler(helloProtocol, s.serveHello)
	s.host.SetStreamHandler(s.protocol("blocks"), s.serve)
	for _, step := range []func() error{s.watchConnections, s.startGossip, s.startDHT, s.listen, s.startPublic} {
		if err := step(); err != nil {
			return err
		}
	}
	for _, loop := range []func(){s.catchUpLoop, s.redialLoop, s.searchLoop, s.probeLoop, s.warnLoop, s.saveLoop, s.lanLoop} {
		s.spawn(loop)
	}
	return nil
}

func (s *Swarm) listen() error {
	if len(s.addrs.listen) > 0 {
		return endpoint.Listen(s.host, s.addrs.listen)
	}
	port, err := endpoint.ListenEverywhere(s.host, s.book.lastPort(), s.config.SwarmKey != nil)
	s.book.setPort(port)
	return err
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
	a := wire.Announce(tag, block)
	s.budget.remember(a)
	s.shelf.Put(a, block)
	if s.budget.mayPublish() {
		select {
		case s.outbox <- a:
			return nil
		default:
		}
	}
	s.counters.unannounced.Add(1)
	return nil
}

// SetAppetite says how many blocks a second the node can use. Zero, for a
// paused node, leaves a trickle to forward. A seed's appetite is fixed.
func (s *Swarm) SetAppetite(blocksPerSecond float64) { s.budget.setAppetite(blocksPerSecond) }

// Close leaves the swarm. Want and Check are not called once it has returned.
func (s *Swarm) Close() error { return s.close() }

func (s *Swarm) stop(h host.Host) error {
	s.closing.Lock()
	s.cancel()
	s.closing.Unlock()
	var err error
	if s.dht != nil {
		err = s.dht.Close()
	}
	err = errors.Join(err, h.Close())
	s.work.Wait()
	return err
}

// protocol names one of this swarm's protocols. Nodes of another swarm or
// version share none of them, so they never exchange a block or a route.
func (s *Swarm) protocol(name string) protocol.ID {
	return protocol.ID(fmt.Sprintf("/starling/%s/%d/%s", s.id, s.env.version, name))
}

func (s *Swarm) loopback() bool { return endpoint.AllLoopback(s.addrs.listen) }
