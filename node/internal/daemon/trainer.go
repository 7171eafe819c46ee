package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"starling/node/internal/report"

	"starling/node/internal/exchange"
	"starling/node/internal/guard"
	"starling/node/internal/health"
	"starling/node/internal/learner"
	"starling/node/internal/setup"
	"starling/node/internal/stored"
	"starling/rollouts/tasks"
	"starling/swarm"
)

const (
	// tick bounds every rest, so that a checkpoint that falls due is not kept waiting.
	tick = time.Second
	// linger is how long a node with no questions of its own waits for a full
	// round of groups before it makes do with fewer.
	linger = time.Second
	// starvation is how long it waits for any before it warns.
	starvation = 2 * time.Minute
	// patience is how long it goes on trying while the user's reward or environment fails on every completion.
	patience = 30 * time.Second
	// quickExam is the longest evaluation that may delay a cancelled Run.
	quickExam = 2 * time.Second
)

// A trainer decides what a daemon's learner does next, and reports what came of it.
type trainer struct {
	*setup.Run
	saver    *saver
	exchange *exchange.Exchange
	guard    *guard.Guard // nil until the node has opened
	network  func() swarm.Status
	gate     *gate
	progress *progress
	health   health.Training
	log      *slog.Logger
	running  atomic.Pointer[context.Context] // run's, while it runs
	onRound  func(report.Round)
	logged   time.Time     // when an accuracy was last logged
	rested   time.Duration // since the last round
	failing  time.Time     // since when no round could be scored; zero after one that could
	short    bool          // the node samples nothing, and peers did not fill its last round
}

func (t *trainer) attach(x *exchange.Exchange, network func() swarm.Status) {
	t.exchange, t.network = x, network
	t.guard = &guard.Guard{Exchange: x, State: t.progress.state.Guard, Learner: t.Learner, Best: t.saver}
	t.recall()
	t.Learner.Attach(t.guard)
}

func (t *trainer) run(ctx context.Context) error {
	t.running.Store(new(ctx))
	defer t.running.Store(nil)
	if t.done() && t.Config.Rounds > 0 {
		t.log.Warn(fmt.Sprintf("the home has done %d rounds already, so there is nothing to train: raise --rounds to go on", t.Learner.Round))
	} else if t.done() && t.Config.SupervisedOnly {
		t.log.Warn(fmt.Sprintf("the home has taken %d supervised steps already, so there is nothing to train: "+
			"raise --supervised-steps to go on", t.Learner.Imitated))
	}
	t.saver.saved = time.Now()
	if !t.done() && (t.Learner.HeldOut.Harm().Steep || t.guard.Stopped) { // the last run ended on it
		if err := t.judge(); err != nil {
			return err
		}
	}
	// The weights come first: whoever stops a node may not wait for an evaluation.
	if err := errors.Join(t.train(ctx), t.save()); err != nil {
		return err
	}
	switch held := t.Learner.HeldOut; {
	case t.Learner.Evaluated() || !held.Tried:
		return nil
	case held.Seconds < quickExam.Seconds():
		var stop func()
		ctx, stop = t.outlast(ctx)
		defer stop()
	}
	if err := t.evaluate(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	return t.save()
}

// outlast returns a context for a quick evaluation, which goes on after ctx ends. A reward of the
// user's own may have stopped answering, so with one it goes on only for twice the usual time.
func (t *trainer) outlast(ctx context.Context) (context.Context, func()) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	if !slices.ContainsFunc(t.Learner.Exam.Questions, tasks.Question.RunsCommand) {
		return longer, cancel
	}
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(2*quickExam, cancel) })
	return longer, func() { stop(); cancel() }
}

func (t *trainer) done() bool {
	if t.Config.SupervisedOnly && t.Learner.Imitated >= t.Config.SupervisedSteps {
		return true
	}
	return t.gate.finished.Load() || t.Config.Rounds > 0 && t.Learner.Round >= t.Config.Rounds
}

// train does one job after another, each of which a pause may cut short.
func (t *trainer) train(ctx context.Context) (err error) {
	var lastStart time.Time
	lastEnd, l := time.Now(), t.Learner
	for err == nil && ctx.Err() == nil && !t.done() {
		t.checkpoint()
		imitates := l.HeldOut.Tried && l.Imitated < t.Config.SupervisedSteps
		switch early := t.Config.MinRoundTime - time.Since(lastStart); {
		case t.gate.paused.Load():
			t.gate.rest(ctx, tick, nil)
		case imitates && !l.HeldOut.Stale:
			err = t.gate.work(ctx, t.imitate)
		case l.HeldOut.Owed():
			err = t.gate.work(ctx, t.evaluateOwed)
		case early > 0:
			t.rest(ctx, report.Resting, min(early, tick), nil)
		case t.lacksGroups(time.Since(lastEnd)):
			t.rest(ctx, report.Waiting, linger/4, t.exchange.Arrived())
		default:
			before := t.progress.last
			lastStart = time.Now()
			err = t.gate.work(ctx, t.round)
			lastEnd = time.Now()
			if t.progress.last != before && t.onRound != nil {
				t.onRound(*t.progress.last)
			}
		}
	}
	return err
}

// rest waits between rounds, and counts the time towards the next.
func (t *trainer) rest(ctx context.Context, phase report.Phase, d time.Duration, wake <-chan struct{}) {
	t.progress.enter(phase)
	start := time.Now()
	t.gate.rest(ctx, d, wake)
	t.rested += time.Since(start)
}

// lacksGroups reports whether a node with no questions of its own should wait for more before its next round.
func (t *trainer) lacksGroups(waited time.Duration) bool {
	return t.short && waited < linger && t.exchange.Pooled() < t.Learner.External
}

