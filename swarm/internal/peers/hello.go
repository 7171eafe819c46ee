package peers

import (
	"context"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"starling/swarm/internal/wire"
	"starling/swarm/internal/work"
)

const (
	// helloProtocol is the one protocol that every swarm and version shares.
	helloProtocol = "/starling/hello"
	// maxClockOffset is how far a clock may be from its neighbours' unreported.
	maxClockOffset = 10 * time.Minute
	// A greeting is asked for again while it causes a warning or has a note, which may
	// change, and once when its sender has had time to know this node.
	regreetInterval = 15 * time.Second
)

// A Greeter exchanges greetings, and tells from them what is wrong with this node.
type Greeter struct {
	*Set
	processes *lru.Cache[peer.ID, processes]
}

// A greeting is what a neighbour said.
type greeting struct {
	wire.Hello
	clockOffset time.Duration // how far this node's clock is ahead of the neighbour's
}

// processes are the last two seen with one key, by the random part of their user agents.
type processes struct {
	current, previous string
	alternated        time.Time
}

func NewGreeter(set *Set) *Greeter {
	g := &Greeter{Set: set, processes: work.NewCache[peer.ID, processes](2 * Max)}
	set.Host.SetStreamHandler(helloProtocol, g.serve)
	set.OnChange = append(set.OnChange, func(_ int, joined *Neighbour) {
		if joined != nil {
			g.greet(joined)
		}
	})
	set.Host.Work.Go(func() {
		for set.Host.Work.Sleep(regreetInterval, nil) {
			warned := len(g.Warnings()) > 0
			for _, n := range g.All() {
				if warned || n.Note() != nil || time.Since(n.Since) <= regreetInterval {
					g.greet(n)
				}
			}
		}
	})
	return g
}

// noteProcess reports whether another process has taken p's place. One that was restarted never
// comes back, so if it does, two are running with one key.
func (g *Greeter) noteProcess(p peer.ID, agent string) (replaced bool) {
	seen, known := g.processes.Get(p)
	if agent == seen.current {
		return false
	}
	replaced = known && time.Since(seen.alternated) > time.Minute // or the two would take turns for ever
	if agent == seen.previous {
		seen.alternated = time.Now()
	}
	g.processes.Add(p, processes{agent, seen.current, seen.alternated})
	return replaced
}

func (g *Greeter) serve(stream network.Stream) {
	h, asker := g.Host, stream.Conn().RemotePeer()
	hello := wire.Hello{Version: h.Version, Swarm: h.Swarm, Name: h.Name, Seed: h.Seed, Time: h.Now().Unix()}
	hello.About, hello.Listed = h.About, h.Listed
	if h.Note != nil {
		if note := h.Note(); len(note) <= wire.MaxNoteSize {
			hello.Note = note
		}
	}
	if seen, _ := g.processes.Peek(asker); !seen.alternated.IsZero() {
		hello.SharedKey = time.Since(seen.alternated) < time.Minute || len(h.Network().ConnsToPeer(asker)) > 1
	}
	_ = stream.SetDeadline(time.Now().Add(RequestTimeout))
	Finish(stream, wire.Send(stream, hello.Encode()))
}

// Ask returns the greeting of a connected peer, which need not be a member.
func (g *Greeter) Ask(ctx context.Context, p peer.ID) (hello wire.Hello, err error) {
	ctx = network.WithAllowLimitedConn(ctx, "hello")
	err = g.Host.converse(ctx, p, helloProtocol, 0, func(stream network.Stream) error {
		hello, err = wire.Receive(stream, wire.MaxHelloSize, wire.DecodeHello)
		return err
	})
	return hello, err
}

func (g *Greeter) greet(n *Neighbour) {
	g.Host.Work.Go(func() {
		if hello, err := g.Ask(g.Host.Work, n.Peer); err == nil {
			n.hello.Store(&greeting{hello, g.Host.Now().Sub(time.Unix(hello.Time, 0))})
		}
	})
}

// Warnings returns those that follow from the neighbours' greetings.
func (g *Greeter) Warnings() (list []*Warning) {
	var offsets []time.Duration
	var sharedKey bool
	for _, n := range g.All() {
		if hello := n.hello.Load(); hello != nil {
			offsets, sharedKey = append(offsets, hello.clockOffset), sharedKey || hello.SharedKey
		}
	}
	if sharedKey {
		list = append(list, Warnf("shared-key", "a peer sees another node with this node's key, as from a copied home, "+
			"so both lose groups: stop one, move its key file away, and make it a new one with `starling key show`"))
	}
	const clock = "this machine's clock is %v %s its peers': groups still flow, but check the date here and there"
	// Of two middle values the smaller counts, so that one wrong neighbour of two does not accuse this node.
	slices.Sort(offsets)
	switch n := len(offsets); {
	case n > 0 && offsets[(n-1)/2] > maxClockOffset:
		list = append(list, Warnf("clock", clock, offsets[(n-1)/2].Round(time.Minute), "ahead of"))
	case n > 0 && offsets[n/2] < -maxClockOffset:
		list = append(list, Warnf("clock", clock, -offsets[n/2].Round(time.Minute), "behind"))
	}
	return list
}
