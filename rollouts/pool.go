package rollouts

import (
	"math/rand/v2"
	"slices"
	"time"

	"starling/identity"
)

// A Pool holds groups from peers until a round takes them. It reads no clock
// and does no I/O: the same calls with the same random source give the same
// result. Set the limits, all above zero, before first use. A Pool is not safe
// for concurrent use.
type Pool[T any] struct {
	Capacity     int           // entries in all
	PerAuthor    int           // entries by one author
	PerNeighbour int           // entries through one neighbour, under whatever keys
	MaxAge       time.Duration // from arrival, since an author's clock may be wrong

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

// Len returns the number of entries.
func (p *Pool[T]) Len() int { return len(p.entries) }

// Has reports whether the pool holds an entry with this key.
func (p *Pool[T]) Has(key RepeatKey) bool {
	return slices.ContainsFunc(p.entries, func(e Entry[T]) bool { return e.Key == key })
}

// Add puts e in the pool and returns how many entries had to make way. Those
// are the oldest of an author or neighbour over its cap, so that a flood
// displaces only itself; failing that, the oldest of all.
func (p *Pool[T]) Add(e Entry[T]) (displaced int) {
	at := len(p.entries)
	for at > 0 && p.entries[at-1].Arrived.After(e.Arrived) {
		at--
	}
	p.entries = slices.Insert(p.entries, at, e)
	before := len(p.entries)
	p.limit(p.PerAuthor, func(other *Entry[T]) bool { return other.Author == e.Author })
	p.limit(p.PerNeighbour, func(other *Entry[T]) bool { return other.Neighbour == e.Neighbour })
	p.limit(p.Capacity, func(*Entry[T]) bool { return true })
	return before - len(p.entries)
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

// Expire removes the entries that are past MaxAge at now, and returns their number.
func (p *Pool[T]) Expire(now time.Time) int {
	return p.Remove(func(e Entry[T]) bool { return now.Sub(e.Arrived) > p.MaxAge })
}

// Remove removes the entries that match, and returns their number.
func (p *Pool[T]) Remove(matches func(Entry[T]) bool) int {
	before := len(p.entries)
	p.entries = slices.DeleteFunc(p.entries, matches)
	return before - len(p.entries)
}

// Take removes and returns up to n entries. Each is a uniform choice of a
// neighbour, then of one of its authors, then of one of that author's entries.
// Sending more, or under more keys, therefore wins no greater share of a round
// for as long as others have something to offer.
func (p *Pool[T]) Take(n int, rng *rand.Rand) []Entry[T] {
	var taken []Entry[T]
	for len(taken) < n && len(p.entries) > 0 {
		candidates := make([]int, len(p.entries))
		for i := range candidates {
			candidates[i] = i
		}
		candidates = narrow(candidates, rng, func(i int) string { return p.entries[i].Neighbour })
		candidates = narrow(candidates, rng, func(i int) identity.ID { return p.entries[i].Author })
		i := candidates[rng.IntN(len(candidates))]
		taken = append(taken, p.entries[i])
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
