package endpoint

import (
	"context"

	"github.com/libp2p/go-libp2p/core/event"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/p2p/host/eventbus"
)

// FollowAutoNATv2 returns a loop that reports the host's reachability as AutoNAT v2 finds it, until ctx ends.
// Call it before the host listens.
//
// libp2p's relays and DHT heed only the event of AutoNAT v1, which public peers are ceasing to serve. Members
// still serve it to each other, since it needs one peer where v2 needs several to agree on an address.
func FollowAutoNATv2(ctx context.Context, h host.Host, advertises bool) (loop func(), err error) {
	verdicts, err := h.EventBus().Emitter(new(event.EvtLocalReachabilityChanged), eventbus.Stateful)
	if err != nil {
		return nil, err
	}
	probes, err := h.EventBus().Subscribe(new(event.EvtHostReachableAddrsChanged))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = probes.Close() })
	tell := func(r network.Reachability) { _ = verdicts.Emit(event.EvtLocalReachabilityChanged{Reachability: r}) }
	// A host looks for a relay only after some verdict, and one that knows no public address of its own never gets any.
	tell(network.ReachabilityUnknown)
	return func() {
		for e := range probes.Out() {
			switch addrs := e.(event.EvtHostReachableAddrsChanged); {
			case len(addrs.Reachable) > 0:
				tell(network.ReachabilityPublic)
			case len(addrs.Unreachable) > 0 && len(addrs.Unknown) == 0 && !advertises: // v2 does not try advertised addresses
				tell(network.ReachabilityPrivate)
			}
		}
	}, nil
}
