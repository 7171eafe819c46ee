package daemon

import (
	"cmp"
	"context"
	"errors"

	"starling/node/internal/report"
	"starling/node/internal/settings"

	"starling/engine"
	"starling/node/internal/lab"
	"starling/rollouts/tasks"
)

// A Lockstep is a swarm for experiments. Its nodes live in one process and take
// their rounds together, so the same members and seed give the same result again.
// Groups are signed, checked and scored again as in any swarm, and arrive one
// round after they were made. It is not safe for concurrent use.
type Lockstep struct {
	members lab.Lockstep
}

// A Member is one node of a [Lockstep].
type Member struct {
	// Config's Home, Swarm, Seed and the fields that concern Run are not used.
	Config Config
	// WarmUpTasks and WarmUpSteps change the starter's supervised warm-up, to make
	// nodes of unlike skill.
	WarmUpTasks []string
	WarmUpSteps int
	// Control makes the node take nothing from peers. In place of each foreign
	// group, it samples questions of its own until one has rewards that differ.
	Control bool
	// NoFilter and Trust are as in the [settings.Swarm] of an open swarm.
	NoFilter bool
	Trust    []string
}

// A Turn is one member's part in a round.
type Turn struct {
	report.Round
	// ComputeSeconds covers the round and the checking of peers' groups. It is the
	// process's CPU time for a node on the CPU. For one on a card it is the elapsed time,
	// divided by the nodes that share the card.
	ComputeSeconds float64
	// Trouble is what the round went on through, if anything.
	Trouble error
}

// OpenLockstep loads every member's model. Close it after use.
func OpenLockstep(ctx context.Context, members []Member, seed uint64) (*Lockstep, error) {
	l := &Lockstep{}
	for i, m := range members {
		m.Config.Swarm = &settings.Swarm{Name: "lockstep", ShareData: true, RewardPeers: true, NoFilter: m.NoFilter, Trust: m.Trust}
		m.Config.Seed = &seed
		experiment := lab.Experiment{WarmUpTasks: m.WarmUpTasks, WarmUpSteps: m.WarmUpSteps, Control: m.Control}
		member, err := lab.OpenMember(ctx, m.Config, i, experiment, logOrDiscard(m.Config.Log))
		if err != nil {
			return nil, errors.Join(err, l.Close())
		}
		l.members = append(l.members, member)
	}
	return l, nil
}

// Round takes every member through one round. After an error, close the Lockstep.
func (l *Lockstep) Round(ctx context.Context) (turns []Turn, err error) {
	results, err := l.members.Round(ctx)
	for _, r := range results {
		turn := Turn{figuresOf(r.Result), r.Compute.Seconds(), cmp.Or(r.RewardError, r.Unfit)}
		if r.NotFinite {
			turn.Trouble = engine.ErrNotFinite
		}
		turns = append(turns, turn)
	}
	return turns, err
}

// Evaluate measures each member's accuracy on the Validation or Test questions: of
// answers sampled as in training, or of its greedy ones.
func (l *Lockstep) Evaluate(ctx context.Context, split tasks.Split, greedy bool) (evaluations []report.Evaluation, err error) {
	grades, err := l.members.Evaluate(ctx, split, greedy)
	if err != nil {
		return nil, err
	}
	for _, grade := range grades {
		evaluations = append(evaluations, evaluationOf(grade))
	}
	return evaluations, nil
}

// Conditions describes, for each member, what its Config leaves to the machine and
// the files: the weights, the questions, LoRA, precision and defaults. Results
// can be compared only where these are equal. The wording may change.
func (l *Lockstep) Conditions() (conditions []string) {
	for _, m := range l.members {
		conditions = append(conditions, m.Conditions())
	}
	return conditions
}

// Save writes a checkpoint of each member into a folder.
func (l *Lockstep) Save(dir string) error { return l.members.Save(dir) }

// Restore makes a Lockstep that was just opened go on exactly as would the one,
// of the same members and seed, that saved the folder.
func (l *Lockstep) Restore(dir string) error { return l.members.Restore(dir) }

// Close frees every member's model.
func (l *Lockstep) Close() error { return l.members.Close() }
