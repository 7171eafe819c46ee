// Package lab drives learners for experiments: a swarm in lockstep, and the benchmark.
package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"starling/node/internal/learner"
	"starling/rollouts/tasks"
)

// A Lockstep is a swarm whose members take their rounds together. Groups arrive one round after they were made.
type Lockstep []*Member

// A Turn is one member's part in a round.
type Turn struct {
	learner.Result
	Compute time.Duration // for the round and the checking of peers' groups
}

// Round takes every member through one round.
func (l Lockstep) Round(ctx context.Context) ([]Turn, error) {
	turns := make([]Turn, len(l))
	err := l.each(func(i int, m *Member) (err error) {
		start := m.clock()
		m.receive(ctx, l)
		turns[i].Result, err = m.round(ctx)
		turns[i].Compute = (m.clock() - start) / time.Duration(l.beside(m))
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

// Save writes a checkpoint of each member into a folder.
func (l Lockstep) Save(dir string) error {
	return l.each(func(i int, m *Member) error { return m.save(memberPath(dir, i)) })
}

// Restore reads what Save wrote.
func (l Lockstep) Restore(dir string) error {
	return l.each(func(i int, m *Member) error { return m.restore(memberPath(dir, i)) })
}

func memberPath(dir string, i int) string {
	return filepath.Join(dir, fmt.Sprintf("node-%d.ckpt", i+1))
}

// Close frees every member's model.
func (l Lockstep) Close() (err error) {
	for _, m := range l {
		err = errors.Join(err, m.Exchange.Close(), m.Close())
	}
	return err
}
