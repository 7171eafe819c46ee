package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"starling/engine/internal/model"
)

// turns is the device's lock. Whoever unlocks it cannot take it again ahead of one that waits.
type turns struct {
	door, held sync.Mutex
	waiting    atomic.Int32
	taken      uint64 // turns so far
}

func (t *turns) Lock() {
	t.waiting.Add(1)
	t.door.Lock()
	t.held.Lock()
	t.door.Unlock()
	t.waiting.Add(-1)
	t.taken++
}

func (t *turns) Unlock() { t.held.Unlock() }

// A queue holds the jobs that have yet to join the batch.
type queue struct {
	mu     sync.Mutex
	jobs   []*job
	served bool // a goroutine runs Policy.serve
}

// push reports whether the caller must start serving.
func (q *queue) push(j *job) (first bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.jobs, first, q.served = append(q.jobs, j), !q.served, true
	return first
}

// pop takes jobs from the front, for as long as they are accepted.
func (q *queue) pop(accept func(*job) bool) (taken []*job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.jobs = slices.DeleteFunc(q.jobs, func(j *job) bool { return j.over.Load() })
	for len(q.jobs) > 0 && accept(q.jobs[0]) {
		taken, q.jobs = append(taken, q.jobs[0]), slices.Delete(q.jobs, 0, 1)
	}
	return taken
}

// pending reports whether the goroutine that serves must go on.
func (q *queue) pending() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.served = len(q.jobs) > 0
	return q.served
}

func (p *Policy) serve() {
	for p.queue.pending() {
		p.mu.Lock()
		jobs, err := p.runBatch(p.queue.pop(func(*job) bool { return true }))
		p.mu.Unlock()
		if err != nil {
			for _, j := range jobs {
				j.send(func() { j.err = err })
			}
		}
	}
}

// runBatch decodes until no job is left, and returns those that an error leaves unfinished. More join it after each
// step, unless something else waits for the device. It does not retry in smaller pieces, which would outlast it.
func (p *Policy) runBatch(jobs []*job) (_ []*job, err error) {
	if len(jobs) == 0 {
		return nil, nil
	}
	var giveBack func() error
	batch := p.reuse(jobs)
	err = p.runLocked(func() (err error) {
		if giveBack = p.model.Borrow(); batch == nil {
			requests := make([]*model.Request, len(jobs))
			for i, j := range jobs {
				requests[i] = j.request
			}
			batch, err = p.model.Begin(requests, model.Manner{Reuse: true})
		}
		return err
	})
	for err == nil && !batch.Idle() {
		err = p.runLocked(func() error { return batch.Step(context.Background()) })
		jobs = slices.DeleteFunc(jobs, func(j *job) bool {
			over := j.over.Load()
			if over {
				batch.Drop(j.request)
			}
			return over
		})
		// An idle batch starts afresh instead, with the prefix that the new jobs share.
		if err == nil && !batch.Idle() && p.mu.waiting.Load() == 0 {
			jobs = append(jobs, p.queue.pop(func(j *job) bool { return batch.Add(j.request) })...)
		}
	}
	if giveBack != nil {
		err = errors.Join(err, p.runLocked(giveBack))
	}
	if p.kept = nil; err == nil && p.info.Plan.Frozen { // one that trains takes its working memory back
		p.kept, p.keptAt = batch, p.mu.taken
	}
	return jobs, err
}

// reuse gives jobs to the last batch, if the cache still holds most of every one's prompt. Any other turn on the
// device may have changed the weights or the working memory, and so empties that cache.
func (p *Policy) reuse(jobs []*job) *model.Generation {
	if p.kept == nil || p.mu.taken != p.keptAt+1 {
		return nil
	}
	for _, j := range jobs {
		if p.kept.Cached(j.request) == 0 || !p.kept.Add(j.request) {
			return nil
		}
	}
	return p.kept
}
