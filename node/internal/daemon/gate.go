package daemon

import (
	"context"
	"errors"
	"sync"
	"time"
)

// A gate lets other goroutines pause, resume and finish Run's work.
type gate struct {
	changed chan struct{} // wakes rest; holds one signal
	busy    sync.Mutex    // held while work runs

	mu               sync.Mutex
	paused, finished bool
	interrupt        context.CancelFunc // of the latest work
}

// pause returns when any work has stopped.
func (g *gate) pause() {
	g.set(func() {
		g.paused = true
		if g.interrupt != nil {
			g.interrupt()
		}
	})
	g.busy.Lock()
	defer g.busy.Unlock()
}

func (g *gate) set(change func()) {
	g.mu.Lock()
	change()
	g.mu.Unlock()
	select {
	case g.changed <- struct{}{}:
	default:
	}
}

func (g *gate) isPaused() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.paused
}

func (g *gate) isFinished() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.finished
}

// work runs job unless the node is paused. A pause cancels it, which is no error.
func (g *gate) work(ctx context.Context, job func(context.Context) error) error {
	g.busy.Lock()
	defer g.busy.Unlock()
	jobCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	g.mu.Lock()
	paused := g.paused
	g.interrupt = cancel
	g.mu.Unlock()
	if paused {
		return nil
	}
	err := job(jobCtx)
	if cause := jobCtx.Err(); cause != nil && errors.Is(err, cause) {
		return nil
	}
	return err
}

// rest waits until the time is up, ctx ends, the gate changes or wake is signalled.
func (g *gate) rest(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	case <-g.changed:
	case <-wake:
	}
}
