package transfer

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"starling/swarm/internal/peers"
	"starling/swarm/internal/wire"
	"starling/swarm/internal/work"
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
	// FirstHelping is how many blocks a node asks for when it gets its first neighbour.
	FirstHelping = 16
)

// A CatchUp asks neighbours for their recent blocks, whenever the node is short.
type CatchUp struct {
	*Transfer
	short  atomic.Int64 // the most blocks asked for since the last pass
	caught atomic.Int64 // since the last pass, with those that came too late for theirs
	now    work.Signal
}

// StartCatchUp runs until the swarm closes.
func StartCatchUp(t *Transfer) *CatchUp {
	c := &CatchUp{Transfer: t, now: make(work.Signal, 1)}
	t.peers.OnChange = append(t.peers.OnChange, func(count int, joined *peers.Neighbour) {
		if count == 1 && joined != nil {
			c.Request(FirstHelping)
		}
	})
	t.host.Work.Go(c.loop)
	return c
}

// Request says that the node is n blocks short.
func (c *CatchUp) Request(n int) {
	for old := c.short.Load(); int64(n) > old; old = c.short.Load() {
		c.short.CompareAndSwap(old, int64(n))
	}
	c.now.Raise()
}

func (c *CatchUp) loop() {
	pause, took := minCatchUpPause, time.Duration(0)
	for c.host.Work.Sleep(time.Hour, c.now) {
		short := int(c.short.Swap(0))
		if short == 0 {
			continue
		}
		intake, _ := c.Budget.Rates()
		// A batch must last until the next pass ends, however slow the neighbours are.
		batch := int(2 * intake * (minCatchUpPause + took).Seconds())
		patience := time.Duration(float64(maxPatience) * patienceBlocks / max(intake, patienceBlocks))
		start := time.Now()
		c.pass(min(max(short, batch), wire.MaxBatch), patience)
		took = min(time.Since(start), maxPatience)
		if c.caught.Swap(0) > 0 {
			pause = minCatchUpPause
		} else {
			pause = min(pause*3/2, maxCatchUpPause)
		}
		c.host.Work.Sleep(pause, nil)
	}
}

func (c *CatchUp) pass(short int, patience time.Duration) {
	// Nobody supplies more than half, if there is anyone else to ask.
	asked := c.worthAsking()
	share, got := short, 0
	if len(asked) > 1 {
		share = (short + 1) / 2
	}
	for _, n := range asked {
		if got >= short || !n.Listing.TryLock() {
			continue
		}
		quota, result := min(share, short-got), make(chan int, 1)
		c.host.Work.Go(func() {
			defer n.Listing.Unlock()
			accepted := c.pull(n, quota)
			c.caught.Add(int64(accepted))
			result <- accepted
		})
		select {
		case accepted := <-result:
			got += accepted
		case <-time.After(patience):
		case <-c.host.Work.Done():
		}
	}
}

// worthAsking draws some neighbours, each origin as likely as any other.
func (c *CatchUp) worthAsking() []*peers.Neighbour {
	byOrigin := map[string]*peers.Neighbour{}
	for _, n := range work.Sample(c.peers.Trusted(), peers.Max) {
		if !n.Resting() && c.Budget.mayCatchUp(n) {
			byOrigin[n.Origin] = n
		}
	}
	return work.Sample(slices.Collect(maps.Values(byOrigin)), neighboursPerPass)
}

// pull fetches up to quota of a neighbour's newest blocks that the node wants.
func (c *CatchUp) pull(n *peers.Neighbour, quota int) (accepted int) {
	// Most of what is listed will be known already, or unwanted.
	request := wire.Request{Kind: wire.Recent, After: n.Cursor.Load(), Limit: min(32+4*quota, wire.MaxBatch)}
	listing, err := peers.Ask(c.host.Work, c.peers, n, request, wire.DecodeListing)
	if err != nil {
		return 0
	}
	var wanted []wire.Announcement
	exhausted := true
	for _, a := range listing.Blocks {
		if !c.Want([]byte(a.Tag)) {
			continue
		}
		admission := overBudget
		if len(wanted) < quota {
			admission = c.Budget.admitListed(n, a)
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
		accepted = c.fetch(c.host.Work, n, wanted)
	}
	if exhausted && accepted == len(wanted) {
		n.Cursor.Store(listing.Cursor)
	}
	return accepted
}
