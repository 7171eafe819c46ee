package exchange

import (
	"bytes"
	"context"
	"errors"

	"starling/rollouts"
	"starling/rollouts/tasks"
	"starling/swarm"
)

// Check judges a block from a neighbour, and pools it if it is a group that
// this node can train on. Accept has the transport pass it on.
func (x *Exchange) Check(ctx context.Context, block swarm.Block) swarm.Verdict {
	if cause := x.receive(ctx, block); cause != none {
		x.Count(cause)
		return cause.verdict()
	}
	x.ledger.received.Add(1)
	signal(x.arrived)
	// Passing on a group would confirm, to a stranger who guessed its row, that we hold it.
	if summary, _ := parseTag(block.Tag); x.withholds(summary) {
		return swarm.Ignore
	}
	return swarm.Accept
}

// receive runs the checks, the cheapest first, and returns the one that failed.
func (x *Exchange) receive(ctx context.Context, block swarm.Block) Cause {
	signed, cause := x.open(block)
	if cause != none {
		return cause
	}
	g := &Group{
		Author: signed.Author, Model: signed.Model,
		key: signed.RepeatKey(), neighbour: block.Origin, arrived: x.config.Now(),
	}
	if cause := x.authors.admit(g.Author, g.arrived); cause != none {
		return cause
	}
	x.mu.Lock()
	seen := x.seen(g)
	x.mu.Unlock()
	if seen {
		return repeat
	}
	if cause := x.screen(summarize(signed.Question.Ref, signed.Completions)); cause != none {
		return cause
	}
	if x.config.Tasks != nil {
		cause := x.rescore(ctx, signed, g)
		x.judgeAuthor(g, cause)
		if cause != none {
			return cause
		}
	}
	if !x.keep(g) {
		return repeat
	}
	x.ledger.noteClock(g.Author, signed.Time.Sub(g.arrived))
	x.store(signed)
	return none
}

// open does the checks that need neither tasks nor state.
func (x *Exchange) open(block swarm.Block) (*rollouts.Signed, Cause) {
	if len(block.Tag) > 0 && block.Tag[0] > tagVersion {
		return nil, unknownFormat
	}
	signed, err := rollouts.Decode(block.Data)
	switch {
	case errors.Is(err, rollouts.ErrVersion):
		return nil, unknownFormat
	case errors.Is(err, rollouts.ErrTooLarge):
		return nil, oversized
	case errors.Is(err, rollouts.ErrSignature):
		return nil, badSignature
	case err != nil:
		return nil, malformed
	case signed.Swarm != x.config.Swarm:
		return nil, otherSwarm
	case !bytes.Equal(block.Tag, summarize(signed.Question.Ref, signed.Completions).tag()):
		return nil, falseTag
	}
	return signed, none
}

// seen needs x.mu.
func (x *Exchange) seen(g *Group) bool {
	return g.Author == x.config.Key.ID() || x.used.Has(g.key) || x.pool.Has(g.key)
}

// keep pools g, unless a copy came in while it was being scored.
func (x *Exchange) keep(g *Group) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case x.seen(g):
		return false
	case x.config.Tasks == nil: // a seed has no round to take it
		x.use(g.key)
	default:
		x.ledger.add(displaced, x.pool.Add(rollouts.Entry[*Group]{
			Key: g.key, Author: g.Author, Neighbour: g.neighbour, Arrived: g.arrived, Value: g,
		}))
	}
	return true
}

// rescore gives g this node's own question, and its own reward for each completion.
func (x *Exchange) rescore(ctx context.Context, signed *rollouts.Signed, g *Group) Cause {
	q, cause := x.rebuild(signed.Question)
	if cause != none {
		return cause
	}
	if q.RunsCommand() {
		if !x.config.Private && !x.config.RewardPeers {
			return commandWithheld
		}
		// One group at a time, so that the round's own never queue behind many.
		select {
		case x.commandTurn <- struct{}{}:
			defer func() { <-x.commandTurn }()
		case <-ctx.Done():
			return timedOut
		}
	}

	g.Question = q
	for _, claimed := range signed.Completions {
		if ctx.Err() != nil {
			return timedOut
		}
		// Cancelling a request would kill the reward command, which the round needs too.
		reward, err := q.Score(context.WithoutCancel(ctx), claimed.Text, claimed.Ended)
		switch {
		case errors.Is(err, tasks.ErrSkip):
			continue
		case err != nil:
			return rewardFailed
		case reward != claimed.Reward && !q.RunsCommand(): // users' own programs may honestly differ
			return falseReward
		}
		g.Completions = append(g.Completions, Completion{Text: claimed.Text, Ended: claimed.Ended, Reward: reward})
	}
	if len(g.Completions) == 0 || !x.config.Wanted(summarize(q.Ref, g.Completions)) {
		return unwanted
	}
	return none
}

// rebuild makes the question that a peer refers to. Only under
// PeerQuestions does any of it come from the peer.
func (x *Exchange) rebuild(claimed rollouts.Question) (q tasks.Question, cause Cause) {
	q, err := x.config.Tasks.Rebuild(claimed.Ref)
	if errors.Is(err, tasks.ErrAbsentRow) && x.config.PeerQuestions {
		messages := make([]tasks.Message, len(claimed.Messages))
		for i, m := range claimed.Messages {
			messages[i] = tasks.Message(m)
		}
		q, err = x.config.Tasks.Adopt(claimed.Ref, messages, claimed.Answer)
	}
	switch {
	case errors.Is(err, tasks.ErrHeldOut):
		cause = heldOut
	case errors.Is(err, tasks.ErrAbsentRow):
		cause = absentData
	case errors.Is(err, tasks.ErrUnknownTask):
		cause = unknownTask
	case err != nil:
		cause = forgedQuestion
	// Messages are not compared: nodes may word their instructions as they like.
	case !q.Source.IsData() && claimed.Answer != "" && claimed.Answer != q.Answer:
		cause = forgedQuestion
	}
	return q, cause
}

// judgeAuthor moves an author's standing by the outcome of rescore.
func (x *Exchange) judgeAuthor(g *Group, outcome Cause) {
	switch outcome {
	case none:
		x.authors.credit(g.Author)
	case falseReward, forgedQuestion:
		if x.authors.blame(g.Author, g.arrived) {
			x.mu.Lock()
			defer x.mu.Unlock()
			x.ledger.add(lowStanding, x.pool.Remove(func(e rollouts.Entry[*Group]) bool { return e.Author == g.Author }))
		}
	}
}
