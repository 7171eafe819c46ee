package exchange

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"

	"starling/node/internal/group"
	"starling/rollouts"
	"starling/rollouts/tasks"
	"starling/rollouts/tasks/transcript"
)

// replay plays a peer's episodes again in this node's own environment. It returns them with the question as that
// opens it, and only if every observation, and the reward of every episode that ended, is as the peer told it.
func replay(ctx context.Context, q tasks.Question, told []rollouts.Completion) (tasks.Question, []rollouts.Completion, error) {
	episodes, replayed := make([]*tasks.Episode, len(told)), make([]rollouts.Completion, len(told))
	play := func(i int) (err error) {
		c := told[i]
		if episodes[i], err = q.Replay(ctx, c.Text, c.Ended); err != nil {
			return err
		}
		// One that stopped sooner than it would here is cut off: where steps cost reward, stopping would pay.
		replayed[i] = rollouts.Completion{Text: episodes[i].Transcript.Completion(), Ended: c.Ended && episodes[i].Over}
		if replayed[i].Ended {
			replayed[i].Reward = episodes[i].Reward
		}
		if c.Ended && c.Reward != episodes[i].Reward || !c.Ended && c.Reward > 0 {
			return transcript.ErrNotReplayed
		}
		return nil
	}
	var players errgroup.Group
	if players.SetLimit(1); q.RunsCommand() { // which mostly waits
		players.SetLimit(usualGroup)
	}
	for i := range told {
		players.Go(func() error { return play(i) })
	}
	if err := players.Wait(); err != nil {
		return q, nil, err
	}
	for _, e := range episodes {
		if e.Question.Opening() != episodes[0].Question.Opening() {
			return q, nil, transcript.ErrNotReplayed
		}
	}
	return episodes[0].Question, replayed, nil
}

// replayGroup is replay, with the cause of any failure.
func replayGroup(ctx context.Context, q tasks.Question, told []rollouts.Completion) (tasks.Question, []rollouts.Completion, group.Cause) {
	opened, replayed, err := replay(ctx, q, told)
	cause := environmentFailed
	switch {
	case err == nil:
		cause = none
	case errors.Is(err, transcript.ErrTooManyTurns):
		cause = tooManyTurns
	case errors.Is(err, transcript.ErrNotReplayed) && q.RunsCommand(): // users' own programs may honestly differ
		cause = episodeDiffers
	case errors.Is(err, transcript.ErrNotReplayed):
		cause = falseReward
	case ctx.Err() != nil:
		cause = timedOut
	}
	return opened, replayed, cause
}

// Of every so many of the node's own groups on an environment, one has so many episodes replayed.
const auditEvery, audited = 64, 2

// An auditor finds out whether the user's environments repeat themselves, by replaying
// some of the node's own episodes beside the round. If one does not, no peer could check them.
type auditor struct {
	ctx    context.Context
	stop   func()
	audits sync.WaitGroup

	mu     sync.Mutex
	byTask map[string]*audit
}

type audit struct {
	due             int // groups until the next
	running, failed bool
}

func newAuditor() *auditor {
	a := &auditor{byTask: map[string]*audit{}}
	a.ctx, a.stop = context.WithCancel(context.Background())
	return a
}

// unrepeatable reports whether a group of the node's own is on an environment that has failed an audit. It never waits,
// so the first groups are shared before their verdict. That costs peers only the replay that they would make anyway.
func (a *auditor) unrepeatable(g *group.Group) bool {
	if !g.Question.Interactive() || !g.Question.RunsCommand() {
		return false
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	task := g.Question.Source.Task
	if a.byTask[task] == nil {
		a.byTask[task] = &audit{}
	}
	state := a.byTask[task]
	if state.due--; !state.running && !state.failed && state.due <= 0 {
		state.running, state.due = true, auditEvery
		a.audits.Go(func() { a.run(state, g) })
	}
	return state.failed
}

func (a *auditor) run(state *audit, g *group.Group) {
	_, _, err := replay(a.ctx, g.Question, g.Completions[:min(len(g.Completions), audited)])
	a.mu.Lock()
	defer a.mu.Unlock()
	state.running, state.failed = false, errors.Is(err, transcript.ErrNotReplayed)
	if err != nil { // which may say only that the environment was busy
		state.due = 0
	}
}

func (a *auditor) close() {
	a.stop()
	a.audits.Wait()
}
