package node

import (
	"context"
	"errors"
	"time"

	"starling/engine"
	"starling/node/internal/health"
	"starling/node/internal/report"
	"starling/node/internal/train"
)

const (
	// tick bounds every rest, so that a checkpoint that falls due is not kept waiting.
	tick = time.Second
	// linger is how long a node with no questions of its own waits for a full
	// round of groups before it makes do with fewer.
	linger = time.Second
	// starvation is how long it waits for any before it warns.
	starvation = 2 * time.Minute
	// quickExam is the longest evaluation that may delay a cancelled Run.
	quickExam = 2 * time.Second
)

// Run trains until Config.Rounds are done, Finish is called or ctx ends; none of
// these is an error. It evaluates before the first round and at intervals, and
// saves a checkpoint on a timer and on its way out.
func (n *Node) Run(ctx context.Context) error {
	defer n.enter(report.Stopped)
	if n.trainer == nil {
		for ctx.Err() == nil && !n.done() {
			n.gate.rest(ctx, time.Hour, nil)
		}
		return nil
	}
	n.saved = time.Now()
	err := n.train(ctx)
	// The weights come first: whoever stops a node may not wait for an evaluation.
	if err := errors.Join(err, n.save()); err != nil {
		return err
	}
	held := n.state.HeldOut
	switch {
	case n.evaluated() || !held.Sat:
		return nil
	case held.Seconds < quickExam.Seconds():
		ctx = context.WithoutCancel(ctx)
	}
	if err := n.evaluate(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	return n.save()
}

func (n *Node) done() bool {
	_, finished := n.gate.get()
	return finished || n.config.Rounds > 0 && n.state.Round >= n.config.Rounds
}

// train does one job after another, each of which a pause may cut short.
func (n *Node) train(ctx context.Context) (err error) {
	var lastStart time.Time
	lastEnd := time.Now()
	for err == nil && ctx.Err() == nil && !n.done() {
		if time.Since(n.saved) >= n.config.CheckpointEvery {
			n.warn(health.CheckpointFailed, n.save())
		}
		paused, _ := n.gate.get()
		switch early := n.config.Training.MinRoundTime - time.Since(lastStart); {
		case paused:
			n.gate.rest(ctx, tick, nil)
		case !n.state.HeldOut.Sat || n.unmeasured:
			err = n.gate.work(ctx, n.evaluate)
		case n.state.Imitated < n.config.Training.SupervisedSteps:
			err = n.gate.work(ctx, n.imitate)
		case early > 0:
			n.gate.rest(ctx, min(early, tick), nil)
		case n.lacksGroups(time.Since(lastEnd)):
			n.enter(report.Waiting)
			n.gate.rest(ctx, linger/4, n.exchange.Arrived())
		default:
			before := n.last
			lastStart = time.Now()
			err = n.gate.work(ctx, n.round)
			lastEnd = time.Now()
			if n.last != before && n.config.OnRound != nil {
				n.config.OnRound(*n.last)
			}
		}
	}
	return err
}

// lacksGroups reports whether a node with no questions of its own should wait on.
func (n *Node) lacksGroups(waited time.Duration) bool {
	if n.trainer.Local > 0 {
		return false
	}
	pooled := n.exchange.Stats().Pooled
	if pooled >= n.trainer.External || pooled > 0 && waited >= linger {
		n.warn(health.Starved, nil)
		return false
	}
	n.swarm.CatchUp(n.trainer.External - pooled)
	if waited >= starvation {
		n.warn(health.Starved, errors.New("with --local 0 this node learns from peers alone, and none has sent a group that it can use for minutes: check its peers, or raise --local"))
	}
	return true
}

// imitate takes a supervised step, and evaluates after the last.
func (n *Node) imitate(ctx context.Context) error {
	n.enter(report.Imitating)
	loss, err := n.trainer.Imitate(ctx, imitationQuestions, n.trainer.Rate)
	if errors.Is(err, engine.ErrNotFinite) {
		return errors.New("a supervised step gave a gradient that is not finite: lower --lr")
	}
	if err != nil {
		return err
	}
	n.mu.Lock()
	n.state.State, n.unsaved = n.trainer.State, true
	n.mu.Unlock()
	step, steps := n.state.Imitated, n.config.Training.SupervisedSteps
	if step%10 == 0 || step == steps {
		n.log.Info("supervised step", "step", step, "of", steps, "loss", loss)
	}
	if step < steps {
		return nil
	}
	before := n.state.HeldOut.Now
	err = n.evaluate(ctx)
	n.mu.Lock()
	defer n.mu.Unlock()
	if held := &n.state.HeldOut; held.Now != before {
		held.Supervised = held.Now
	}
	return err
}

// round runs a round and any evaluation due after it, and records them.
func (n *Node) round(ctx context.Context) error {
	result, err := n.trainer.Round(ctx)
	if err != nil {
		return err
	}
	line := result.Round
	line.PeakMemory = n.policy.PeakMemory()
	if n.swarm != nil {
		traffic := n.swarm.Status().Traffic
		line.BytesIn, line.BytesOut = int64(traffic.BytesIn), int64(traffic.BytesOut)
	}
	n.mu.Lock()
	n.state.State, n.peakMemory, n.unsaved = n.trainer.State, line.PeakMemory, true
	n.state.History.AddRound(line)
	n.diagnose(result)
	n.mu.Unlock()

	if line.Round%n.config.EvalEvery == 0 || n.done() {
		err = n.evaluate(ctx)
		if now := n.state.HeldOut.Now; now != nil && now.Round == line.Round {
			line.HeldOut = accuracy(now)
		}
	}
	if n.metrics != nil {
		n.warn(health.MetricsFailed, n.metrics.Append(line))
	}
	n.mu.Lock()
	n.last = &line
	n.mu.Unlock()
	return err
}

// diagnose raises and clears the warnings about a round. The caller holds mu.
func (n *Node) diagnose(r train.Result) {
	n.health.Round(r.Round)
	if r.NotFinite {
		n.health.Note(health.NotFinite, "round %d gave a gradient that is not finite, and was skipped: lower --lr, or use --precision f32", r.Round.Round)
	}
	if r.RewardError != nil {
		n.health.Note(health.RewardFailing, "completions that could not be scored are left out of training: %v", r.RewardError)
	}
	if r.Unfit != nil {
		n.health.Note(health.SkippedQuestions, "%v; such questions are skipped, and `starling data check` finds them", r.Unfit)
	}
}

// warn raises a warning for err, or clears it if err is nil.
func (n *Node) warn(code string, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err == nil {
		n.health.Clear(code)
	} else {
		n.health.Raise(code, "%v", err)
	}
}

func (n *Node) enter(phase Phase) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.phase = phase
}
