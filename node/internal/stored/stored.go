// Package stored reads the run that a home holds, for a node that resumes it and for a model that answers from it.
package stored

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"

	"starling/node/internal/exchange"
	"starling/node/internal/guard"
	"starling/node/internal/home"
	"starling/node/internal/learner"
	"starling/node/internal/report"
	"starling/node/internal/settings"
)

// State is what a checkpoint holds beside the tensors. Fields may be added, but
// not renamed: every later version must read this one's.
type State struct {
	learner.State
	Published    int64                  `json:"published"` // groups, in earlier runs; a checkpoint adds this run's
	Received     int64                  `json:"received"`
	History      History                `json:"history"`
	Contributors []exchange.Contributor `json:"teachers,omitempty"`
	Guard        guard.State            `json:"guard,omitzero"`
	Run          settings.Record        `json:"run,omitzero"`
}

// A Run is what a home holds. Close it after use.
type Run struct {
	Record     settings.Record // zero if no node has run in the home
	State      State
	Checkpoint *home.Checkpoint // nil if there is none yet
	Damage     error            // what is wrong with a newer checkpoint, which was passed over
	FromBest   bool             // a crash left the best checkpoint as the newest, and that has no optimizer
}

// Newest returns a home's run at its newest whole checkpoint.
func Newest(dir home.Dir, log *slog.Logger) (r Run, err error) {
	if err := dir.ReadRecord(&r.Record); err != nil {
		return r, err
	}
	var damage []error
	if r.Checkpoint, damage, err = dir.Shelf().Newest(&r.State); err != nil {
		return r, err
	}
	if r.Damage = cmp.Or(damage...); r.Checkpoint == nil && !r.Record.Exists() {
		best, _ := Best(dir, log) // its copy of the record may be the only one left
		best.Close()
		r.Record = best.Record
	}
	if rounds := r.State.History.Rounds; len(rounds) > 0 {
		r.Record.RecallRate(rounds[len(rounds)-1].LearningRate)
	}
	if r.completeRecord(dir, log); r.Record.Exists() {
		r.takeNewerBest(dir)
	}
	r.Record.AfterSteps(r.State.Imitated)
	return r, nil
}

// Best returns a home's run at its best checkpoint.
func Best(dir home.Dir, log *slog.Logger) (r Run, err error) {
	if err := dir.ReadRecord(&r.Record); err != nil {
		return r, err
	}
	if r.Checkpoint, err = dir.OpenCheckpoint(dir.Shelf().Best(), &r.State); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return r, err
	}
	r.completeRecord(dir, log)
	return r, nil
}

// completeRecord takes the checkpoint's copy of a record that is lost, and finds the record's files where the home is now.
func (r *Run) completeRecord(dir home.Dir, log *slog.Logger) {
	if !r.Record.Exists() && r.State.Run.Exists() {
		r.Record = r.State.Run
		log.Warn("home.json is missing, so the run is taken from the newest checkpoint", "home", dir)
	}
	r.Record.MoveTo(dir.String())
}

// takeNewerBest moves on to the best checkpoint, if a crash has left that one ahead. It has no curves, which come from the metrics.
func (r *Run) takeNewerBest(dir home.Dir) {
	var best State
	checkpoint := dir.Shelf().NewerBest(r.State.Round, &best)
	if checkpoint == nil {
		return
	}
	r.Close()
	history := &r.State.History
	if best.HeldOut.Exam != r.State.HeldOut.Exam {
		history.Evaluations = nil
	}
	if before := best.HeldOut.Before; before != nil && len(history.Evaluations) == 0 {
		history.AddGrade(before)
	}
	for line := range dir.MetricsLines() {
		var round report.Round
		if json.Unmarshal(line, &round) != nil || round.SupervisedStep > 0 || round.Round <= r.State.Round || round.Round > best.Round {
			continue
		}
		if history.AddRound(round); round.HeldOutReward != nil && round.Round < best.Round {
			history.addEvaluation(report.Evaluation{Round: round.Round, Time: round.Time, Accuracy: round.HeldOut, Reward: round.HeldOutReward})
		}
	}
	if best.HeldOut.Best != nil {
		history.AddGrade(best.HeldOut.Best)
	}
	r.Checkpoint, r.FromBest, r.State.State, r.State.Run = checkpoint, true, best.State, best.Run
}

// Close releases the checkpoint.
func (r Run) Close() {
	if r.Checkpoint != nil {
		r.Checkpoint.Close()
	}
}
