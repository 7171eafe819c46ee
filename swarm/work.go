package swarm

import (
	"math/rand/v2"
	"time"
)

// enter reports whether the swarm is open. If so, Close waits for s.work.Done.
func (s *Swarm) enter() bool {
	s.closing.RLock()
	defer s.closing.RUnlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.work.Add(1)
	return true
}

// spawn runs f in the background, unless the swarm is closed.
func (s *Swarm) spawn(f func()) {
	if s.enter() {
		go func() {
			defer s.work.Done()
			f()
		}()
	}
}

// sleep waits for d to pass or for wake, which may be nil. It reports whether
// the swarm is still open.
func (s *Swarm) sleep(d time.Duration, wake signal) bool {
	select {
	case <-time.After(d):
	case <-wake:
	case <-s.ctx.Done():
	}
	return s.ctx.Err() == nil
}

// A signal wakes a loop. Signals that it has not yet seen merge into one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// jitter returns between 3/4 and 5/4 of d, so that nodes do not act in step.
func jitter(d time.Duration) time.Duration { return d*3/4 + rand.N(d/2) }

// sample shuffles items and returns up to n of them.
func sample[T any](items []T, n int) []T {
	rand.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items[:min(n, len(items))]
}
