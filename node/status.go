package node

import (
	"slices"

	"starling/node/internal/report"
	"starling/swarm"
)

type (
	// Status is a node at a glance.
	Status = report.Status
	// Snapshot is a Status with the node's curves, peers and recent groups.
	Snapshot = report.Snapshot
	// Phase is what a node is doing, such as "generating" or "paused".
	Phase = report.Phase
	// Warning is something wrong that a user can put right.
	Warning = report.Warning
	// Round is the figures of one round, as in metrics.jsonl.
	Round = report.Round
	// Evaluation is the held-out accuracy after some rounds.
	Evaluation = report.Evaluation
)

// Summary is what a node has achieved, earlier runs included. An accuracy is nil
// if it was not measured.
type Summary struct {
	ID                   string   `json:"id"`
	Model                string   `json:"model"`
	Rounds               int      `json:"rounds"`
	HeldOutBefore        *float64 `json:"heldout_before"`
	HeldOutSupervised    *float64 `json:"heldout_supervised,omitempty"` // after the supervised steps
	HeldOutAfter         *float64 `json:"heldout_after"`                // at the latest evaluation
	HeldOutRound         int      `json:"heldout_round"`                // when that was: a signal does not wait for a slow one
	LenientBefore        *float64 `json:"lenient_before"`               // counting right answers in any format
	LenientAfter         *float64 `json:"lenient_after"`
	GroupsReceived       int64    `json:"groups_received"`
	GroupsTrainedForeign int64    `json:"groups_trained_foreign"`
}

// Summary returns what the node has achieved so far.
func (n *Node) Summary() Summary {
	received := n.exchange.Stats().Received
	n.mu.Lock()
	defer n.mu.Unlock()
	held := n.state.HeldOut
	return Summary{
		ID: n.key.ID().String(), Model: n.config.Model.Name, Rounds: n.state.Round,
		HeldOutBefore: accuracy(held.Before), HeldOutSupervised: accuracy(held.Supervised), HeldOutAfter: accuracy(held.Now),
		HeldOutRound: valueOr(held.Now, Evaluation{}).Round, LenientBefore: lenient(held.Before), LenientAfter: lenient(held.Now),
		GroupsReceived: n.state.Received + received, GroupsTrainedForeign: n.state.TrainedForeign,
	}
}

// Status never waits for training.
func (n *Node) Status() Status {
	status, _ := n.status()
	return status
}

func (n *Node) status() (s Status, neighbours []string) {
	s, neighbours = n.ownStatus(), []string{}
	stats := n.exchange.Stats()
	s.GroupsPublished += stats.Published
	s.GroupsReceived += stats.Received
	s.GroupsPooled, s.GroupsDropped = stats.Pooled, stats.Dropped
	s.Warnings = append(s.Warnings, n.exchange.Warnings()...)
	if n.swarm != nil {
		network := n.swarm.Status()
		s.Swarm, s.Peers = network.Name, len(network.Peers)
		s.Reachability, s.MessagesDropped = network.Reachability, messagesDropped(network.Drops)
		s.Addresses = append(s.Addresses, network.Addresses...)
		s.BytesIn, s.BytesOut = int64(network.Traffic.BytesIn), int64(network.Traffic.BytesOut)
		for _, w := range network.Warnings {
			s.Warnings = append(s.Warnings, Warning{Code: w.Code, Message: w.Text})
		}
		for _, peer := range network.Peers {
			neighbours = append(neighbours, peer.ID)
		}
	}
	return s, neighbours
}

// messagesDropped leaves out what the exchange counts by its own, finer, reasons.
func messagesDropped(d swarm.Drops) map[string]int64 {
	return map[string]int64{
		"over_budget": int64(d.OverBudget), "flooded": int64(d.Flooded), "malformed": int64(d.Malformed),
		"unfetched": int64(d.Unfetched), "queue_full": int64(d.QueueFull),
	}
}

// ownStatus leaves out what the exchange and the swarm know.
func (n *Node) ownStatus() Status {
	paused, _ := n.gate.get()
	n.mu.Lock()
	defer n.mu.Unlock()
	held := n.state.HeldOut
	s := Status{
		ID: n.key.ID().String(), Model: n.config.Model.Name, Device: n.info.Device, Precision: n.info.Precision,
		Rule: n.config.Training.Rule, Round: n.state.Round, Phase: n.phase, Addresses: []string{},
		GroupsPublished: n.state.Published, GroupsReceived: n.state.Received, GroupsTrainedForeign: n.state.TrainedForeign,
		HeldOutBefore: accuracy(held.Before), HeldOutNow: accuracy(held.Now), HeldOutBest: accuracy(held.Best),
		PeakMemory: n.peakMemory, Started: n.started, Warnings: n.health.Warnings(),
	}
	if n.policy != nil {
		s.Plan, s.PlannedMemory = n.info.Plan.String(), n.info.Plan.Bytes
		if paused && s.Phase != report.Stopped {
			s.Phase = report.Paused
		}
	}
	return s
}

// Snapshot never waits for training. What its maps and pointers hold is shared,
// and must not be changed.
func (n *Node) Snapshot() Snapshot {
	s := Snapshot{Teachers: n.exchange.Teachers(), Groups: n.exchange.Recent()}
	s.Status, s.Neighbours = n.status()
	n.mu.Lock()
	defer n.mu.Unlock()
	s.Last = n.last
	s.Rounds = slices.Clone(n.state.History.Rounds)
	s.Evaluations = slices.Clone(n.state.History.Evaluations)
	return s
}
