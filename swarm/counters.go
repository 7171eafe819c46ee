package swarm

import (
	"sync/atomic"
	"time"

	pubsub "github.com/libp2p/go-libp2p-pubsub"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
)

// counters are described at Traffic and Drops.
type counters struct {
	published, offered, accepted, served      atomic.Uint64
	unwanted, overBudget, flooded, malformed  atomic.Uint64
	unfetched, ignored, rejected, unannounced atomic.Uint64
	queueFull                                 atomic.Uint64
}

func (c *counters) drops() Drops {
	return Drops{
		Unwanted: c.unwanted.Load(), OverBudget: c.overBudget.Load(), Flooded: c.flooded.Load(),
		Malformed: c.malformed.Load(), Unfetched: c.unfetched.Load(), Ignored: c.ignored.Load(),
		Rejected: c.rejected.Load(), Unannounced: c.unannounced.Load(), QueueFull: c.queueFull.Load(),
	}
}

// A dropTracer counts what gossipsub loses to full queues, which it otherwise
// does in silence.
type dropTracer struct {
	drops *atomic.Uint64
}

func (t dropTracer) DropRPC(*pubsub.RPC, peer.ID) { t.drops.Add(1) }

func (t dropTracer) RejectMessage(_ *pubsub.Message, reason string) {
	if reason == pubsub.RejectValidationQueueFull || reason == pubsub.RejectValidationThrottled {
		t.drops.Add(1)
	}
}

func (dropTracer) OnNewOutboundStream(peer.ID, protocol.ID)             {}
func (dropTracer) OnClosedOutboundStream(peer.ID)                       {}
func (dropTracer) Join(string)                                          {}
func (dropTracer) Leave(string)                                         {}
func (dropTracer) Graft(peer.ID, string)                                {}
func (dropTracer) Prune(peer.ID, string)                                {}
func (dropTracer) ValidateMessage(*pubsub.Message)                      {}
func (dropTracer) DeliverMessage(*pubsub.Message)                       {}
func (dropTracer) DuplicateMessage(*pubsub.Message)                     {}
func (dropTracer) UndeliverableMessage(*pubsub.Message)                 {}
func (dropTracer) ThrottlePeer(peer.ID)                                 {}
func (dropTracer) RecvRPC(*pubsub.RPC)                                  {}
func (dropTracer) SendRPC(*pubsub.RPC, peer.ID)                         {}
func (dropTracer) SendRPCCompleted(*pubsub.RPC, peer.ID, time.Duration) {}
