package swarm

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"starling/identity"
)

// A memoryLibrary is a Library in memory. A block's label is its text up to the first space.
// It keeps all blocks but those that start with "bad" or "dull".
type memoryLibrary struct {
	mu        sync.Mutex
	edition   uint64
	blocks    []string // numbered from 1
	labels    map[string]bool
	bookmarks map[identity.ID]Bookmark
	grown     chan struct{}

	offered, read, received int
}

const solutionSize = 340

func newLibrary(prefix string, n int) *memoryLibrary {
	l := &memoryLibrary{edition: 1, labels: map[string]bool{}, bookmarks: map[identity.ID]Bookmark{}, grown: make(chan struct{})}
	for i := range n {
		l.add(fmt.Sprint(prefix, i))
	}
	return l
}

func labelOf(block string) string {
	label, _, _ := strings.Cut(block, " ")
	return label
}

func (l *memoryLibrary) add(label string) {
	defer l.lock()()
	if !l.labels[label] {
		l.blocks, l.labels[label] = append(l.blocks, fmt.Sprintf("%-*s", solutionSize, label)), true
		close(l.grown)
		l.grown = make(chan struct{})
	}
}

func (l *memoryLibrary) lock() (unlock func()) {
	l.mu.Lock()
	return l.mu.Unlock
}

func (l *memoryLibrary) size() int { defer l.lock()(); return len(l.blocks) }

func (l *memoryLibrary) work() (offered, read, received int) {
	defer l.lock()()
	return l.offered, l.read, l.received
}

func (l *memoryLibrary) Edition() uint64                  { defer l.lock()(); return l.edition }
func (l *memoryLibrary) Grown() <-chan struct{}           { defer l.lock()(); return l.grown }
func (l *memoryLibrary) Lacks(label string) bool          { defer l.lock()(); return !l.labels[label] }
func (l *memoryLibrary) Bookmark(id identity.ID) Bookmark { defer l.lock()(); return l.bookmarks[id] }

func (l *memoryLibrary) SetBookmark(id identity.ID, b Bookmark) {
	defer l.lock()()
	l.bookmarks[id] = b
}

func (l *memoryLibrary) Offers(after, upTo uint64, limit int) Page {
	defer l.lock()()
	page := Page{Edition: l.edition, Last: uint64(len(l.blocks))}
	page.Next = min(page.Last, upTo, after+uint64(limit))
	for number := after + 1; number <= page.Next; number++ {
		page.Offers = append(page.Offers, Offer{Number: number, Label: labelOf(l.blocks[number-1])})
	}
	l.offered += len(page.Offers)
	return page
}

func (l *memoryLibrary) Read(number uint64) ([]byte, bool) {
	defer l.lock()()
	l.read++
	return []byte(l.blocks[number-1]), false
}

func (l *memoryLibrary) Receive(_ context.Context, block []byte) Verdict {
	l.mu.Lock()
	l.received++
	l.mu.Unlock()
	switch label := labelOf(string(block)); {
	case strings.HasPrefix(label, "bad"):
		return Reject
	case strings.HasPrefix(label, "dull"):
		return Ignore
	default:
		l.add(label)
		return Accept
	}
}

func TestANewcomerReadsEachBlockOnceFromWhoeverHasIt(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		const n = 5000
		held := []*memoryLibrary{newLibrary("old", n), newLibrary("old", n), newLibrary("old", n)}
		var join []string
		for _, l := range held {
			join = append(join, sim.start(Config{Library: l}, false).address()...)
		}
		ours := newLibrary("", 0)
		sim.start(Config{Library: ours, Join: join}, true)
		within(sim.t, 10*time.Second, "it has caught up", func() bool { return ours.size() == n })
		read := 0
		for _, l := range held {
			_, r, _ := l.work()
			read += r
		}
		if read > n*11/10 || !slices.Equal(ours.blocks, held[0].blocks) {
			sim.t.Errorf("%d blocks were sent for %d, or they did not come oldest first", read, n)
		}

		time.Sleep(time.Minute)
		held[1].add("new")
		within(sim.t, 500*time.Millisecond, "it has a neighbour's news", func() bool { return !ours.Lacks("new") })
		within(sim.t, time.Second, "its other neighbours have", func() bool { return !held[2].Lacks("new") })
	})
}

func TestReadingGoesOnFromItsBookmarkUnlessTheEditionHasChanged(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		const n = 20_000
		theirs, ours := newLibrary("old", n), newLibrary("", 0)
		config := Config{Library: ours, Join: sim.start(Config{Library: theirs}, false).address()}
		first := sim.start(config, true)
		within(sim.t, time.Minute, "it is half way", func() bool { return ours.size() > n/2 })
		_ = first.Close()
		if ours.size() == n {
			sim.t.Fatal("it was not interrupted")
		}
		sim.start(config, true)
		within(sim.t, time.Minute, "it has caught up", func() bool { return ours.size() == n })
		if offered, _, _ := theirs.work(); offered > n*5/4 {
			sim.t.Errorf("%d offers were made for %d blocks", offered, n)
		}

		unlock := theirs.lock()
		theirs.edition, theirs.blocks[0] = 2, "revealed"
		unlock()
		within(sim.t, time.Minute, "it has read the new edition", func() bool { return !ours.Lacks("revealed") })
	})
}

func TestUselessLibrariesCostLittleAndHoldUpNoNews(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		dull, bad, honest, ours := newLibrary("dull", 30_000), newLibrary("bad", 1000), newLibrary("old", 3000), newLibrary("", 0)
		var join []string
		for _, l := range []*memoryLibrary{dull, bad, honest} {
			join = append(join, sim.start(Config{Library: deaf{l}}, false).address()...)
		}
		m := sim.start(Config{Library: ours, Join: join}, true)
		within(sim.t, 10*time.Second, "it has the honest library", func() bool { return ours.size() == 3000 })
		dull.add("fresh")
		within(sim.t, time.Second, "it has news from behind a long past", func() bool { return !ours.Lacks("fresh") })
		time.Sleep(20 * time.Second)
		if _, _, received := ours.work(); received > 3000+10_000 || m.Status().Drops.Rejected > 5 {
			sim.t.Errorf("it checked %d blocks, of which %d were bad", received, m.Status().Drops.Rejected)
		}
	})
}

func TestAMutedNeighboursPastIsReadOnOnceItIsHeardAgain(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		theirs, ours := newLibrary("bad", 4), newLibrary("", 0)
		theirs.add("good")
		m := sim.start(Config{Library: ours, Join: sim.start(Config{Library: theirs}, false).address()}, true)
		waited := within(sim.t, 3*time.Minute, "it has read past the bad blocks", func() bool { return !ours.Lacks("good") })
		if rejected := m.Status().Drops.Rejected; waited < 30*time.Second || rejected != 4 {
			sim.t.Errorf("it was muted for %v, and rejected %d blocks", waited, rejected)
		}
	})
}

// deaf only serves.
type deaf struct{ *memoryLibrary }

func (deaf) Lacks(string) bool { return false }

func TestALibraryCrossesACappedLink(t *testing.T) {
	t.Parallel()
	for _, caps := range [][2]int64{{minBandwidth, 0}, {0, minBandwidth}} {
		simulate(t, func(sim *simulation) {
			ours := newLibrary("", 0)
			holder := sim.start(Config{Library: newLibrary("old", 300), MaxBandwidth: caps[0]}, false)
			sim.start(Config{Library: ours, Join: holder.address(), MaxBandwidth: caps[1]}, true)
			within(sim.t, 2*time.Minute, "it has caught up", func() bool { return ours.size() == 300 })
		})
	}
}
