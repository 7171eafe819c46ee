package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"starling/node/internal/home"
	"starling/node/internal/learner"
	"starling/node/internal/settings"
	"starling/node/internal/stored"
	"starling/rollouts/tasks"
)

// choose returns the checkpoint that a source means.
func choose(dir home.Dir, s Source, log *slog.Logger) (stored.Run, error) {
	if s.Best && s.Newest {
		return stored.Run{}, settings.Invalidf("--best and --newest name different checkpoints: give one of them")
	}
	found, err := readTrained(dir, s.Best, log)
	harm := found.State.HeldOut.Harm()
	if err != nil || s.Best || s.Newest || harm.Text == "" {
		return found, err
	}
	found.Close()
	best, err := readTrained(dir, true, log)
	if err != nil {
		return best, noBest(harm, err)
	}
	tellBest(log, dir, harm, best.State.Round, found.State.Round)
	return best, nil
}

func noBest(harm learner.Harm, cause error) error {
	return fmt.Errorf("%s, and the best checkpoint cannot be read: %w; --newest takes the newest all the same", harm.Text, cause)
}

func tellBest(log *slog.Logger, dir home.Dir, harm learner.Harm, best, newest int) {
	log.Warn(fmt.Sprintf("%s, so this is the best checkpoint, of round %d; --newest takes that of round %d", harm.Text, best, newest), "home", dir)
}

// examine looks for harm in weights that have had no exam, as when a node was stopped between two.
func (m *Model) examine(ctx context.Context) learner.Harm {
	held, s, log := m.state.HeldOut, m.source, m.origin.Log
	if s.Best || s.Newest || held.Before == nil || held.Round >= m.Round() {
		return learner.Harm{}
	}
	news := fmt.Sprintf("these weights are of round %d, and the last exam was in round %d", m.Round(), held.Round)
	if s.Examine == 0 {
		log.Info(news + "; --best takes the best that were examined")
		return learner.Harm{}
	}
	log.Info(news + ", so they take one now; --newest skips it")
	var err error
	if held.Now, err = m.grade(ctx, min(s.Examine, cmp.Or(held.Before.Questions, s.Examine))); err != nil && ctx.Err() == nil {
		log.Warn("the weights could not be examined; --best takes the best that were", "cause", err)
	}
	return held.Harm()
}

func (m *Model) grade(ctx context.Context, questions int) (_ *learner.Grade, err error) {
	set, err := m.openQuestions(ctx, tasks.Config{}, quiet) // training has reported on them
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, set.Close()) }()
	validation, err := set.HeldOut(ctx, tasks.Validation, questions)
	if err != nil {
		return nil, err
	}
	grade, err := m.Exam(set, validation, 1, Decoding{Greedy: true}).Grade(ctx, m.encoder)
	if err == nil {
		grade.Round = m.Round()
	}
	return grade, err
}

// readTrained returns a home's run, with its newest or its best checkpoint if it has one.
func readTrained(dir home.Dir, best bool, log *slog.Logger) (found stored.Run, err error) {
	if dir.None() {
		return found, settings.Invalidf("no model was named: give --model or --home")
	}
	read := stored.Newest
	if best {
		read = stored.Best
	}
	switch found, err = read(dir, log); {
	case err != nil:
	case !found.Record.Exists():
		found.Close()
		err = fmt.Errorf("no node has trained in %s: run `starling node` there first, or give --model", dir)
	case found.Record.Settings.Teaches:
		err = fmt.Errorf("%s is a teacher's home, where nothing is trained: give a pupil's --home, or --model", dir)
	case best && found.State.Round+found.State.Imitated == 0:
		log.Warn("no checkpoint has beaten the starting model yet, so that is the best", "home", dir)
	case found.Damage != nil:
		log.Warn(fmt.Sprintf("%v; using the checkpoint of round %d", found.Damage, found.State.Round))
	case found.Checkpoint == nil:
		log.Warn("there is no checkpoint yet, so this is the starting model", "home", dir)
	}
	return found, err
}
