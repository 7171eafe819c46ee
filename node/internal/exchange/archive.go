package exchange

import (
	"os"
	"sync"

	"starling/rollouts"
)

// maxBacklog is the most bytes that may wait for a slow disk.
const maxBacklog = 4 << 20

// An archive gathers groups so that they reach the store in batches, away from
// the round and the network.
type archive struct {
	store *rollouts.Store // nil keeps nothing
	due   chan struct{}   // signalled when the backlog is half full

	mu      sync.Mutex
	backlog []*rollouts.Signed
	bytes   int
}

func newArchive(dir *os.Root, size int64) *archive {
	a := &archive{due: make(chan struct{}, 1)}
	if dir != nil {
		a.store = &rollouts.Store{Dir: dir.Name(), Root: dir, MaxSize: size}
	}
	return a
}

// add reports false if the backlog has no room.
func (a *archive) add(g *rollouts.Signed) bool {
	if a.store == nil {
		return true
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.bytes+len(g.Block) > maxBacklog {
		return false
	}
	a.backlog, a.bytes = append(a.backlog, g), a.bytes+len(g.Block)
	if a.bytes > maxBacklog/2 {
		signal(a.due)
	}
	return true
}

func (a *archive) flush() error {
	a.mu.Lock()
	batch := a.backlog
	a.backlog, a.bytes = nil, 0
	a.mu.Unlock()
	if len(batch) == 0 {
		return nil
	}
	return a.store.Add(batch...)
}
