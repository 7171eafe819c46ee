package node

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"starling/node/internal/health"
	"starling/node/internal/report"
	"starling/node/internal/train"
	"starling/rollouts/tasks"
)

// heldOut holds a node's results on one exam. Each is nil until it is measured.
type heldOut struct {
	Exam       string      `json:"exam"`
	Before     *Evaluation `json:"before"`     // the starting model's
	Supervised *Evaluation `json:"supervised"` // after the supervised steps
	Now        *Evaluation `json:"now"`
	Best       *Evaluation `json:"best"`

	Sat      bool    `json:"sat"`      // an evaluation has been tried...
	Round    int     `json:"round"`    // ...last after this many rounds
	Imitated int     `json:"imitated"` // ...and supervised steps,
	Seconds  float64 `json:"seconds"`  // ...taking this long
}

func (n *Node) planExam(defaults profile, s train.Settings) {
	c := &n.config
	c.EvalEvery = cmp.Or(c.EvalEvery, defaults.evalEvery)
	n.exam = train.Exam{
		Questions:   n.set.HeldOut(tasks.Validation, cmp.Or(c.EvalQuestions, defaults.evalQuestions)),
		Samples:     defaults.evalSamples,
		MaxTokens:   s.MaxTokens,
		Temperature: s.Temperature,
	}
}

// examID changes with anything that would make two accuracies incomparable.
func (n *Node) examID() string {
	c := n.config.Questions
	terms := fmt.Append(nil, n.exam.Samples, n.exam.MaxTokens, n.exam.Temperature, c.System, c.RewardCommand)
	for _, q := range n.exam.Questions {
		terms = append(terms, q.Ref...)
	}
	sum := sha256.Sum256(terms)
	return fmt.Sprintf("%x", sum[:8])
}

// evaluated reports whether the weights are those of the last evaluation.
func (n *Node) evaluated() bool {
	held := n.state.HeldOut
	return held.Sat && !n.unmeasured && held.Round == n.trainer.State.Round && held.Imitated == n.trainer.Imitated
}

// evaluate measures held-out accuracy, and keeps the weights if they are the best so far.
func (n *Node) evaluate(ctx context.Context) error {
	n.enter(report.Evaluating)
	start := time.Now()
	outcomes, err := n.exam.Sit(ctx, n.trainer.Dialect)
	if err != nil && !errors.Is(err, train.ErrReward) {
		return err
	}
	grade, judged := n.exam.Grade(outcomes)
	grade.Round, grade.Time = n.trainer.State.Round, time.Now()

	n.mu.Lock()
	held := &n.state.HeldOut
	first, previousBest := !held.Sat, held.Best
	n.unmeasured = false
	held.Exam, held.Sat, held.Seconds = n.examID(), true, time.Since(start).Seconds()
	held.Round, held.Imitated = n.trainer.State.Round, n.trainer.Imitated
	switch {
	case err != nil:
		n.health.Raise(health.NoHeldOut, "held-out accuracy was not measured: %v", err)
	case !judged:
		n.health.Raise(health.NoHeldOut, "there is no held-out question to measure progress on: about one row in twenty is held out, so give --data more rows")
	default:
		held.add(&grade, first)
		n.state.History.AddEvaluation(grade)
		n.health.Clear(health.NoHeldOut)
		n.health.Evaluation(grade.Accuracy, held.Best.Accuracy, len(n.exam.Questions))
	}
	n.mu.Unlock()

	if judged {
		n.logAccuracy(ctx)
	}
	if !first {
		n.unsaved = true
		if held.Best == &grade {
			n.saveBest(previousBest)
		}
	}
	return nil
}

// logAccuracy demotes the lines of a node that evaluates every few moments.
func (n *Node) logAccuracy(ctx context.Context) {
	held, level := n.state.HeldOut, slog.LevelDebug
	if held.Now.Round == 0 || time.Since(n.logged) >= 10*time.Second {
		level, n.logged = slog.LevelInfo, time.Now()
	}
	n.log.Log(ctx, level, "held-out accuracy", "round", held.Now.Round, "now", percent(held.Now), "start", percent(held.Before))
}

func (h *heldOut) add(grade *Evaluation, first bool) {
	h.Now = grade
	if first {
		h.Before = grade
	}
	if h.Best == nil || grade.Accuracy > h.Best.Accuracy {
		h.Best = grade
	}
}

func accuracy(e *Evaluation) *float64 {
	if e == nil {
		return nil
	}
	return new(e.Accuracy)
}

func lenient(e *Evaluation) *float64 {
	if e == nil {
		return nil
	}
	return new(e.Lenient)
}

func percent(e *Evaluation) string {
	if e == nil {
		return "unknown"
	}
	return fmt.Sprintf("%.1f%%", 100*e.Accuracy)
}
