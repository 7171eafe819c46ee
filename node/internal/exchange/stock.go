package exchange

import (
	"math/rand/v2"
	"sync"
	"time"

	"starling/node/internal/group"
	"starling/rollouts"
)

type entry = rollouts.Entry[*group.Group]

// A stock holds the groups that wait for a round, and knows those that have had one. It never touches the disk.
type stock struct {
	used  *rollouts.RepeatSet // groups made here, or handed to a round
	onUse func(...rollouts.RepeatKey)

	mu   sync.Mutex
	pool rollouts.Pool[*group.Group]
}

func (s *stock) use(keys ...rollouts.RepeatKey) {
	s.used.Mark(keys...)
	if s.onUse != nil {
		s.onUse(keys...)
	}
}

func (s *stock) has(key rollouts.RepeatKey) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.used.Has(key) || s.pool.Has(key)
}

// add pools a group, unless a copy came in while it was being scored. An entry with no
// group is a seed's, which has no round to wait for.
func (s *stock) add(e entry) (displaced int, added bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.used.Has(e.Key) || s.pool.Has(e.Key):
		return 0, false
	case e.Value == nil:
		s.use(e.Key)
		return 0, true
	}
	return s.pool.Add(e), true
}

func (s *stock) take(n int, random *rand.Rand) (groups []*group.Group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The pool must be able to fill up from a single peer.
	s.pool.PerAuthor = max(s.pool.PerAuthor, 2*n)
	s.pool.PerNeighbour, s.pool.Capacity = 2*s.pool.PerAuthor, 8*s.pool.PerAuthor
	for _, e := range s.pool.Take(n, random) {
		groups = append(groups, e.Value)
		s.use(e.Key)
	}
	return groups
}

// expire drops the groups that have waited too long.
func (s *stock) expire(now time.Time) (dropped, left int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	dropped = s.pool.Expire(now)
	return dropped, s.pool.Len()
}

func (s *stock) remove(unwanted func(entry) bool) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pool.Remove(unwanted)
}
