package daemon

import (
	"sync"
	"time"

	"starling/node/internal/report"
	"starling/node/internal/settings"
	"starling/node/internal/stored"
	"starling/swarm"
)

// progress is how far training has come. The trainer holds mu to change it, and any other goroutine to read it.
type progress struct {
	mu         sync.Mutex
	phase      report.Phase
	finished   bool
	state      stored.State
	last       *report.Round
	peakMemory int64
}

func (p *progress) enter(phase report.Phase) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.phase = phase
}

func (p *progress) stop(finished bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.phase, p.finished = report.Stopped, finished
}

// Summary returns what the node has achieved so far.
func (n *Node) Summary() report.Summary {
	received := n.exchange.Stats().Received
	n.progress.mu.Lock()
	defer n.progress.mu.Unlock()
	state := &n.progress.state
	held := state.HeldOut
	if held.Round == 0 && (state.Round > 0 || held.Imitating) { // what was measured before training says nothing of its result
		held.Now = nil
	}
	s := report.Summary{
		ID: n.key.ID().String(), Model: n.config.Model.Name, Rounds: state.Round,
		HeldOutBefore: held.Accuracy(held.Before), HeldOutSupervised: held.Accuracy(held.Supervised), HeldOutAfter: held.Accuracy(held.Now),
		GroupsReceived: state.Received + received, GroupsTrainedForeign: state.TrainedForeign,
	}
	s.Teaching = n.teacherCounts()
	s.RewardBefore, s.RewardAfter = heldOutRewards(held)
	s.SupervisedSteps, s.SolutionsLeftOut = state.Imitated, state.Reading.LeftOut
	if steps := state.History.Steps; len(steps) > 0 {
		s.FirstLoss, s.LastLoss = steps[0].Loss, steps[len(steps)-1].Loss
	}
	if losses := state.History.HeldOutLosses; len(losses) > 1 {
		s.HeldOutLossBefore, s.HeldOutLossAfter = losses[0].Loss.Loss, losses[len(losses)-1].Loss.Loss
	}
	if s.HeldOutBefore != nil {
		s.LenientBefore = new(held.Before.Lenient)
	}
	if s.HeldOutAfter != nil {
		s.LenientAfter = new(held.Now.Lenient)
	}
	if held.Now != nil {
		s.HeldOutRound, s.Margin = held.Now.Round, held.Now.Margin()
	}
	return s
}

// Status never waits for training.
func (n *Node) Status() report.Status {
	stats := n.exchange.Stats()
	s := report.Status{
		ID: n.key.ID().String(), Model: n.config.Model.Name, Rule: n.config.Rule, Settings: settings.Flags(n.config), Started: n.started, Role: n.role(),
		GroupsPublished: stats.Published, GroupsReceived: stats.Received, GroupsDropped: stats.Dropped,
		GroupsPooled: n.exchange.Pooled(), Library: n.exchange.Library().Counts(), Addresses: []string{}, Warnings: []swarm.Warning{},
	}
	n.progress.addTo(&s)
	s.Teaching = n.teacherCounts()
	if n.run != nil && n.run.Policy != nil {
		info := n.run.Policy.Info()
		s.Device, s.Precision, s.Plan, s.PlannedMemory = info.Device, info.Precision, info.Plan.String(), info.Plan.Bytes
	}
	if s.Role != report.Seeds && n.gate.paused.Load() && s.Phase != report.Stopped {
		s.Phase = report.Paused
	}
	if n.swarm != nil {
		network := n.network()
		addNetwork(&s, network)
		s.Members, s.GroupsFetched = membersOf(n.exchange, network.Peers), int64(network.Traffic.Fetched)
		s.Invite, s.Given = n.swarm.Invitation(network), n.swarm.Given()
	}
	s.Warnings = append(s.Warnings, n.health.Warnings()...)
	return s
}

// network returns the swarm's status, and brings its warnings up to date among the node's.
func (n *Node) network() (network swarm.Status) {
	if n.swarm == nil {
		return network
	}
	network = n.swarm.Status()
	for _, peer := range network.Peers {
		n.exchange.Presence.Connected(peer.ID, time.Now())
	}
	n.health.SetSwarm(network.Warnings)
	return network
}

func (p *progress) addTo(s *report.Status) {
	p.mu.Lock()
	defer p.mu.Unlock()
	held := p.state.HeldOut
	s.Round, s.Phase, s.PeakMemory, s.GroupsTrainedForeign = p.state.Round, p.phase, p.peakMemory, p.state.TrainedForeign
	s.HeldOutBefore, s.HeldOutNow, s.HeldOutBest = held.Accuracy(held.Before), held.Accuracy(held.Now), held.Accuracy(held.Best)
	s.HeldOutRewardBefore, s.HeldOutReward = heldOutRewards(held)
	if held.Now != nil {
		s.HeldOutMargin, s.HeldOutQuestions = held.Now.Margin(), held.Now.Questions
	}
	s.HeldOutSupervised, s.HeldOutRewardSupervised = held.Accuracy(held.Supervised), held.Supervised.RewardAt(held.Floor())
	s.Finished = p.finished
	if lessons := p.state.Lessons; lessons.Own+lessons.Peers > 0 {
		s.PeersShare = new(float64(lessons.Peers) / float64(lessons.Own+lessons.Peers))
	}
	s.GroupsPublished += p.state.Published
	s.GroupsReceived += p.state.Received
}

func addNetwork(s *report.Status, network swarm.Status) {
	s.Swarm, s.Peers, s.Reachability = network.Name, len(network.Peers), network.Reachability
	s.Addresses = append(s.Addresses, network.Addresses...)
	s.BytesIn, s.BytesOut = int64(network.Traffic.BytesIn), int64(network.Traffic.BytesOut)
	// The exchange counts the other drops by its own, finer, reasons.
	d := network.Drops
	s.MessagesDropped = map[string]int64{
		"over_budget": int64(d.OverBudget), "flooded": int64(d.Flooded), "malformed": int64(d.Malformed),
		"unfetched": int64(d.Unfetched), "queue_full": int64(d.QueueFull),
	}
}
