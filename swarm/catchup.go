package swarm

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"starling/swarm/internal/wire"
)

const (
	// Passes are this far apart, and further while they find nothing.
	minCatchUpPause = 40 * time.Millisecond
	maxCatchUpPause = time.Second
	// A pass asks this many neighbours at most, one after another.
	neighboursPerPass = 4
	// It waits this long for each, and then lets that one finish on its own. A fast
	// node waits only as long as it takes to use this many blocks.
	maxPatience    = time.Second
	patienceBlocks = 16
)

// CatchUp asks neighbours for about n recent blocks, which arrive through
// Check. Call it whenever the node is short: requests are merged and paced, and
// a node with a large appetite gets several rounds' worth at once.
func (s *Swarm) CatchUp(n int) { s.shortage.report(n) }

// A shortage is how many blocks the node has asked for since the last pass.
type shortage struct {
	blocks atomic.Int64
	caught atomic.Int64 // since the last pass, with those that came too late for theirs
	signal signal
}

func (s *shortage) report(n int) {
	for old := s.blocks.Load(); int64(n) > old; old = s.blocks.Load() {
		s.blocks.CompareAndSwap(old, int64(n))
	}
	if n > 0 {
		s.signal.raise()
	}
}

func (s *Swarm) catchUpLoop() {
	pause, took := minCatchUpPause, time.Duration(0)
	for s.sleep(time.Hour, s.shortage.signal) {
		short := int(s.shortage.blocks.Swap(0))
		if short == 0 {
			continue
		}
		appetite, _ := s.budget.rates()
		// A batch must last until the next pass ends, however slow the neighbours are.
		batch := int(2 * appetite * (minCatchUpPause + took).Seconds())
		patience := time.Duration(float64(maxPatience) * patienceBlocks / max(appetite, patienceBlocks))
		start := time.Now()
		s.catchUp(min(max(short, batch), wire.MaxBatch), patience)
		took = min(time.Since(start), maxPatience)
		if s.shortage.caught.Swap(0) > 0 {
			pause = minCatchUpPause
		} else {
			pause = min(pause*3/2, maxCatchUpPause)
		}
		s.sleep(pause, nil)
	}
}

// catchUp makes one pass.
func (s *Swarm) catchUp(short int, patience time.Duration) {
	// Nobody supplies more than half, if there is anyone else to ask.
	asked := s.worthAsking()
	share, got := short, 0
	if len(asked) > 1 {
		share = (short + 1) / 2
	}
	for _, n := range asked {
		if got >= short || !n.listing.take() {
			continue
		}
		quota, result := min(share, short-got), make(chan int, 1)
		s.spawn(func() {
			defer n.listing.release()
			accepted := s.pull(n, quota)
			s.shortage.caught.Add(int64(accepted))
			result <- accepted
		})
		select {
		case accepted := <-result:
			got += accepted
		case <-time.After(patience):
		case <-s.ctx.Done():
		}
	}
}

// worthAsking draws some neighbours, each origin as likely as any other.
func (s *Swarm) worthAsking() []*neighbour {
	byOrigin := map[string]*neighbour{}
	for _, n := range sample(s.neighbours.trusted(), maxPeers) {
		if !n.resting() && s.budget.mayCatchUp(n) {
			byOrigin[n.origin] = n
		}
	}
	return sample(slices.Collect(maps.Values(byOrigin)), neighboursPerPass)
}

// pull fetches up to quota of a neighbour's newest blocks that the node wants.
func (s *Swarm) pull(n *neighbour, quota int) (accepted int) {
	// Most of what is listed will be known already, or unwanted.
	request := wire.Request{Kind: wire.Recent, After: n.cursor.Load(), Limit: min(32+4*quota, wire.MaxBatch)}
	listing, err := ask(s, n, request, wire.DecodeListing)
	if err != nil {
		return 0
	}
	var wanted []wire.Announcement
	exhausted := true
	for _, a := range listing.Blocks {
		if !s.config.Want([]byte(a.Tag)) {
			continue
		}
		admission := overBudget
		if len(wanted) < quota {
			admission = s.budget.admitListed(n, a)
		}
		if admission == overBudget {
			exhausted = false
			break
		}
		if admission == admitted {
			wanted = append(wanted, a)
		}
	}
	if len(wanted) > 0 {
		accepted = s.fetch(s.ctx, n, wanted)
	}
	if exhausted && accepted == len(wanted) {
		n.cursor.Store(listing.Cursor)
	}
	return accepted
}
