package daemon

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"starling/node/internal/guard"
	"starling/node/internal/health"
	"starling/node/internal/home"
	"starling/node/internal/rule"
	"starling/node/internal/settings"
	"starling/node/internal/setup"
	"starling/node/internal/stored"
)

// openTrainer readies a node for its next round. Nothing in the home is changed
// until the settings, the model and the checkpoint have proved to belong together.
func (n *Node) openTrainer(ctx context.Context, c Config, invited bool) error {
	found, err := stored.Newest(n.home, n.log)
	if err != nil {
		return err
	}
	defer found.Close()
	if found.Damage != nil {
		n.health.Raise(health.CheckpointDamaged, "%v; resuming from the checkpoint of round %d", found.Damage, found.State.Round)
	}
	if found.Checkpoint != nil && !found.Record.Exists() && (c.Model.Name == "" || !settings.AsksQuestions(c.Questions)) {
		return fmt.Errorf("%s has no home.json, and its checkpoint is too old to know its run: "+
			"give --model, --tasks or --data, and the other flags that it was trained with", n.home)
	}
	s, err := found.Record.Resolve(c, invited, found.State.Round)
	if err != nil {
		return err
	}
	if !n.home.None() && !found.Record.Exists() {
		n.announceNewRun(ctx, s)
	}
	origin := setup.Origin{Home: n.home, Past: found.Record, Trained: isTrained(n.home, found), Log: n.log}
	if err := n.openRun(ctx, s, c, found.Record.Settings, origin); err != nil {
		return err
	}
	run := n.run
	if s.SupervisedSteps > found.State.Imitated {
		if err := checkKnownSolutions(run); err != nil {
			return err
		}
	}
	// A judge is left out: it need not repeat its verdicts, and yet remembers them when it is asked twice.
	if s.Judge == "" && run.Learner.RewardChanged(ctx, found.State.HeldOut) {
		run.ReviseReward()
	}
	run.Record.Frames = run.Set.Frames()
	t := &trainer{
		Run: run, gate: &n.gate, progress: &n.progress, log: n.log, onRound: c.OnRound,
		health: health.Training{Monitor: &n.health},
		saver:  &saver{home: n.home, record: run.Record, learner: run.Learner, policy: run.Policy, inMemory: guard.InMemory{Learner: run.Learner}, health: &n.health, log: n.log},
	}
	n.trainer, n.closers = t, append(n.closers, t.saver.close)
	if n.home.None() {
		return nil
	}
	t.logChanges(found, c)
	if err := t.resume(ctx, found); err != nil {
		return err
	}
	return origin.KeepBase(ctx, run)
}

// announceNewRun says what is about to start, lest the user take it for the run that they meant to resume.
func (n *Node) announceNewRun(ctx context.Context, s Config) {
	level, text := slog.LevelInfo, "there is no run in this home, so a new one begins"
	if n.triedBefore {
		level, text = slog.LevelWarn, "there is no run in this home, so a new one begins; an earlier start here left none, and its flags are not remembered"
	}
	questions, swarm := "the default tasks", "none"
	if named := slices.Concat(s.Tasks, s.Data, strings.Fields(s.Env)); len(named) > 0 {
		questions = strings.Join(named, ", ")
	}
	if s.Swarm != nil {
		swarm = s.Swarm.Name
	}
	n.log.Log(ctx, level, text, "home", n.home.String(), "model", s.Model.Name, "questions", questions, "swarm", swarm)
}

