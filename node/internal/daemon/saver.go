package daemon

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"time"

	"starling/engine"
	"starling/node/internal/guard"
	"starling/node/internal/health"
	"starling/node/internal/home"
	"starling/node/internal/learner"
	"starling/node/internal/report"
	"starling/node/internal/settings"
	"starling/node/internal/stored"
)

// A saver writes a learner's checkpoints and metrics into its home. With no home it keeps only the best weights, in memory.
type saver struct {
	home    home.Dir
	record  settings.Record
	learner *learner.Learner
	policy  *engine.Policy // the learner's
	health  *health.Monitor
	log     *slog.Logger

	inMemory guard.InMemory
	settle   func() error // makes the best checkpoint that of a new exam, once the run has claimed the home
	metrics  *home.Metrics
	saved    time.Time // when the last try at a checkpoint ended
	unsaved  bool      // the state has changed since the last checkpoint

	newest, best *write         // nil unless it has begun and its result is yet to be taken
	savedBest    *learner.Grade // of the weights that the write of best is to replace
}

// claim makes the home this run's, and opens its metrics.
func (s *saver) claim() (err error) {
	if s.settle != nil {
		if err := s.settle(); err != nil {
			return err
		}
		s.settle = nil // which may hold a copy of the weights
		for _, path := range s.home.Shelf().PruneBests() {
			s.log.Warn("deleted the oldest of the best checkpoints on earlier held-out questions", "file", path)
		}
	}
	if err := errors.Join(s.home.WriteRecord(s.record), s.home.Shelf().SetAside(s.learner.Round)); err != nil {
		return err
	}
	limit := home.MetricsLimit(s.learner.Policy.Info().Parameters)
	if s.learner.Round+s.learner.Imitated == 0 {
		if aside, err := s.home.KeepMetrics(limit); err != nil {
			return err
		} else if aside != "" {
			s.log.Warn("the home has trained before but has no checkpoint, so it starts again from round 0", "old_metrics", aside)
		}
	}
	s.metrics, err = s.home.OpenMetrics(s.learner.Round, s.learner.Imitated, limit)
	if err == nil && s.record.Settings.TensorBoard {
		err = s.metrics.Mirror()
	}
	return err
}

func (s *saver) close() error {
	s.newest.wait()
	s.best.wait()
	if s.metrics == nil {
		return nil
	}
	return s.metrics.Close()
}

func (s *saver) appendMetrics(line report.Round) error {
	if s.metrics == nil {
		return nil
	}
	return s.metrics.Append(line)
}

// due reports whether the next checkpoint should begin.
func (s *saver) due(every time.Duration) bool { return s.newest == nil && time.Since(s.saved) >= every }

// startNewest begins a checkpoint, if anything has changed since the last. The result of that one must have been taken.
func (s *saver) startNewest(state stored.State) {
	if s.home.None() || !s.unsaved {
		s.saved, s.unsaved = time.Now(), false
		return
	}
	defer func(began time.Time) {
		s.log.Debug("began a checkpoint", "round", state.Round, "seconds", time.Since(began).Seconds())
	}(time.Now())
	state.Run = s.record
	encoded, err := json.Marshal(state) // now, since training goes on adding to its curves
	best := s.best
	s.unsaved = false
	s.newest = startWrite(s.policy, true, best, func(tensors func(io.Writer) error) error {
		if best != nil && best.err != nil { // the state names a best that the home lacks
			return best.err
		} else if err != nil {
			return err
		}
		s.home.SyncMetrics()
		return s.home.Shelf().Save(state.Round, json.RawMessage(encoded), tensors)
	})
}

// endNewest waits for the checkpoint that has begun, if any, and returns its result.
func (s *saver) endNewest() error {
	w := s.newest
	if w == nil {
		return nil
	}
	w.wait()
	s.log.Debug("checkpoint", "saved", w.err == nil, "seconds", w.ended.Sub(w.began).Seconds())
	s.newest, s.saved, s.unsaved = nil, w.ended, s.unsaved || w.err != nil
	return w.err
}

// startBest begins to keep the learner's weights as the best so far, in place of those with the previous grade.
// The result of the last such write must have been taken.
func (s *saver) startBest(previous *learner.Grade) {
	state := s.learner.State
	s.savedBest = previous
	if s.home.None() {
		s.best = endedWrite(s.inMemory.SaveBest())
		return
	}
	s.best = startWrite(s.policy, false, s.newest, func(tensors func(io.Writer) error) error { return s.writeBest(state, tensors) })
}

