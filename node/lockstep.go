package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"

	"starling/engine"
	"starling/node/internal/home"
	"starling/node/internal/report"
	"starling/node/internal/train"
	"starling/rollouts"
	"starling/rollouts/tasks"
	"starling/swarm"
)

// A Lockstep is a swarm for experiments. Its nodes live in one process and take
// their rounds together, so the same members and seed give the same result again.
// Groups are signed, checked and scored again as in any swarm, and arrive one
// round after they were made. It is not safe for concurrent use.
type Lockstep struct {
	members []*member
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
	// NoFilter is as in [SwarmConfig].
	NoFilter bool
}

// A Turn is one member's part in a round.
type Turn struct {
	Round
	// ComputeSeconds covers the round and the checking of peers' groups. It is the
	// process's CPU time for a node on the CPU, and elapsed time for one on a card.
	ComputeSeconds float64
	// Trouble is what the round went on through, if anything.
	Trouble error
}

// OpenLockstep loads every member's model. Close it after use.
func OpenLockstep(ctx context.Context, members []Member, seed uint64) (*Lockstep, error) {
	l := &Lockstep{}
	for i, spec := range members {
		c := spec.Config
		c.Home, c.Swarm, c.Seed = "", &SwarmConfig{Name: "lockstep", ShareData: true, RewardPeers: true, NoFilter: spec.NoFilter}, &seed
		c.Training.Rule = cmp.Or(c.Training.Rule, DefaultRule)
		if err := c.validate(); err != nil {
			return nil, errors.Join(err, l.Close())
		}
		m := &member{Node: newNode(c, report.Starting)}
		m.key = seededKey(seed, i)
		adapt := func(ctx context.Context) error { return m.adapt(ctx, spec) }
		if _, err := m.open(ctx, m.openTrainer, adapt, m.attach); err != nil {
			return nil, errors.Join(err, l.Close())
		}
		l.members = append(l.members, m)
	}
	return l, nil
}

// Round takes every member through one round. After an error, close the Lockstep.
func (l *Lockstep) Round(ctx context.Context) ([]Turn, error) {
	turns := make([]Turn, len(l.members))
	err := l.each(func(i int, m *member) error {
		start := m.clock()
		m.receive(ctx, l.members)
		result, err := m.trainer.Round(ctx)
		turns[i] = Turn{result.Round, (m.clock() - start).Seconds(), cmp.Or(result.RewardError, result.Unfit)}
		if result.NotFinite {
			turns[i].Trouble = engine.ErrNotFinite
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, m := range l.members {
		m.endRound(m.sending)
	}
	return turns, nil
}

// each runs a job for every member. Those that share a device take turns, which
// lets each be charged for its own time.
func (l *Lockstep) each(job func(i int, m *member) error) error {
	queues := map[string][]int{}
	for i, m := range l.members {
		queues[m.info.Device] = append(queues[m.info.Device], i)
	}
	errs := make([]error, len(l.members))
	var devices sync.WaitGroup
	for _, queue := range queues {
		devices.Go(func() {
			for _, i := range queue {
				if errs[i] = job(i, l.members[i]); errs[i] != nil {
					return
				}
			}
		})
	}
	devices.Wait()
	return cmp.Or(errs...)
}

// Evaluate measures each member's accuracy on the Validation or Test questions: of
// answers sampled as in training, or of its greedy ones.
func (l *Lockstep) Evaluate(ctx context.Context, split tasks.Split, greedy bool) ([]Evaluation, error) {
	grades := make([]Evaluation, len(l.members))
	return grades, l.each(func(i int, m *member) (err error) {
		grades[i], err = m.grade(ctx, split, greedy)
		return err
	})
}

// Conditions describes, for each member, what its Config leaves to the machine and
// the files: the weights, the questions, LoRA, precision and defaults. Results
// can be compared only where these are equal. The wording may change.
func (l *Lockstep) Conditions() (conditions []string) {
	for _, m := range l.members {
		conditions = append(conditions, m.conditions())
	}
	return conditions
}

// memberState is what a member's checkpoint holds beside the tensors.
type memberState struct {
	train.State
	Sent []sentBlock          `json:"sent"`
	Used []rollouts.RepeatKey `json:"used"`
}

type sentBlock struct {
	Tag  []byte `json:"tag"`
	Data []byte `json:"data"`
}

func memberPath(dir string, i int) string {
	return filepath.Join(dir, fmt.Sprintf("node-%d.ckpt", i+1))
}

// Save writes a checkpoint of each member into a folder.
func (l *Lockstep) Save(dir string) error {
	return l.each(func(i int, m *member) error {
		s := memberState{State: m.trainer.State, Used: m.used}
		for _, b := range m.sent {
			s.Sent = append(s.Sent, sentBlock{b.Tag, b.Data})
		}
		return home.WriteCheckpoint(memberPath(dir, i), s, func(w io.Writer) error { return m.policy.Save(w, true) })
	})
}

// Restore makes a Lockstep that was just opened go on exactly as would the one,
// of the same members and seed, that saved the folder.
func (l *Lockstep) Restore(dir string) error {
	return l.each(func(i int, m *member) error {
		var s memberState
		checkpoint, err := home.OpenCheckpoint(memberPath(dir, i), &s)
		if err != nil {
			return err
		}
		defer checkpoint.Close()
		var sent []swarm.Block
		for _, b := range s.Sent {
			sent = append(sent, swarm.Block{Tag: b.Tag, Data: b.Data, Origin: m.origin()})
		}
		m.trainer.State = s.State
		m.exchange.MarkUsed(s.Used...)
		m.endRound(sent)
		return m.policy.Restore(checkpoint.Tensors())
	})
}

// Close frees every member's model.
func (l *Lockstep) Close() (err error) {
	for _, m := range l.members {
		err = errors.Join(err, m.Close())
	}
	return err
}