// awaitPeers rests when a node with no questions of its own has nothing to learn from.
func (t *trainer) awaitPeers(ctx context.Context) {
	if t.exchange.Refill(); t.rested >= starvation {
		t.health.Raise(health.Starved, "with --local 0 this node learns from peers alone, and none has sent anything "+
			"that it can use for minutes: check its peers, or raise --local")
	}
	t.rest(ctx, report.Waiting, linger/4, t.exchange.Arrived())
}

// round runs a round and any evaluation due after it, and records them.
func (t *trainer) round(ctx context.Context) error {
	if t.Learner.Local > 0 {
		t.progress.enter(report.Generating)
	}
	batch, err := t.Learner.Collect(ctx)
	switch {
	case errors.Is(err, learner.ErrEmptyRound):
		return t.awaitRewards(ctx, err)
	case errors.Is(err, learner.ErrStarved):
		t.awaitPeers(ctx)
		return nil
	case err != nil:
		return err
	}
	t.health.Clear(health.Starved)
	t.failing, t.short = time.Time{}, t.Learner.Local == 0 && len(batch.Foreign)+len(t.Learner.Memory) < t.Learner.External
	t.progress.enter(report.Updating)
	result, err := t.Learner.Learn(ctx, batch)
	if t.Learner.Round != batch.Round {
		return err
	}
	line := report.RoundOf(result)
	line.PeakMemory = t.Policy.PeakMemory()
	line.RestTime, t.rested = t.rested.Seconds(), 0
	traffic := t.network().Traffic
	line.BytesIn, line.BytesOut = int64(traffic.BytesIn), int64(traffic.BytesOut)
	t.report(func(p *progress) {
		p.state.History.AddRound(line)
		p.peakMemory = line.PeakMemory
	})
	t.diagnose(result, line)

	if shrinking := t.guard.Round(result); err == nil && (line.Round%t.Config.EvalEvery == 0 || t.done() || shrinking || t.health.InDoubt()) {
		err = t.evaluate(ctx)
		if held := t.Learner.HeldOut; held.Now != nil && held.Now.Round == line.Round {
			line.HeldOut, line.HeldOutReward = held.Accuracy(held.Now), held.Now.Reward
			if err == nil && !t.done() { // after the last round the weights stay, for --newest
				err = t.judge()
			}
		}
	}
	t.health.Check(health.MetricsFailed, t.saver.appendMetrics(line))
	t.report(func(p *progress) { p.last = &line })
	return err
}

// awaitRewards rests after a round in which nothing could be scored, or gives up if that has lasted.
func (t *trainer) awaitRewards(ctx context.Context, cause error) error {
	if t.failing.IsZero() {
		t.failing = time.Now()
	} else if time.Since(t.failing) >= patience {
		return fmt.Errorf("stopped after round %d, since for %s %w", t.Learner.Round, patience, cause)
	}
	t.health.Note(health.RewardFailing, "%v; the round does not count, and is tried again", cause)
	t.rest(ctx, report.Waiting, tick, nil)
	return nil
}

// diagnose raises and clears the warnings about a round.
func (t *trainer) diagnose(r learner.Result, line report.Round) {
	t.health.Round(health.Round{Silent: len(r.Foreign) == 0 && line.FracRewardZeroStd == 1, Reward: line.Reward, Clipped: line.ClippedRatio})
	if r.NotFinite {
		t.health.Note(health.NotFinite, "round %d gave a gradient that is not finite, and was skipped: lower --lr, or use --precision f32", r.Round)
	}
	if r.RewardError != nil {
		t.health.Note(health.RewardFailing, "completions that could not be scored are left out of training: %v", r.RewardError)
	}
	t.health.Skips(float64(r.Skipped) / float64(max(r.Skipped+r.Judged, 1)))
	if r.Unfit != nil {
		t.health.Note(health.SkippedQuestions, "%v; such questions are skipped, and `starling data check` finds them", r.Unfit)
	}
}

// report shows the learner's new state, and whatever else change sets, to other goroutines and to the next checkpoint.
func (t *trainer) report(change func(*progress)) {
	t.saver.unsaved = t.Learner.Round+t.Learner.Imitated > 0
	t.progress.mu.Lock()
	defer t.progress.mu.Unlock()
	t.progress.state.State = t.Learner.State
	change(t.progress)
}

// checkpoint takes the results of the writes that have ended, and begins a checkpoint if one is due. It waits for no disk.
func (t *trainer) checkpoint() {
	if t.saver.newest.hasResult() {
		t.health.Check(health.CheckpointFailed, t.saver.endNewest())
	}
	if t.saver.best.hasResult() {
		t.endBest()
	}
	if t.saver.due(t.Config.CheckpointEvery) {
		t.saver.startNewest(t.state())
	}
}

func (t *trainer) endBest() {
	if failed := t.saver.endBest(); failed {
		t.report(func(*progress) {})
	}
}

// save returns when the home holds the learner as it is now.
func (t *trainer) save() error {
	if t.saver.unsaved || t.saver.newest != nil || t.saver.best != nil {
		t.progress.enter(report.Saving)
	}
	_ = t.saver.endNewest() // if it failed, the next is another try
	t.endBest()
	t.saver.startNewest(t.state())
	return t.saver.endNewest()
}

// state is what a checkpoint holds beside the tensors.
func (t *trainer) state() stored.State {
	s, stats := t.progress.state, t.exchange.Stats()
	s.Guard = t.guard.State
	s.Published += stats.Published
	s.Received += stats.Received
	s.Contributors = t.exchange.Contributors()
	return s
}
