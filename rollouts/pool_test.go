package rollouts

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"starling/identity"
)

func testPool() *Pool[int] {
	return &Pool[int]{PerAuthor: 4, Used: &RepeatSet{current: map[RepeatKey]struct{}{}}}
}

// entry arrives at second n, and has the value n.
func entry(n, author, neighbour int) Entry[int] {
	return Entry[int]{
		Key:       RepeatKey{byte(n), byte(n >> 8)},
		Author:    identity.ID{byte(author), byte(author >> 8)},
		Neighbour: strconv.Itoa(neighbour),
		Arrived:   time.Unix(int64(n), 0),
		Value:     n,
	}
}

func values(entries []Entry[int]) (list []int) {
	for _, e := range entries {
		list = append(list, e.Value)
	}
	return list
}

func TestFloodDisplacesOnlyItself(t *testing.T) {
	for name, c := range map[string]struct {
		flood func(n int) Entry[int]
		want  []int
	}{
		"one author through many neighbours": {func(n int) Entry[int] { return entry(n, 1, n) }, []int{0, 96, 97, 98, 99}},
		"many keys through one neighbour":    {func(n int) Entry[int] { return entry(n, n, 1) }, []int{0, 92, 93, 94, 95, 96, 97, 98, 99}},
	} {
		p := testPool()
		p.Add(entry(0, 0, 0))
		for n := 1; n < 100; n++ {
			p.Add(c.flood(n))
		}
		if got := values(p.entries); !slices.Equal(got, c.want) {
			t.Errorf("%s: the pool holds %v, want %v", name, got, c.want)
		}
	}
}

func TestFloodWinsNoGreaterShareOfARound(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	const trials = 2000
	flooded := 0
	for range trials {
		p := testPool()
		for n := range 3 {
			p.Add(entry(n, n, n))
		}
		for n := 10; n < 18; n++ {
			p.Add(entry(n, n, 10))
		}
		if p.Take(1, rng)[0] >= 10 {
			flooded++
		}
	}
	if share := float64(flooded) / trials; share < 0.21 || share > 0.29 {
		t.Errorf("one neighbour of four, holding 8 entries of 11, got %.2f of the draws; want a quarter", share)
	}
}

func TestEntriesExpireByArrivalEvenWhenAddedAgain(t *testing.T) {
	p := testPool()
	for _, n := range []int{50, 10, 100} {
		p.Add(entry(n, n, n))
	}
	if expired, _ := p.Expire(time.Unix(50, 0).Add(maxPoolAge)); expired != 1 || !slices.Equal(values(p.entries), []int{50, 100}) {
		t.Errorf("%d expired and %v remain, want 1 and [50 100]", expired, values(p.entries))
	}
}

func TestPoolKeepsItsLimitsAndLosesNothingUnreported(t *testing.T) {
	run := func(seed uint64) (taken []int) {
		p, rng, dropped := testPool(), rand.New(rand.NewPCG(seed, 0)), 0
		const added = 1000
		for n := range added {
			displaced, _ := p.Add(entry(n, rng.IntN(12), rng.IntN(5)))
			if dropped += displaced; rng.IntN(12) == 0 {
				expired, _ := p.Expire(time.Unix(int64(n), 0).Add(maxPoolAge - time.Minute))
				dropped += expired
				for _, value := range p.Take(rng.IntN(6), rng) {
					if _, again := p.Add(entry(value, 0, 0)); again || slices.Contains(taken, value) {
						t.Fatalf("entry %d can be taken twice", value)
					}
					taken = append(taken, value)
				}
			}
			authors, neighbours := map[identity.ID]int{}, map[string]int{}
			for _, e := range p.entries {
				authors[e.Author]++
				neighbours[e.Neighbour]++
				if authors[e.Author] > p.PerAuthor || neighbours[e.Neighbour] > 2*p.PerAuthor || len(p.entries) > 8*p.PerAuthor {
					t.Fatalf("seed %d: over a limit after %d entries", seed, n)
				}
			}
		}
		if total := len(taken) + dropped + len(p.entries); total != added {
			t.Fatalf("seed %d: %d of %d entries are accounted for", seed, total, added)
		}
		return taken
	}
	for seed := range uint64(5) {
		if first, second := run(seed), run(seed); !slices.Equal(first, second) {
			t.Errorf("seed %d gave two results", seed)
		}
	}
}
