package rollouts

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"starling/identity"
)

const (
	// maxPoolAge counts from a group's arrival, since an author's clock may be wrong.
	maxPoolAge = 30 * time.Minute
	// One neighbour, under whatever keys, and the whole pool may have so many times one author's entries.
	authorsPerNeighbour, authorsPerPool = 2, 8
)

// A Pool holds groups from peers until a round takes them, and knows those that have had a round. It reads no clock
// and does no I/O: the same calls with the same random source give the same result. It is safe for concurrent use.
type Pool[T any] struct {
	Used      *RepeatSet
	OnUse     func(...RepeatKey) // if set, is told of what is marked as used; it must not call the pool
	PerAuthor int                // the most entries by one author, at first

	mu      sync.Mutex
	entries []Entry[T] // oldest first
}

// An Entry is a group in a Pool, in whatever form T its owner needs.
type Entry[T any] struct {
	Key       RepeatKey
	Author    identity.ID
	Neighbour string // who delivered it, by any name that is costly to change
	Arrived   time.Time
	Value     T
}

// Use makes the pool refuse these groups from now on.
func (p *Pool[T]) Use(keys ...RepeatKey) {
	p.Used.Mark(keys...)
	if p.OnUse != nil {
		p.OnUse(keys...)
	}
}

// Has reports whether a group is in the pool, or has been used.
func (p *Pool[T]) Has(key RepeatKey) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.has(key)
}

func (p *Pool[T]) has(key RepeatKey) bool {
	return p.Used.Has(key) || slices.ContainsFunc(p.entries, func(e Entry[T]) bool { return e.Key == key })
}

// Add puts e in the pool unless it is a repeat, and returns how many entries had to make way. Those are the
// oldest of an author or neighbour over its cap, so that a flood displaces only itself; failing that, the oldest of all.
func (p *Pool[T]) Add(e Entry[T]) (displaced int, added bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.has(e.Key) {
		return 0, false
	}
	at := len(p.entries)
	for at > 0 && p.entries[at-1].Arrived.After(e.Arrived) {
		at--
	}
	p.entries = slices.Insert(p.entries, at, e)
	before := len(p.entries)
	p.limit(p.PerAuthor, func(other *Entry[T]) bool { return other.Author == e.Author })
	p.limit(authorsPerNeighbour*p.PerAuthor, func(other *Entry[T]) bool { return other.Neighbour == e.Neighbour })
	p.limit(authorsPerPool*p.PerAuthor, func(*Entry[T]) bool { return true })
	return before - len(p.entries), true
}

// limit removes the oldest entry that matches, if more than most do.
func (p *Pool[T]) limit(most int, matches func(*Entry[T]) bool) {
	count, oldest := 0, 0
	for i := range slices.Backward(p.entries) {
		if matches(&p.entries[i]) {
			count, oldest = count+1, i
		}
	}
	if count > most {
		p.entries = slices.Delete(p.entries, oldest, oldest+1)
	}
}

// Expire removes the entries that have waited too long.
func (p *Pool[T]) Expire(now time.Time) (removed, left int) {
	return p.Remove(func(e Entry[T]) bool { return now.Sub(e.Arrived) > maxPoolAge })
}

// Remove removes the entries that match.
func (p *Pool[T]) Remove(matches func(Entry[T]) bool) (removed, left int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := len(p.entries)
	p.entries = slices.DeleteFunc(p.entries, matches)
	return before - len(p.entries), len(p.entries)
}

// Take removes up to n entries, and marks them as used. Each is a uniform choice of a
// neighbour, then of one of its authors, then of one of that author's entries.
// Sending more, or under more keys, therefore wins no greater share of a round
// for as long as others have something to offer.
func (p *Pool[T]) Take(n int, rng *rand.Rand) (taken []T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.PerAuthor = max(p.PerAuthor, 2*n) // a single peer must be able to supply this round and the next
	for len(taken) < n && len(p.entries) > 0 {
		candidates := make([]int, len(p.entries))
		for i := range candidates {
			candidates[i] = i
		}
		candidates = narrow(candidates, rng, func(i int) string { return p.entries[i].Neighbour })
		candidates = narrow(candidates, rng, func(i int) identity.ID { return p.entries[i].Author })
		i := candidates[rng.IntN(len(candidates))]
		p.Use(p.entries[i].Key)
		taken = append(taken, p.entries[i].Value)
		p.entries = slices.Delete(p.entries, i, i+1)
	}
	return taken
}

// narrow picks one of the candidates' owners uniformly, and keeps that owner's candidates.
func narrow[Owner comparable](candidates []int, rng *rand.Rand, owner func(int) Owner) []int {
	var owners []Owner
	for _, i := range candidates {
		if !slices.Contains(owners, owner(i)) {
			owners = append(owners, owner(i))
		}
	}
	chosen := owners[rng.IntN(len(owners))]
	return slices.DeleteFunc(candidates, func(i int) bool { return owner(i) != chosen })
}
