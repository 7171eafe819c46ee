package exchange

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"starling/node/internal/group"
	"starling/rollouts"
	"starling/rollouts/tasks"
	"starling/rollouts/tasks/ref"
	"starling/rollouts/tasks/transcript"
	"starling/swarm"
)

// A checker decides what a peer's group is worth to this node. It holds no lock.
type checker struct {
	Config
	sources map[string]bool // built-in sources worth fetching, as tags name them
	hasData bool
	demand  atomic.Pointer[group.Demand]
	swarm   atomic.Pointer[string] // its ID now

	commandTurns chan struct{} // holds a token for each peer's group that is with the reward command
}

func newChecker(config Config) *checker {
	c := &checker{Config: config}
	c.swarm.Store(&config.Swarm)
	if c.Tasks != nil {
		c.commandTurns = make(chan struct{}, max(c.Tasks.RewardWorkers()/usualGroup, 1))
		c.sources, c.hasData = wantedSources(c.Tasks)
	}
	return c
}

// wantedSources returns every level of every task in the same family as one of
// the set's. So skills spread between nodes that chose different tasks, but a
// real model never trains on the starter's, nor a node with only data on any.
func wantedSources(set *tasks.Set) (sources map[string]bool, hasData bool) {
	chosen := map[string]bool{}
	for _, source := range set.Sources() {
		if source.IsData() {
			hasData = true
		} else {
			chosen[source.Task] = true
		}
	}
	families := map[string]bool{}
	for _, task := range set.Tasks() {
		families[task.Family] = families[task.Family] || chosen[task.Name]
	}
	sources = map[string]bool{}
	for _, task := range set.Tasks() {
		for level := range task.Levels {
			sources[fmt.Sprintf("%s/%d/%d", task.Name, task.Version, level+1)] = families[task.Family]
		}
	}
	return sources, hasData
}

// screen judges a group by its summary alone.
func (c *checker) screen(s group.Summary) group.Cause {
	wanted, known := c.sources[s.Source]
	switch {
	case c.Tasks == nil:
	case s.Source == rowSource:
		if !c.hasData && !c.PeerQuestions {
			return absentData
		}
	case !known:
		return unknownTask
	case !wanted:
		return otherTasks
	}
	if !c.demand.Load().Wants(s) {
		return unwanted
	}
	return none
}

// open does the checks that need neither tasks nor state.
func (c *checker) open(block swarm.Block) (signed *rollouts.Signed, summary group.Summary, cause group.Cause) {
	signed, err := rollouts.Decode(block.Data)
	switch {
	case versionCause(block.Tag) != none:
		cause = versionCause(block.Tag)
	case errors.Is(err, rollouts.ErrVersion):
		cause = unknownFormat
	case errors.Is(err, rollouts.ErrTooLarge):
		cause = oversized
	case errors.Is(err, rollouts.ErrSignature):
		cause = badSignature
	case err != nil:
		cause = malformed
	case signed.Swarm != *c.swarm.Load():
		cause = otherSwarm
	default:
		summary = summarize(signed.Question.Ref, signed.Completions)
		if announced, ok := parseTag(block.Tag); !ok || announced != summary {
			cause = falseTag
		}
	}
	return signed, summary, cause
}

// rescore gives a group this node's own question, and its own reward for each completion.
func (c *checker) rescore(ctx context.Context, signed *rollouts.Signed) (*group.Group, group.Cause) {
	q, cause := c.rebuild(signed.Question)
	if cause != none {
		return nil, cause
	}
	if signed.Episodes != q.Interactive() {
		return nil, forgedQuestion
	}
	if q.RunsCommand() {
		if !c.Private && !c.RewardPeers {
			return nil, commandWithheld
		}
		if !c.awaitTurn(ctx) {
			return nil, timedOut
		}
		defer func() { <-c.commandTurns }()
	}
	g := &group.Group{Question: q, Foreign: true, Trusted: c.Trust.covers(signed.Author), Author: signed.Author, Model: signed.Model}
	fill := c.scoreGroup
	if q.Interactive() {
		fill = replayGroup
	}
	if cause := fill(ctx, g, signed.Completions); cause != none {
		return nil, cause
	}
	g.FloorCutOffs(0)
	if len(g.Completions) == 0 || !c.demand.Load().Wants(summarize(q.Ref, g.Completions)) {
		return nil, unwanted
	}
	return g, none
}

// scoreGroup fills in a peer's group of completions of one turn.
func (c *checker) scoreGroup(ctx context.Context, g *group.Group, told []rollouts.Completion) group.Cause {
	q := g.Question
	completions := make([]transcript.Completion, len(told))
	for i, claimed := range told {
		completions[i] = transcript.Completion{Text: claimed.Text, Ended: claimed.Ended}
	}
	grades, errs := q.GradeGroup(ctx, completions)
	if ctx.Err() != nil && errors.Is(errors.Join(errs...), ctx.Err()) {
		return timedOut
	}
	for i, claimed := range told {
		reward, err := grades[i].Reward, errs[i]
		switch {
		case errors.Is(err, tasks.ErrSkip):
			continue
		case err != nil:
			return rewardFailed
		// Only a task's version pins its grader. A user's own program may honestly differ, and
		// so may a row's verifier, which depends on the other rows of the file that holds it.
		case reward != claimed.Reward && !q.RunsCommand() && !q.Source.IsData():
			return falseReward
		}
		g.Completions = append(g.Completions, rollouts.Completion{Text: claimed.Text, Ended: claimed.Ended, Reward: reward})
	}
	return none
}

// rebuild makes the question that a peer refers to. Only under
// PeerQuestions does any of it come from the peer.
func (c *checker) rebuild(claimed rollouts.Question) (q tasks.Question, cause group.Cause) {
	q, err := c.Tasks.Rebuild(claimed.Ref)
	if errors.Is(err, ref.ErrAbsentRow) && c.PeerQuestions {
		q, err = c.Tasks.Adopt(claimed.Ref, claimed.Messages, claimed.Answer)
	}
	switch {
	case errors.Is(err, ref.ErrHeldOut):
		cause = heldOut
	case errors.Is(err, ref.ErrAbsentRow):
		cause = absentData
	case errors.Is(err, ref.ErrUnknownTask):
		cause = unknownTask
	case err != nil:
		cause = forgedQuestion
	// Messages are not compared: nodes may word their instructions as they like.
	case !q.Source.IsData() && claimed.Answer != "" && claimed.Answer != q.Answer:
		cause = forgedQuestion
	}
	return q, cause
}

// usualGroup is the number of completions in most groups. Peers' groups get only as many turns
// as keep the reward workers busy, so that the round's own never queue behind many.
const usualGroup = 8

// awaitTurn waits for a turn with the reward command, for a quarter of the time that is left.
// A group that waited longer would run out of time half scored, and waste its turn.
func (c *checker) awaitTurn(ctx context.Context) bool {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/4)
		defer cancel()
	}
	select {
	case c.commandTurns <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}
