package node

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

// Pause abandons the round in progress and returns when training has stopped.
// The node stays in its swarm.
func (n *Node) Pause() {
	n.gate.set(func(g *gate) {
		if g.paused = true; g.interrupt != nil {
			g.interrupt()
		}
	})
	n.gate.busy.Lock()
	defer n.gate.busy.Unlock()
}

// Resume undoes Pause.
func (n *Node) Resume() { n.gate.set(func(g *gate) { g.paused = false }) }

// Finish makes the round in progress the last, as if Config.Rounds had been reached:
// Run evaluates, saves and returns.
func (n *Node) Finish() { n.gate.set(func(g *gate) { g.finished = true }) }

func (g *gate) set(change func(*gate)) {
	g.mu.Lock()
	change(g)
	g.mu.Unlock()
	select {
	case g.changed <- struct{}{}:
	default:
	}
}

func (g *gate) get() (paused, finished bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.paused, g.finished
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
