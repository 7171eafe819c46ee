package builtin

import (
	"hash/fnv"
	"math/bits"
)

// random is SplitMix64. It is our own because math/rand does not promise that
// its derived draws stay the same from one Go release to the next.
type random struct{ state uint64 }

func newRandom(stream string, seed uint64) *random {
	h := fnv.New64a()
	h.Write([]byte(stream))
	r := &random{seed}
	r.state = r.next() ^ h.Sum64()
	return r
}

func (r *random) next() uint64 {
	r.state += 0x9e3779b97f4a7c15
	z := r.state
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// between draws from low to high, both included.
func (r *random) between(low, high int) int {
	offset, _ := bits.Mul64(r.next(), uint64(high-low+1))
	return low + int(offset)
}

// chance is true in the given percentage of draws.
func (r *random) chance(percent int) bool { return r.between(1, 100) <= percent }

// word draws n bytes from the alphabet.
func (r *random) word(alphabet string, n int) string {
	word := make([]byte, n)
	for i := range word {
		word[i] = alphabet[r.between(0, len(alphabet)-1)]
	}
	return string(word)
}

func pick[T any](r *random, from ...T) T { return from[r.between(0, len(from)-1)] }

func shuffle[T any](r *random, items []T) {
	for i := len(items) - 1; i > 0; i-- {
		j := r.between(0, i)
		items[i], items[j] = items[j], items[i]
	}
}
