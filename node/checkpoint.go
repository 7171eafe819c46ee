package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"starling/node/internal/health"
	"starling/node/internal/home"
	"starling/node/internal/report"
	"starling/node/internal/train"
)

// state is what a checkpoint holds beside the tensors. Fields may be added, but
// not renamed: every later version must read this one's.
type state struct {
	train.State
	Published int64          `json:"published"` // groups, in earlier runs; a checkpoint adds this run's
	Received  int64          `json:"received"`
	HeldOut   heldOut        `json:"heldout"`
	History   report.History `json:"history"`
}

// newestCheckpoint reads the state to resume from. It returns nil if there is none.
func (n *Node) newestCheckpoint() (*home.Checkpoint, error) {
	if n.home == "" {
		return nil, nil
	}
	checkpoint, damage, err := n.home.Newest(&n.state)
	if len(damage) > 0 {
		n.health.Raise(health.CheckpointDamaged, "%v; resuming from the checkpoint of round %d", damage[0], n.state.Round)
	}
	return checkpoint, err
}

// resume turns the starting model into the checkpoint's.
func (n *Node) resume(ctx context.Context, checkpoint *home.Checkpoint) error {
	if held := n.state.HeldOut; held.Exam != n.examID() || held.Before == nil && len(n.exam.Questions) > 0 {
		if err := n.evaluateStart(ctx); err != nil {
			return err
		}
	}
	if err := n.policy.Restore(checkpoint.Tensors()); err != nil {
		return fmt.Errorf("cannot resume from %s: %w", checkpoint.Path(), err)
	}
	n.trainer.State = n.state.State
	n.log.Info("resumed", "round", n.state.Round, "checkpoint", checkpoint.Path())
	return nil
}

// evaluateStart takes the last chance to put the exam to the starting model, before
// the checkpoint replaces it. Accuracies on other questions are forgotten.
func (n *Node) evaluateStart(ctx context.Context) error {
	n.log.Info("evaluating the starting model, which has no score on these held-out questions")
	var kept []Evaluation
	if n.state.HeldOut.Exam == n.examID() {
		kept = n.state.History.Evaluations
	}
	n.state.HeldOut, n.state.History.Evaluations = heldOut{}, nil
	err := n.evaluate(ctx)
	n.state.History.Evaluations = append(n.state.History.Evaluations, kept...)
	n.state.HeldOut.Now, n.unmeasured = nil, true
	return err
}

// recallBest takes the best accuracy from the best checkpoint itself, which a
// crash may have left ahead of the newest one, or which may be gone.
// One that was chosen on other questions is put aside, not overwritten.
func (n *Node) recallBest() error {
	held := &n.state.HeldOut
	held.Best = held.Before
	var best state
	checkpoint, err := home.OpenCheckpoint(n.home.Best(), &best)
	switch {
	case errors.Is(err, home.ErrDamaged):
		n.health.Raise(health.CheckpointDamaged, "%v; the next good evaluation will replace it", err)
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	}
	checkpoint.Close()
	if best.HeldOut.Exam == n.examID() {
		held.Best = best.HeldOut.Best
		return nil
	}
	n.log.Warn("the held-out questions have changed; the best checkpoint on the old ones is kept aside", "round", best.Round, "file", n.home.PreviousBest())
	return os.Rename(n.home.Best(), n.home.PreviousBest())
}

// save writes a checkpoint, if anything has changed since the last.
func (n *Node) save() error {
	if n.home == "" || !n.unsaved {
		n.saved = time.Now()
		return nil
	}
	n.enter(report.Saving)
	s, stats := n.state, n.exchange.Stats()
	s.Published += stats.Published
	s.Received += stats.Received
	n.metrics.Sync()
	err := n.home.Save(s.Round, s, func(w io.Writer) error { return n.policy.Save(w, true) })
	n.saved, n.unsaved = time.Now(), err != nil
	if err == nil {
		n.log.Debug("checkpoint saved", "round", s.Round)
	}
	return err
}

// saveBest keeps the weights as the best so far. If it cannot, the previous best stands.
func (n *Node) saveBest(previous *Evaluation) {
	if n.home == "" {
		return
	}
	n.enter(report.Saving)
	s := state{State: n.state.State, HeldOut: n.state.HeldOut}
	if err := home.WriteCheckpoint(n.home.Best(), s, func(w io.Writer) error { return n.policy.Save(w, false) }); err != nil {
		n.warn(health.CheckpointFailed, n.home.SaveError(err))
		n.mu.Lock()
		n.state.HeldOut.Best = previous
		n.mu.Unlock()
	}
}
