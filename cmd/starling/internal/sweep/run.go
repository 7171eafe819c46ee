package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"starling/node"
	"starling/rollouts/tasks"
)

// Options say where a sweep runs. They may change when it is resumed.
type Options struct {
	Dir             string
	Device          node.ModelConfig // but for its Name and LoRARank
	CheckpointEvery time.Duration    // 10 minutes if zero
	Log             *slog.Logger
	OnRound         func(Progress) // may be nil
}

// Progress tells how far a sweep has come.
type Progress struct {
	Arm           Arm
	Seed          uint64
	Run, Runs     int // Run counts from 1
	Round, Rounds int
}

// A run is the record of one arm on one seed.
type run struct {
	Version int     `json:"version"`
	Arm     Arm     `json:"arm"`
	Seed    uint64  `json:"seed"`
	Round   int     `json:"round"` // rounds done; an unfinished run has a checkpoint of them
	Nodes   []trace `json:"nodes"`
}

// A trace follows one node through a run.
type trace struct {
	Spent totals           `json:"spent"`
	Curve []point          `json:"curve"` // on the validation questions
	Test  *node.Evaluation `json:"test"`  // nil until the run has finished
}

type point struct {
	Round    int     `json:"round"`
	Accuracy float64 `json:"accuracy"`
	totals
}

// totals sum a node's rounds.
type totals struct {
	Tokens  float64 `json:"generated_tokens"`
	Seconds float64 `json:"compute_seconds"`
	Reward  float64 `json:"cumulative_reward"` // each round's mean over the node's own completions
	Foreign float64 `json:"groups_trained_foreign"`
}

func (t *totals) add(turn node.Turn) {
	t.Tokens += float64(turn.GeneratedTokens)
	t.Seconds += turn.ComputeSeconds
	t.Reward += turn.Reward
	t.Foreign += float64(turn.GroupsForeign)
}

func (r *run) finished() bool { return r.Nodes[0].Test != nil }

// Run does those of the plan's runs that the folder lacks, writes the CSV files
// and plots there, and returns the summary.
func Run(ctx context.Context, p Plan, o Options) (summary Summary, err error) {
	if err := p.validate(); err != nil {
		return summary, err
	}
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	dir, err := openFolder(o.Dir, p.Setup)
	if err != nil {
		return summary, err
	}
	defer func() { err = errors.Join(err, dir.close()) }()

	// Seeds are the outer loop, so that an interrupted sweep has whole pairs to compare.
	arms := p.arms()
	results := make([]armRuns, len(arms))
	for s, seed := range p.Seeds {
		for a, arm := range arms {
			r, err := dir.read(arm, seed, p.Nodes)
			if err == nil && !r.finished() {
				progress := Progress{Arm: arm, Seed: seed, Run: s*len(arms) + a + 1, Runs: len(arms) * len(p.Seeds), Rounds: p.Rounds}
				err = (&runner{Setup: p.Setup, Options: o, dir: dir, run: r, progress: progress}).finish(ctx)
			}
			if err != nil {
				return summary, err
			}
			results[a] = append(results[a], r)
		}
	}
	return summarize(p.Setup, results), dir.publish(p.Setup, results)
}

// A runner takes one run from wherever it stands to its end.
type runner struct {
	Setup
	Options
	dir      folder
	run      *run
	progress Progress
	swarm    *node.Lockstep
}

func (r *runner) finish(ctx context.Context) (err error) {
	r.Log.Info("run", "number", r.progress.Run, "of", r.progress.Runs, "arm", r.run.Arm.String(), "seed", r.run.Seed, "from_round", r.run.Round)
	if r.swarm, err = node.OpenLockstep(ctx, r.members(r.run.Arm, r.Device), r.run.Seed); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.swarm.Close()) }()
	if r.run.Round > 0 {
		if err := r.swarm.Restore(r.dir.checkpoint(r.run)); err != nil {
			return fmt.Errorf("%w; delete %s to start that run again", err, r.dir.record(r.run))
		}
	}
	if err := r.train(ctx); err != nil {
		return err
	}
	grades, err := r.swarm.Evaluate(context.WithoutCancel(ctx), tasks.Test)
	if err != nil {
		return err
	}
	for i := range grades {
		r.run.Nodes[i].Test = &grades[i]
	}
	return r.dir.write(r.run)
}

// train stops only between rounds, where all nodes can be saved as one.
func (r *runner) train(ctx context.Context) error {
	steady, saved := context.WithoutCancel(ctx), time.Now()
	for {
		if err := r.evaluateIfDue(steady); err != nil || r.run.Round == r.Rounds {
			return err
		}
		if ctx.Err() != nil {
			return cmp.Or(r.save(), ctx.Err())
		}
		if time.Since(saved) >= cmp.Or(r.CheckpointEvery, 10*time.Minute) {
			if err := r.save(); err != nil {
				return err
			}
			saved = time.Now()
		}
		turns, err := r.swarm.Round(steady)
		if err != nil {
			return err
		}
		for i, turn := range turns {
			r.run.Nodes[i].Spent.add(turn)
		}
		r.run.Round++
		if r.progress.Round = r.run.Round; r.OnRound != nil {
			r.OnRound(r.progress)
		}
	}
}

func (r *runner) evaluateIfDue(ctx context.Context) error {
	round := r.run.Round
	done := slices.ContainsFunc(r.run.Nodes[0].Curve, func(p point) bool { return p.Round == round })
	if done || round%r.EvalEvery != 0 && round != r.Rounds {
		return nil
	}
	grades, err := r.swarm.Evaluate(ctx, tasks.Validation)
	if err != nil {
		return err
	}
	for i, grade := range grades {
		t := &r.run.Nodes[i]
		t.Curve = append(t.Curve, point{round, grade.Accuracy, t.Spent})
	}
	return nil
}

func (r *runner) save() error {
	if r.run.Round == 0 {
		return nil
	}
	if err := r.swarm.Save(r.dir.checkpoint(r.run)); err != nil {
		return err
	}
	return r.dir.write(r.run)
}
