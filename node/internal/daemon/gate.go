package daemon

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// A gate lets other goroutines pause, resume and finish Run's work.
type gate struct {
	paused, finished atomic.Bool // change them with set

	changed   chan struct{}                      // wakes rest; holds one signal
	busy      sync.Mutex                         // held while work runs
	interrupt atomic.Pointer[context.CancelFunc] // of the latest work
}

// pause returns when any work has stopped.
func (g *gate) pause() {
	g.set(&g.paused, true)
	if interrupt := g.interrupt.Load(); interrupt != nil {
		(*interrupt)()
	}
	g.busy.Lock()
	defer g.busy.Unlock()
}

func (g *gate) set(flag *atomic.Bool, value bool) {
	flag.Store(value)
	select {
	case g.changed <- struct{}{}:
	default:
	}
}

// work runs job unless the node is paused. A pause cancels it, which is no error.
func (g *gate) work(ctx context.Context, job func(context.Context) error) error {
	g.busy.Lock()
	defer g.busy.Unlock()
	jobCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	g.interrupt.Store(&cancel) // first, so that a pause either finds it or is seen below
	if g.paused.Load() {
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
