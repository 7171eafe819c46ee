package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"starling/node/internal/health"
	"starling/node/internal/learner"
	"starling/node/internal/report"
)

// evaluate measures held-out accuracy, and keeps the weights if they are the best so far.
func (t *trainer) evaluate(ctx context.Context) error {
	t.progress.enter(report.Evaluating)
	t.endBest() // the new grade must be compared with one whose weights are safe
	held := &t.Learner.HeldOut
	previousBest := held.Best
	grade, err := t.Learner.Evaluate(ctx)
	if err != nil && !errors.Is(err, learner.ErrUnmeasured) {
		return err
	}
	if len(t.Set.Sources()) > 0 { // a file that is only imitated has no exam, and its note has said so
		t.health.Check(health.NoHeldOut, err)
	}
	if grade == nil {
		t.report(func(*progress) {})
		return nil
	}
	if held.Best == grade && t.guard != nil { // before that, the home is not yet this run's
		t.saver.startBest(previousBest)
	}
	t.report(func(p *progress) { p.state.History.AddGrade(grade) })
	t.checkHarm()
	if t.health.Skips(grade.Skipped); held.Before != nil {
		t.health.CutOffs(held.Before.CutOff, grade.CutOff*(1-grade.Skipped), t.Config.MaxTokens, t.Thinks)
	}
	logNews(t.health.Monitor, t.log) // before the next round, however soon that comes

	level := slog.LevelDebug // for a node that evaluates every few moments
	if grade.Round == 0 || time.Since(t.logged) >= 10*time.Second {
		level, t.logged = slog.LevelInfo, time.Now()
	}
	name := "held-out accuracy"
	if held.Accuracy(grade) == nil {
		name = "held-out reward"
	}
	t.log.Log(ctx, level, name, describeHeldOut(*held)...)
	return nil
}

// evaluateOwed takes the exam that must come before the next round. The guard judges a checkpoint on a
// new exam, but not what supervised steps have made: the user asked for those, whatever they score at first.
func (t *trainer) evaluateOwed(ctx context.Context) error {
	held := t.Learner.HeldOut
	if err := t.evaluate(ctx); err != nil || !held.Stale || held.Imitating {
		return err
	}
	return t.judge()
}

// checkHarm keeps a warning standing while the weights are worse than earlier ones.
func (t *trainer) checkHarm() {
	if harm := t.Learner.HeldOut.Harm(); harm.Text != "" {
		t.health.Raise(health.Collapsed, "%s; `ask`, `serve`, `export` and `eval` use the best weights. If this recurs, lower --lr", harm.Text)
	} else {
		t.health.Clear(health.Collapsed)
	}
}

// judge has the guard act on the latest evaluation, and tells the user what it did.
func (t *trainer) judge() error {
	verdict, err := t.guard.Judge()
	switch {
	case verdict.WentBack:
		t.report(func(p *progress) { p.state.History.AddGrade(t.Learner.HeldOut.Now) })
		t.checkHarm()
		t.health.Clear(health.WentBack) // so that each time is logged
		t.health.Note(health.WentBack, "%s", verdict.Text)
	case verdict.Blames:
		t.health.Clear(health.PeersHarm)
		t.health.Raise(health.PeersHarm, "%s", verdict.Text)
	case !t.guard.Throttles():
		t.health.Clear(health.PeersHarm)
	}
	logNews(t.health.Monitor, t.log)
	return err
}

// heldOutRewards returns the starting model's mean reward and the latest, with cut-offs counted alike in both.
func heldOutRewards(held learner.HeldOut) (before, now *float64) {
	return held.Before.RewardAt(held.Floor()), held.Now.RewardAt(held.Floor())
}

// describeHeldOut returns the attributes of a log line on the latest evaluation.
func describeHeldOut(held learner.HeldOut) []any {
	attributes := []any{"round", held.Now.Round}
	before, now := heldOutRewards(held)
	accuracy, start := held.Accuracy(held.Now), held.Accuracy(held.Before)
	if accuracy != nil && start != nil {
		attributes = append(attributes, "now", fmt.Sprintf("%.1f%%", 100**accuracy), "start", fmt.Sprintf("%.1f%%", 100**start))
	}
	if accuracy != nil && *accuracy == *now {
		attributes = append(attributes, "margin", fmt.Sprintf("%.1f", 100*held.Now.Margin()))
	} else if attributes = append(attributes, "reward", fmt.Sprintf("%.3g", *now), "margin", fmt.Sprintf("%.2g", held.Now.Margin())); before != nil {
		attributes = append(attributes, "start_reward", fmt.Sprintf("%.3g", *before))
	}
	return append(attributes, "tokens", math.Round(held.Now.Length))
}