// logChanges tells the user how this start differs from the last, and what it has taken over unasked.
func (t *trainer) logChanges(found stored.Run, given Config) {
	past, now := found.Record, t.saver.record
	if !past.Exists() {
		return
	}
	for _, c := range settings.Changes(past.InForce(), now.InForce()) {
		t.log.Info("setting changed", "flag", c.Flag, "from", c.From, "to", c.To)
	}
	if s := t.Config.Swarm; s != nil && given.Rejoin && past.Settings.Swarm != nil && past.Settings.Swarm.Name == s.Name {
		t.log.Info("rejoining the swarm that the home remembers; --alone leaves it",
			"swarm", s.Name, "private", s.Key != nil, "public", s.Public, "share_data", s.ShareData)
	}
	if q := now.Settings.Questions; len(q.Tasks) > 0 && len(q.Data) > 0 && (given.Questions.Tasks == nil) != (given.Questions.Data == nil) {
		t.log.Warn("the home's other questions stay beside those given; to drop them, add --forget tasks or --forget data", "tasks", q.Tasks, "data", q.Data)
	}
	if isTrained(t.saver.home, found) && now.Arithmetic != past.Arithmetic {
		t.log.Warn("the device or memory plan has changed, so training will differ slightly from an uninterrupted run",
			"was", past.Arithmetic, "now", now.Arithmetic)
	}
}

// resume turns the starting model into the checkpoint's. Before that is the last
// chance to put a new exam to the starting model, and to the best ones.
func (t *trainer) resume(ctx context.Context, found stored.Run) (err error) {
	l, saved := t.Learner, found.State
	if found.Checkpoint == nil && !isTrained(t.saver.home, found) {
		return nil
	}
	if sameExam := saved.HeldOut.Exam == l.Exam.ID; !sameExam || saved.HeldOut.Before == nil && len(l.Exam.Questions) > 0 {
		t.log.Info("evaluating the starting model, which has no score on these held-out questions")
		if err := t.evaluate(ctx); err != nil {
			return err
		}
		if !sameExam {
			saved.History.Evaluations = nil
		}
		saved.History.Evaluations = append(t.progress.state.History.Evaluations, saved.History.Evaluations...)
		if found.Checkpoint != nil {
			l.HeldOut.Now, l.HeldOut.Stale, l.HeldOut.Imitating = nil, true, saved.HeldOut.Imitating
		}
		saved.HeldOut = l.HeldOut
	}

	var tensors io.Reader
	if found.Checkpoint != nil {
		tensors = found.Checkpoint.Tensors()
		if found.FromBest {
			t.log.Warn("the node stopped without saving, and its best checkpoint has the newest weights, " +
				"so it goes on from those with a new optimizer")
		}
		t.log.Info("resumed", "round", saved.Round, "checkpoint", found.Checkpoint.Path())
	} else { // only a best one was saved, and measuring it replaces the starting weights
		var start bytes.Buffer
		tensors, err = &start, t.Policy.Save(&start, false)
	}
	if err == nil {
		saved.HeldOut.Best, err = t.saver.recallBest(ctx, saved.HeldOut.Before)
	}
	if err != nil {
		return err
	}
	if was := saved.Run.Graders.Now; was != "" && was != t.Record.Graders.Now {
		t.log.Info("the reward has changed, so what the node noted of the old one is forgotten")
		saved.State.State, saved.Drafts = rule.State{}, nil
	}
	if err := l.Restore(saved.State, tensors); err != nil {
		return fmt.Errorf("cannot resume %s: %w", t.saver.home, err)
	}
	l.ForgetPeers() // --trust and --block may have changed
	saved.State = l.State
	t.progress.state = saved
	return nil
}

// isTrained reports whether a home has weights that its record describes.
func isTrained(dir home.Dir, found stored.Run) bool {
	return found.Record.Exists() && (found.Checkpoint != nil || len(dir.Shelf().Bests()) > 0)
}

// recall brings back what the last run showed, as far as it still holds: who has
// taught the node, and the warnings that its last evaluation gave.
func (t *trainer) recall() {
	for _, contributor := range slices.Backward(t.progress.state.Contributors) { // the least are forgotten first
		t.exchange.Recall(contributor)
	}
	t.checkHarm()
	if exam := t.Learner.Exam; t.Learner.HeldOut.Tried && len(exam.Questions) == 0 && len(t.Set.Sources()) > 0 {
		_, err := exam.Grade(context.Background(), t.Learner.Encoder) // there is nothing to ask, and it says why
		t.health.Check(health.NoHeldOut, err)
	}
}
