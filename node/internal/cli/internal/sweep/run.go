package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"starling/node/internal/lab"
	"starling/node/internal/learner"
	"starling/node/internal/report"
	"starling/rollouts/tasks"
)

// Options say where a sweep is kept, and who is told of its progress.
type Options struct {
	Dir     string
	Log     *slog.Logger
	OnRound func(Progress) // may be nil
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
	// Conditions are the nodes', as [lab.Member.Conditions] gives them.
	Conditions []string `json:"conditions"`
}

// A trace follows one node through a run.
type trace struct {
	Spent  totals         `json:"spent"`
	Curve  []point        `json:"curve"`  // on the validation questions
	Test   *learner.Grade `json:"test"`   // nil until the run has finished
	Greedy *learner.Grade `json:"greedy"` // on the test questions too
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

func (t *totals) add(turn lab.Turn) {
	figures := report.RoundOf(turn.Result)
	t.Tokens += float64(figures.GeneratedTokens)
	t.Seconds += turn.Compute.Seconds()
	t.Reward += figures.Reward
	t.Foreign += float64(figures.GroupsForeign)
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

	arms := p.arms()
	results := make([]armRuns, len(arms))
	for a, arm := range arms {
		for _, seed := range p.Seeds {
			r, err := dir.read(arm, seed, p.Setup)
			if err != nil {
				return summary, err
			}
			results[a] = append(results[a], r)
		}
	}
	if err := dir.comparable(slices.Concat(results...)); err != nil {
		return summary, err
	}
	// Seeds are the outer loop, so that an interrupted sweep has whole pairs to compare.
	for s, seed := range p.Seeds {
		for a, arm := range arms {
			if r := results[a][s]; !r.finished() {
				progress := Progress{Arm: arm, Seed: seed, Run: s*len(arms) + a + 1, Runs: len(arms) * len(p.Seeds), Rounds: p.Rounds}
				if err := (&runner{Setup: p.Setup, Options: o, dir: dir, run: r, all: slices.Concat(results...), progress: progress}).finish(ctx); err != nil {
					return summary, err
				}
			}
		}
	}
	return summarize(p, results), dir.publish(p.Setup, results)
}

// A runner takes one run from wherever it stands to its end.
type runner struct {
	Setup
	Options
	dir      folder
	run      *run
	all      []*run // that it will be compared with
	troubled bool
	progress Progress
	swarm    lab.Lockstep
}

func (r *runner) finish(ctx context.Context) (err error) {
	r.Log.Info("run", "number", r.progress.Run, "of", r.progress.Runs, "arm", r.run.Arm.String(), "seed", r.run.Seed, "from_round", r.run.Round)
	members := r.members(r.run.Arm)
	first := !slices.ContainsFunc(r.all, func(other *run) bool { return other.Conditions != nil })
	if first {
		members[0].Config.Log = r.Log // to say once how the data was read
	}
	if r.swarm, err = lab.Open(ctx, members, r.run.Seed); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.swarm.Close()) }()
	if err := r.checkConditions(); err != nil {
		return err
	}
	if r.run.Round > 0 {
		if err := r.swarm.Restore(r.dir.checkpoint(r.run)); err != nil {
			return fmt.Errorf("%w; delete %s to start that run again", err, r.dir.record(r.run))
		}
	} else {
		r.borrowStart()
	}
	if err := r.train(ctx); err != nil {
		return err
	}
	return r.test(context.WithoutCancel(ctx))
}

// checkConditions refuses a run that the flags describe as before, but that is not
// the same: a file was edited, or a node fell back on LoRA for want of memory.
func (r *runner) checkConditions() error {
	var now []string
	for _, m := range r.swarm {
		conditions, err := m.Conditions()
		if err != nil {
			return err
		}
		now = append(now, conditions)
	}
	for i := range now {
		if twin := i % len(r.Models); now[i] != now[twin] {
			return fmt.Errorf("node %d has %s, but node %d has %s: memory is short, so give --lora-rank or fewer --nodes", twin+1, now[twin], i+1, now[i])
		}
	}
	if err := r.dir.comparable(append(r.all, &run{Conditions: now})); err != nil {
		return err
	}
	r.run.Conditions = now
	return nil
}

// borrowStart spares the first evaluation, which is the same in every arm of a seed.
func (r *runner) borrowStart() {
	if i := slices.IndexFunc(r.all, func(other *run) bool { return other.Seed == r.run.Seed && other.Round > 0 }); i >= 0 {
		for n, t := range r.all[i].Nodes {
			r.run.Nodes[n].Curve = []point{t.Curve[0]}
		}
	}
}

func (r *runner) test(ctx context.Context) error {
	sampled, err := r.swarm.Evaluate(ctx, tasks.Test, false)
	if err != nil {
		return err
	}
	greedy, err := r.swarm.Evaluate(ctx, tasks.Test, true)
	if err != nil {
		return err
	}
	for i := range r.run.Nodes {
		r.run.Nodes[i].Test, r.run.Nodes[i].Greedy = sampled[i], greedy[i]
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
			if turn.Trouble != nil && !r.troubled {
				r.troubled = true
				r.Log.Warn("a round had trouble, and the run goes on", "node", i+1, "error", turn.Trouble)
			}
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
	if done || !r.evaluatesAt(round) {
		return nil
	}
	grades, err := r.swarm.Evaluate(ctx, tasks.Validation, false)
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
