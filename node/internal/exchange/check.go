package exchange

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"starling/node/internal/group"
	"starling/node/internal/library"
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
	costly  map[string]bool // sources whose solutions the user's own reward or environment would score
	hasData bool
	demand  atomic.Pointer[group.Demand]
	swarm   atomic.Pointer[string] // its ID now

	usersGrader  uint32        // see library.Entry.Grader
	commandTurns chan struct{} // holds a token for each peer's group that is with the reward command
}

func newChecker(config Config) *checker {
	c := &checker{Config: config, usersGrader: graderNamed(config.Grader), costly: map[string]bool{}}
	c.swarm.Store(&config.Swarm)
	if c.Tasks == nil {
		return c
	}
	c.commandTurns = make(chan struct{}, max(c.Tasks.RewardWorkers()/usualGroup, 1))
	c.sources, c.hasData = wantedSources(c.Tasks)
	for _, source := range c.Tasks.AllSources() {
		q, _ := c.Tasks.Draw(source, 0) // a failure shows in the first round
		if _, knowsRight := q.RightAt(); knowsRight && q.RunsCommand() && !c.withholds(q) {
			c.costly[sourceOf(q.Ref)] = true
		}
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

// screen judges by its summary alone whether a group is for the pool.
func (c *checker) screen(s group.Summary) group.Cause {
	if cause := c.screenSource(s.Source); cause != none || c.demand.Load().Wants(s) {
		return cause
	}
	return unwanted
}

// screenSource says why the node has no use for a source's questions, if it has none.
func (c *checker) screenSource(source string) group.Cause {
	wanted, known := c.sources[source]
	switch {
	case c.Tasks == nil:
	case source == rowSource:
		if !c.hasData && !c.PeerQuestions {
			return absentData
		}
	case !known:
		return unknownTask
	case !wanted:
		return otherTasks
	}
	return none
}

// screenRow says why the node has no use for solutions to a row, as far as its reference tells.
func (c *checker) screenRow(reference string) group.Cause {
	if c.Tasks == nil || c.PeerQuestions || sourceOf(reference) != rowSource {
		return none
	}
	q, cause := c.rebuild(rollouts.Question{Ref: reference})
	switch _, knowsRight := q.RightAt(); {
	case cause != none:
		return cause
	case !knowsRight:
		return unwanted
	case c.withholds(q):
		return commandWithheld
	}
	return none
}

// decode reads a block, and verifies its signature.
func decode(data []byte) (*rollouts.Signed, group.Cause) {
	switch signed, err := rollouts.Decode(data); {
	case err == nil:
		return signed, none
	case errors.Is(err, rollouts.ErrVersion):
		return nil, unknownFormat
	case errors.Is(err, rollouts.ErrTooLarge):
		return nil, oversized
	case errors.Is(err, rollouts.ErrSignature):
		return nil, badSignature
	}
	return nil, malformed
}

// open does the checks of an announced block that need neither tasks nor state.
func (c *checker) open(block swarm.Block) (signed *rollouts.Signed, summary group.Summary, cause group.Cause) {
	if cause = versionCause(block.Tag); cause == none {
		signed, cause = decode(block.Data)
	}
	switch {
	case cause != none:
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

// verified is a peer's group as this node scored it.
type verified struct {
	*group.Group
	right []library.Solution // indexed as in the signed group, which may have completions that the reward skipped
}

// rescore gives a group this node's own question, and its own reward for each completion.
// A group that is only for the library is not scored where no reward counts as right.
func (c *checker) rescore(ctx context.Context, signed *rollouts.Signed, forLibrary bool) (verified, group.Cause) {
	q, cause := c.rebuild(signed.Question)
	_, knowsRight := q.RightAt()
	switch {
	case cause != none:
		return verified{}, cause
	case signed.Episodes != q.Interactive():
		return verified{}, forgedQuestion
	case forLibrary && !knowsRight:
		return verified{}, unwanted
	case c.withholds(q) && signed.Author != c.Key.ID():
		return verified{}, commandWithheld
	case q.RunsCommand():
		if !c.awaitTurn(ctx) {
			return verified{}, timedOut
		}
		defer func() { <-c.commandTurns }()
	}
	q, scored, cause := score(ctx, q, signed.Completions)
	if cause != none {
		return verified{}, cause
	}
	g := &group.Group{Question: q, Foreign: true, Trusted: c.Trust.covers(signed.Author), Author: signed.Author, Model: signed.Model}
	v := verified{g, solutionsAmong(q, scored)}
	g.Completions = slices.DeleteFunc(scored, func(c rollouts.Completion) bool { return math.IsNaN(c.Reward) })
	g.FloorCutOffs(0)
	return v, none
}

// withholds reports whether peers' text must be kept from what scores a question.
func (c *checker) withholds(q tasks.Question) bool {
	return q.RunsCommand() && !c.Private && !c.RewardPeers
}

// score returns completions with this node's own rewards, which are NaN where the reward skipped one.
// An episode's question comes back with its opening.
func score(ctx context.Context, q tasks.Question, told []rollouts.Completion) (tasks.Question, []rollouts.Completion, group.Cause) {
	if q.Interactive() {
		return replayGroup(ctx, q, told)
	}
	completions := make([]transcript.Completion, len(told))
	for i, claimed := range told {
		completions[i] = transcript.Completion{Text: claimed.Text, Ended: claimed.Ended}
	}
	grades, errs := q.GradeGroup(ctx, completions)
	if ctx.Err() != nil && errors.Is(errors.Join(errs...), ctx.Err()) {
		return q, nil, timedOut
	}
	scored := make([]rollouts.Completion, len(told))
	for i, claimed := range told {
		reward, err := grades[i].Reward, errs[i]
		switch {
		case errors.Is(err, tasks.ErrSkip):
			reward = math.NaN()
		case err != nil:
			return q, nil, rewardFailed
		// Only a task's version pins its grader. A user's own program may honestly differ, and
		// so may a row's verifier, which depends on the other rows of the file that holds it.
		case reward != claimed.Reward && !q.RunsCommand() && !q.Source.IsData():
			return q, nil, falseReward
		}
		scored[i] = rollouts.Completion{Text: claimed.Text, Ended: claimed.Ended, Reward: reward}
	}
	return q, scored, none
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
