package swarm

import (
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"time"

	pubsub "github.com/libp2p/go-libp2p-pubsub"
	pb "github.com/libp2p/go-libp2p-pubsub/pb"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"

	"starling/swarm/internal/endpoint"
	"starling/swarm/internal/wire"
)

const (
	// Gossipsub's own queues hold 32, and drop the rest of a burst.
	gossipQueue = 4 * publishBurst
	// maxGossipSize bounds one RPC. An announcement takes about 100 bytes.
	maxGossipSize = 4096
	// seenFor is short, since the budget remembers what was fetched.
	seenFor = 30 * time.Second
)

var errNotHeard = errors.New("the peer is muted, or over its limit")

func (s *Swarm) startGossip() error {
	router, err := pubsub.NewGossipSub(s.ctx, s.host,
		pubsub.WithGossipSubProtocols([]protocol.ID{s.protocol("gossip")}, func(feature pubsub.GossipSubFeature, _ protocol.ID) bool {
			return pubsub.GossipSubDefaultFeatures(feature, pubsub.GossipSubID_v11)
		}),
		pubsub.WithGossipSubParams(meshParams()),
		pubsub.WithPeerScore(s.scoreParams()),
		pubsub.WithFloodPublish(true),
		pubsub.WithMessageSignaturePolicy(pubsub.StrictNoSign),
		pubsub.WithNoAuthor(),
		pubsub.WithMessageIdFn(messageID),
		pubsub.WithSeenMessagesTTL(seenFor),
		pubsub.WithSubscriptionFilter(pubsub.NewAllowlistSubscriptionFilter(s.id)),
		pubsub.WithMaxMessageSize(maxGossipSize),
		pubsub.WithPeerOutboundQueueSize(gossipQueue),
		pubsub.WithValidateQueueSize(4*gossipQueue),
		pubsub.WithValidateWorkers(1),
		pubsub.WithAppSpecificRpcInspector(s.inspect),
		pubsub.WithRawTracer(dropTracer{&s.counters.queueFull}),
		pubsub.WithLogger(slog.New(slog.DiscardHandler)),
		pubsub.WithRPCLogger(slog.New(slog.DiscardHandler)),
	)
	if err != nil {
		return err
	}
	if err := router.RegisterTopicValidator(s.id, s.validate, pubsub.WithValidatorTimeout(2*s.transferTimeout(MaxBlockSize))); err != nil {
		return err
	}
	topic, err := router.Join(s.id)
	if err != nil {
		return err
	}
	// Blocks reach the node through the validator, so nothing subscribes.
	if _, err := topic.Relay(); err != nil {
		return err
	}
	s.spawn(func() { s.announceLoop(topic) })
	return nil
}

// messageID covers the whole message. An ID is marked as seen before it is
// validated, so if it were the claimed CID, junk could suppress the real thing.
func messageID(m *pb.Message) string {
	sum := sha256.Sum256(append([]byte(m.GetTopic()+"\x00"), m.Data...))
	return string(sum[:16])
}

func meshParams() pubsub.GossipSubParams {
	params := pubsub.DefaultGossipSubParams()
	// Nodes behind NAT have only reachable ones to graft, which must take them all.
	params.Dhi = 2 * maxPeers
	// Lazy gossip repairs losses, but here most messages are dropped on purpose.
	params.Dlazy, params.GossipFactor, params.HistoryGossip = 0, 0, 0
	params.PruneBackoff = 10 * time.Second
	return params
}

// scoreParams have no term for deliveries, since honest nodes forward little.
func (s *Swarm) scoreParams() (*pubsub.PeerScoreParams, *pubsub.PeerScoreThresholds) {
	const mutedScore = toleratedPenalty - mutePenalty
	params := &pubsub.PeerScoreParams{
		AppSpecificScore:  s.neighbours.score,
		AppSpecificWeight: 1,
		// A crowd at one address is left out of the mesh, but never muted.
		IPColocationFactorThreshold: endpoint.PeersPerAddress / 2,
		IPColocationFactorWeight:    -0.001,
		BehaviourPenaltyThreshold:   6,
		BehaviourPenaltyWeight:      -1,
		BehaviourPenaltyDecay:       0.9,
		DecayInterval:               5 * time.Second,
		DecayToZero:                 0.01,
		SeenMsgTTL:                  seenFor,
	}
	return params, &pubsub.PeerScoreThresholds{GossipThreshold: mutedScore, PublishThreshold: mutedScore, GraylistThreshold: mutedScore}
}

func (s *Swarm) announceLoop(topic *pubsub.Topic) {
	for {
		select {
		case a := <-s.outbox:
			// With no peers, Publish would report success.
			if len(topic.ListPeers()) > 0 && topic.Publish(s.ctx, a.Encode()) == nil {
				s.counters.published.Add(1)
			} else {
				s.counters.unannounced.Add(1)
			}
		case <-s.ctx.Done():
			return
		}
	}
}

// inspect sees every RPC before its messages are queued or marked as seen, so a
// flood neither fills the queue that all neighbours share nor hides their messages.
func (s *Swarm) inspect(from peer.ID, rpc *pubsub.RPC) error {
	n := s.neighbour(from)
	if n == nil {
		return errNotHeard
	}
	n.hear()
	count := max(len(rpc.Publish), 1)
	if !n.announcements.AllowN(time.Now(), count) {
		s.counters.flooded.Add(uint64(count))
		s.penalise(n, floodPenalty*float64(count))
		return errNotHeard
	}
	// Gossipsub forgets a subscription when an old connection closes after a new
	// one has opened, and the peer never repeats it. Every member subscribes.
	if len(rpc.Subscriptions) == 0 {
		rpc.Subscriptions = []*pb.RPC_SubOpts{{Subscribe: new(true), Topicid: &s.id}}
	}
	return nil
}

// validate takes an announcement through the lottery, the fetch and the check.
// Accepting it forwards it, so a node only announces what it can serve.
func (s *Swarm) validate(ctx context.Context, from peer.ID, message *pubsub.Message) pubsub.ValidationResult {
	if from == s.host.ID() {
		return pubsub.ValidationAccept
	}
	n := s.neighbours.get(from)
	if n == nil || !s.enter() {
		return pubsub.ValidationIgnore
	}
	defer s.work.Done()
	s.counters.offered.Add(1)

	a, err := wire.DecodeAnnouncement(message.Data)
	if err != nil {
		s.blame(n, err)
		return pubsub.ValidationReject
	}
	if !s.config.Want([]byte(a.Tag)) {
		s.counters.unwanted.Add(1)
		return pubsub.ValidationIgnore
	}
	// The slot comes first: a neighbour that stalls must not spend the budget.
	if n.resting() || !n.fetches.take() {
		s.counters.overBudget.Add(1)
		return pubsub.ValidationIgnore
	}
	defer n.fetches.release()
	switch s.budget.admitAnnounced(n.origin, a) {
	case overBudget:
		s.counters.overBudget.Add(1)
	case admitted:
		if s.fetch(ctx, n, []wire.Announcement{a}) == 1 {
			return pubsub.ValidationAccept
		}
	}
	return pubsub.ValidationIgnore
}
