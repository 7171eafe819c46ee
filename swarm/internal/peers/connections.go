package peers

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/event"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/p2p/host/eventbus"

	"starling/swarm/internal/endpoint"
	"starling/swarm/internal/wire"
	"starling/swarm/internal/work"
)

const (
	// Transports take 30 seconds or more to notice a dead link, and TCP as long
	// again to resume on a mended one. So a neighbour that has been silent this
	// long is pinged, and dropped if it does not answer.
	maxSilence    = 10 * time.Second
	probeInterval = 2 * time.Second

	DialTimeout = 8 * time.Second
)

// A Watcher keeps the set of neighbours, and the book, in step with the host's connections.
type Watcher struct {
	*Requests
	Book    *Book
	Greeter *Greeter

	reachability atomic.Int32
	relayed      atomic.Pointer[time.Time]
}

// Start watches until the swarm closes.
func (w *Watcher) Start() error {
	events, err := w.Host.EventBus().Subscribe([]any{
		new(event.EvtPeerIdentificationCompleted),
		new(event.EvtPeerConnectednessChanged),
		new(event.EvtLocalReachabilityChanged),
	}, eventbus.BufSize(64))
	if err != nil {
		return err
	}
	context.AfterFunc(w.Host.Work, func() { _ = events.Close() })
	w.Host.Work.Go(func() {
		for e := range events.Out() {
			w.handle(e)
		}
	})
	w.Host.Work.Go(w.probeLoop)
	return nil
}

// Reachability says whether peers have been able to dial this node.
func (w *Watcher) Reachability() network.Reachability {
	return network.Reachability(w.reachability.Load())
}

// MetOnlyByRelay reports whether the last member to be met, within so long, was reached only through a relay.
func (w *Watcher) MetOnlyByRelay(within time.Duration) bool {
	at := w.relayed.Load()
	return at != nil && time.Since(*at) < within
}

func (w *Watcher) handle(e any) {
	switch e := e.(type) {
	case event.EvtPeerIdentificationCompleted:
		if slices.Contains(e.Protocols, w.Host.Protocol("blocks")) {
			w.meet(e)
		}
	case event.EvtPeerConnectednessChanged:
		w.forgetIfGone(e.Peer)
	case event.EvtLocalReachabilityChanged:
		w.reachability.Store(int32(e.Reachability))
		w.Host.Log.Debug("reachability changed", "now", e.Reachability)
	}
}

// meet notes a member's addresses. libp2p itself keeps only the public ones of a
// peer that calls from a public address, but its LAN's other members need the rest.
func (w *Watcher) meet(e event.EvtPeerIdentificationCompleted) {
	n, stat := w.Admit(e.Peer), e.Conn.Stat()
	if n == nil {
		if stat.Limited {
			w.relayed.Store(new(time.Now()))
		}
		return
	}
	w.relayed.Store(nil)
	n.listed.Store(new(fewBest(endpoint.Hearsay(e.ListenAddrs, false))))
	w.Book.note(w.Addresses(n), w.Host.Dialled(e.Peer))
	if len(w.All()) <= Degree {
		w.Book.saveNow.Raise() // the first few matter most after a crash
	}
	if stat.Limited {
		return
	}
	// A peer that dials in again may have crashed, and libp2p would go on choosing its older connections
	// until they time out. But two peers that dial each other at once get two good connections.
	replaced := w.Greeter.noteProcess(e.Peer, e.AgentVersion)
	for _, conn := range w.Host.Network().ConnsToPeer(e.Peer) {
		older := stat.Opened.Sub(conn.Stat().Opened)
		if stat.Direction == network.DirInbound && (older > DialTimeout || older > 0 && replaced) {
			w.Host.Work.Go(func() { _ = conn.Close() })
		}
	}
}

// probeLoop drops neighbours that have gone without a word, or are too many.
func (w *Watcher) probeLoop() {
	for w.Host.Work.Sleep(probeInterval, nil) {
		for _, n := range w.All() {
			w.forgetIfGone(n.Peer)
			if n.Silence() > work.Jitter(maxSilence) && n.probing.TryLock() {
				w.Host.Work.Go(func() { w.probe(n) })
			}
		}
		if all := w.All(); len(all) > Max {
			inbound := slices.DeleteFunc(all, func(n *Neighbour) bool { return w.Host.Dialled(n.Peer) })
			w.Shed(inbound, MaxInbound, InboundWorth(inbound))
		}
	}
}

func (w *Watcher) probe(n *Neighbour) {
	defer n.probing.Unlock()
	addresses, dialled := w.Addresses(n), w.Host.Dialled(n.Peer)
	_, err := Ask(w.Host.Work, w.Requests, n, wire.Request{Kind: wire.Ping}, func(b []byte) ([]byte, error) { return b, nil })
	if err == nil || w.Host.Work.Err() != nil || n.Silence() < maxSilence/2 || w.Get(n.Peer) != n {
		return
	}
	w.Host.Log.Debug("peer does not answer", "peer", n.Peer, "error", err)
	if dialled {
		w.Book.missing.Add(n.Peer, lostPeer{addresses, time.Now()})
	}
	w.Disconnect(n.Peer)
}

// InboundWorth keeps room for newcomers. Those from the most crowded origin
// go first, and then the oldest, who have had time to find other neighbours.
func InboundWorth(inbound []*Neighbour) func(*Neighbour) float64 {
	crowd := map[string]float64{}
	for _, n := range inbound {
		crowd[n.Origin]++
	}
	return func(n *Neighbour) float64 { return 1/(1+time.Since(n.Since).Hours()) - crowd[n.Origin] }
}
