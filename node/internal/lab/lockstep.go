// Package lab drives learners for experiments: a swarm in lockstep, and the benchmark.
package lab

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"starling/node/internal/learner"
	"starling/rollouts/tasks"
	"starling/swarm"
)

// A Lockstep is a swarm whose members take their rounds together. Groups are signed, checked and scored again as in any
// swarm, and arrive one round after they were made. So the same members and seed give the same result again.
type Lockstep []*Member

// Open loads every member's model. Close the lockstep after use.
func Open(ctx context.Context, members []Experiment, seed uint64) (l Lockstep, err error) {
	for place, e := range members {
		member, err := openMember(ctx, e, place, seed)
		if err != nil {
			return nil, errors.Join(err, l.Close())
		}
		l = append(l, member)
	}
	return l, nil
}

// A Turn is one member's part in a round.
type Turn struct {
	learner.Result
	// Compute covers the round and the checking of peers' groups. It is the process's CPU time for a node
	// on the CPU. For one on a card it is the elapsed time, divided by the nodes that share the card.
	Compute time.Duration
	Trouble error // what the round went on through, if anything
}

// Round takes every member through one round. Each may fetch the blocks from outside, as it does its peers'.
func (l Lockstep) Round(ctx context.Context, outside ...swarm.Block) ([]Turn, error) {
	turns := make([]Turn, len(l))
	err := l.each(func(i int, m *Member) (err error) {
		if m.Learner.HeldOut.Owed() {
			if err := m.evaluate(ctx); err != nil {
				return err
			}
		}
		turn, start := &turns[i], m.clock()
		m.receive(ctx, l, outside...)
		held := m.Exchange.Library().Last()
		if turn.Result, err = m.round(ctx); err != nil {
			return err
		}
		m.offer(held)
		turn.Compute = (m.clock() - start) / time.Duration(l.beside(m))
		turn.Trouble, err = m.watch(ctx, turn.Result)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, m := range l {
		m.endRound(m.outbox.blocks)
	}
	return turns, nil
}

func round(ctx context.Context, l *learner.Learner) (learner.Result, error) {
	batch, err := l.Collect(ctx)
	if err != nil {
		return learner.Result{}, err
	}
	return l.Learn(ctx, batch)
}

// beside counts the members that compute while m does, on its device, with m itself.
func (l Lockstep) beside(m *Member) (count int) {
	for _, other := range l {
		if other == m || m.onCard() && other.Policy.Info().Device == m.Policy.Info().Device {
			count++
		}
	}
	return count
}

// each runs a job for every member. Those on cards run side by side, since one alone leaves much of
// a card idle. Those on the CPU take turns, which lets each be charged for its own time.
func (l Lockstep) each(job func(i int, m *Member) error) error {
	errs := make([]error, len(l))
	var cards sync.WaitGroup
	for i, m := range l {
		if m.onCard() {
			cards.Go(func() { errs[i] = job(i, m) })
		}
	}
	for i, m := range l {
		if !m.onCard() {
			if errs[i] = job(i, m); errs[i] != nil {
				break
			}
		}
	}
	cards.Wait()
	return cmp.Or(errs...)
}

// Evaluate grades each member on one split of the held-out questions.
func (l Lockstep) Evaluate(ctx context.Context, split tasks.Split, greedy bool) ([]*learner.Grade, error) {
	grades := make([]*learner.Grade, len(l))
	return grades, l.each(func(i int, m *Member) (err error) {
		grades[i], err = m.grade(ctx, split, greedy)
		return err
	})
}

// Close frees every member's model.
func (l Lockstep) Close() (err error) {
	for _, m := range l {
		err = errors.Join(err, m.Exchange.Close(), m.Close())
	}
	return err
}