// endBest waits for the best weights to be written, if that has begun. If it failed, they no longer count as the best.
func (s *saver) endBest() (failed bool) {
	w := s.best
	if w == nil {
		return false
	}
	w.wait()
	if s.best = nil; w.err != nil {
		s.learner.HeldOut.Best = s.savedBest
		s.health.Check(health.CheckpointFailed, w.err)
	}
	return w.err != nil
}

func (s *saver) writeBest(state learner.State, tensors func(io.Writer) error) error {
	if err := s.home.WriteCheckpoint(s.home.Shelf().Best(), stored.State{State: state, Run: s.record}, tensors); err != nil {
		return s.home.Shelf().SaveError(err)
	}
	return nil
}

// RestoreBest gives the learner the best weights, with a new optimizer, if the home has them whole.
func (s *saver) RestoreBest() (restored bool, err error) {
	if s.endBest(); s.home.None() {
		return s.inMemory.RestoreBest()
	}
	checkpoint, err := s.home.OpenCheckpoint(s.home.Shelf().Best(), &stored.State{})
	if err != nil {
		s.log.Debug("there is no best checkpoint", "cause", err)
		return false, nil
	}
	defer checkpoint.Close()
	return true, s.learner.Policy.Restore(checkpoint.Tensors())
}

// recallBest returns the best grade on the learner's exam, given the starting model's, whose weights the learner must have.
// That comes from the best checkpoint itself, which a crash may have left ahead of the newest. If it was chosen on another
// exam, it and the former bests all take this one, and the learner is left with the weights of one of them.
func (s *saver) recallBest(ctx context.Context, start *learner.Grade) (*learner.Grade, error) {
	var state stored.State
	if checkpoint, err := s.home.OpenCheckpoint(s.home.Shelf().Best(), &state); err == nil {
		defer checkpoint.Close()
		if state.HeldOut.Exam == s.learner.Exam.ID {
			return state.HeldOut.Best, nil
		} else if err := s.home.Shelf().KeepBest(checkpoint); err != nil {
			return nil, s.home.Shelf().SaveError(err)
		}
	}
	return s.chooseBest(ctx, start)
}

// chooseBest puts the exam to every best checkpoint. The winner, which may be the starting model, is written once the run has claimed the home.
func (s *saver) chooseBest(ctx context.Context, start *learner.Grade) (*learner.Grade, error) {
	var starting bytes.Buffer
	if err := s.policy.Save(&starting, false); err != nil {
		return nil, err
	}
	exam, best := s.learner.Exam, start
	heldOut := func(best *learner.Grade) learner.HeldOut {
		return learner.HeldOut{Exam: exam.ID, Best: best, Scale: cmp.Or(best, &learner.Grade{}).Scale}
	}
	settle := func() error { return s.writeBest(learner.State{HeldOut: heldOut(start)}, copyOf(&starting)) }
	for _, path := range s.home.Shelf().Bests() {
		var state stored.State
		checkpoint, err := s.home.OpenCheckpoint(path, &state)
		if errors.Is(err, home.ErrDamaged) {
			s.health.Raise(health.CheckpointDamaged, "%v; it is no candidate for the best, and may be deleted", err)
			continue
		} else if err != nil {
			return nil, err
		}
		defer checkpoint.Close()
		if err := s.policy.Restore(checkpoint.Tensors()); err != nil {
			return nil, err
		}
		grade, err := exam.Grade(ctx, s.learner.Encoder)
		if errors.Is(err, learner.ErrUnmeasured) {
			return start, nil
		} else if err != nil {
			return nil, err
		}
		s.log.Info("measured an earlier best checkpoint on these held-out questions", "round", state.Round, "reward", *grade.Reward)
		if grade.Beats(best) || best == start && !best.Beats(grade) {
			grade.Round, best = state.Round, grade
			state.HeldOut = heldOut(grade)
			settle = func() error { return s.promote(path, state.State) }
		}
	}
	s.settle = settle
	return best, nil
}

// promote makes another checkpoint's weights the best, with a new state.
func (s *saver) promote(path string, state learner.State) error {
	checkpoint, err := s.home.OpenCheckpoint(path, &stored.State{})
	if err != nil {
		return err
	}
	defer checkpoint.Close()
	return s.writeBest(state, copyOf(checkpoint.Tensors()))
}

func copyOf(tensors io.Reader) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.Copy(w, tensors)
		return err
	}
}
