package exchange

import (
	"math/rand/v2"
	"sync"
	"time"

	"starling/node/internal/group"
	"starling/rollouts"
)

type entry = rollouts.Entry[*group.Group]

// A pool holds the groups that wait for a round, and knows those that have had one. It never touches the disk.
type pool struct {
	used  *rollouts.RepeatSet // groups made here, or handed to a round
	onUse func(...rollouts.RepeatKey)

	mu      sync.Mutex
	waiting rollouts.Pool[*group.Group]
}

func (p *pool) use(keys ...rollouts.RepeatKey) {
	p.used.Mark(keys...)
	if p.onUse != nil {
		p.onUse(keys...)
	}
}

func (p *pool) has(key rollouts.RepeatKey) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.used.Has(key) || p.waiting.Has(key)
}

// add pools a group, unless a copy came in while it was being scored. An entry with no
// group is a seed's, which has no round to wait for.
func (p *pool) add(e entry) (displaced int, added bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.used.Has(e.Key) || p.waiting.Has(e.Key):
		return 0, false
	case e.Value == nil:
		p.use(e.Key)
		return 0, true
	}
	return p.waiting.Add(e), true
}

func (p *pool) take(n int, random *rand.Rand) (groups []*group.Group) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// The pool must be able to fill up from a single peer.
	p.waiting.PerAuthor = max(p.waiting.PerAuthor, 2*n)
	p.waiting.PerNeighbour, p.waiting.Capacity = 2*p.waiting.PerAuthor, 8*p.waiting.PerAuthor
	for _, e := range p.waiting.Take(n, random) {
		groups = append(groups, e.Value)
		p.use(e.Key)
	}
	return groups
}

// expire drops the groups that have waited too long.
func (p *pool) expire(now time.Time) (dropped, left int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	dropped = p.waiting.Expire(now)
	return dropped, p.waiting.Len()
}

func (p *pool) remove(unwanted func(entry) bool) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.waiting.Remove(unwanted)
}
