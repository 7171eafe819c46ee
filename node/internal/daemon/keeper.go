package daemon

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"starling/node/internal/report"

	"starling/node/internal/exchange"
	"starling/node/internal/guard"
	"starling/node/internal/health"
	"starling/node/internal/home"
	"starling/node/internal/learner"
	"starling/node/internal/settings"
)

// state is what a checkpoint holds beside the tensors. Fields may be added, but
// not renamed: every later version must read this one's.
type state struct {
	learner.State
	Published int64              `json:"published"` // groups, in earlier runs; a checkpoint adds this run's
	Received  int64              `json:"received"`
	History   history            `json:"history"`
	Teachers  []exchange.Teacher `json:"teachers,omitempty"`
	Guard     guard.State        `json:"guard,omitzero"`
	Run       settings.Record    `json:"run,omitzero"`
}

// A keeper writes a learner's checkpoints and metrics into its home. With no home it keeps only the best weights, in memory.
type keeper struct {
	home    home.Dir
	record  settings.Record
	learner *learner.Learner
	health  *health.Monitor
	log     *slog.Logger

	homeless guard.InMemory
	settle   func() error // makes the best checkpoint that of a new exam, once the run has claimed the home
	metrics  *home.Metrics
	saved    time.Time // when a checkpoint was last tried
	unsaved  bool      // the state has changed since the last checkpoint
}

// claim makes the home this run's, and opens its metrics.
func (k *keeper) claim() (err error) {
	if k.home.None() {
		return nil
	}
	if k.settle != nil {
		if err := k.settle(); err != nil {
			return err
		}
		for _, path := range k.home.Shelf().PruneBests() {
			k.log.Warn("deleted the oldest of the best checkpoints on earlier held-out questions", "file", path)
		}
	}
	if err := errors.Join(k.home.WriteRecord(k.record), k.home.Shelf().SetAside(k.learner.Round)); err != nil {
		return err
	}
	limit := home.MetricsLimit(k.learner.Policy.Info().Parameters)
	if k.learner.Round == 0 {
		if aside, err := k.home.KeepMetrics(limit); err != nil {
			return err
		} else if aside != "" {
			k.log.Warn("the home has trained before but has no checkpoint, so it starts again from round 0", "old_metrics", aside)
		}
	}
	k.metrics, err = k.home.OpenMetrics(k.learner.Round, limit)
	if err == nil && k.record.Settings.TensorBoard {
		err = k.metrics.Mirror()
	}
	return err
}

func (k *keeper) close() error {
	if k.metrics == nil {
		return nil
	}
	return k.metrics.Close()
}

func (k *keeper) appendMetrics(line report.Round) error {
	if k.metrics == nil {
		return nil
	}
	return k.metrics.Append(line)
}

// save writes a checkpoint, if anything has changed since the last.
func (k *keeper) save(s state) (err error) {
	if !k.home.None() && k.unsaved {
		s.Run = k.record
		k.metrics.Sync()
		err = k.home.Shelf().Save(s.Round, s, func(w io.Writer) error { return k.learner.Policy.Save(w, true) })
		k.log.Debug("checkpoint", "round", s.Round, "saved", err == nil)
	}
	k.saved, k.unsaved = time.Now(), err != nil
	return err
}

// SaveBest keeps the learner's weights as the best so far.
func (k *keeper) SaveBest() error {
	if k.home.None() {
		return k.homeless.SaveBest()
	}
	return k.writeBest(k.learner.State, func(w io.Writer) error { return k.learner.Policy.Save(w, false) })
}

func (k *keeper) writeBest(s learner.State, tensors func(io.Writer) error) error {
	if err := k.home.WriteCheckpoint(k.home.Shelf().Best(), state{State: s, Run: k.record}, tensors); err != nil {
		return k.home.Shelf().SaveError(err)
	}
	return nil
}

// RestoreBest gives the learner the best weights, with a new optimizer, if the home has them whole.
func (k *keeper) RestoreBest() (restored bool, err error) {
	if k.home.None() {
		return k.homeless.RestoreBest()
	}
	checkpoint, err := k.home.OpenCheckpoint(k.home.Shelf().Best(), &state{})
	if err != nil {
		k.log.Debug("there is no best checkpoint", "cause", err)
		return false, nil
	}
	defer checkpoint.Close()
	return true, k.learner.Policy.Restore(checkpoint.Tensors())
}

// recallBest returns the best grade on the learner's exam, given the starting model's. That comes from
// the best checkpoint itself, which a crash may have left ahead of the newest. If it was chosen on another
// exam, it and the former bests all take this one, and the learner is left with the weights of one of them.
func (k *keeper) recallBest(ctx context.Context, start *learner.Grade) (*learner.Grade, error) {
	exam, best, settle := k.learner.Exam, start, func() error { return nil }
	for _, path := range k.home.Shelf().Bests() {
		var s state
		checkpoint, err := k.home.OpenCheckpoint(path, &s)
		if errors.Is(err, home.ErrDamaged) {
			k.health.Raise(health.CheckpointDamaged, "%v; it is no candidate for the best, and may be deleted", err)
			continue
		} else if err != nil {
			return nil, err
		}
		defer checkpoint.Close()
		if path == k.home.Shelf().Best() {
			if s.HeldOut.Exam == exam.ID {
				return s.HeldOut.Best, nil
			}
			if err := k.home.Shelf().KeepBest(checkpoint); err != nil {
				return nil, k.home.Shelf().SaveError(err)
			}
			settle = func() error { return k.home.Remove(path) } // unless one beats the starting model
		}
		if err := k.learner.Policy.Restore(checkpoint.Tensors()); err != nil {
			return nil, err
		}
		grade, err := exam.Grade(ctx, k.learner.Encoder)
		if errors.Is(err, learner.ErrUnmeasured) {
			return start, nil
		} else if err != nil {
			return nil, err
		}
		k.log.Info("measured an earlier best checkpoint on these held-out questions", "round", s.Round, "reward", *grade.Reward)
		if grade.Beats(best) || best == start && !best.Beats(grade) {
			grade.Round, best = s.Round, grade
			s.HeldOut = learner.HeldOut{Exam: exam.ID, Best: grade, Scale: grade.Scale}
			settle = func() error { return k.promote(path, s.State) }
		}
	}
	k.settle = settle
	return best, nil
}

// promote makes another checkpoint's weights the best, with a new state.
func (k *keeper) promote(path string, s learner.State) error {
	checkpoint, err := k.home.OpenCheckpoint(path, &state{})
	if err != nil {
		return err
	}
	defer checkpoint.Close()
	return k.writeBest(s, func(w io.Writer) error {
		_, err := io.Copy(w, checkpoint.Tensors())
		return err
	})
}
