package swarm

import (
	"math/rand/v2"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"

	"starling/swarm/internal/lottery"
	"starling/swarm/internal/wire"
)

// Rates are in blocks a second.
const (
	firstAppetite = 0.5 // until the node has timed a round
	maxAppetite   = 2000
	// A node admits this multiple of its appetite, so that a round with bad luck
	// still gets enough, and blocks travel beyond their author's neighbours.
	margin = 3
	// A node with more neighbours than this is one that others depend on. It
	// admits more in proportion, up to maxScale times.
	usualNeighbours = 16
	maxScale        = 4

	minBudget  = 0.2
	seedBudget = 16
	// Whatever a node admits or publishes it announces to its neighbours, slow
	// ones included. These caps bound their cost; a node with a larger appetite
	// gets the rest by catching up, in batches.
	maxBudget    = 8
	publishRate  = 8
	publishBurst = 64

	// A larger block counts as several.
	usualBlockSize = 32 << 10
	// Under a bandwidth cap, this part of it is for admitted blocks.
	blockBandwidth = 0.5

	knownBlocks = 1 << 14
)

// A budget decides which blocks a node fetches, and how many it announces.
type budget struct {
	seed      bool
	bandwidth float64 // bytes a second; zero for no cap
	publishes *rate.Limiter

	mu         sync.Mutex
	appetite   float64
	neighbours int
	blockSize  float64 // a moving average of those admitted
	lottery    *lottery.Lottery[string]
	catchUps   *rate.Limiter
	// shares of catchUps, by origin, so that no neighbour can use it all.
	shares *simplelru.LRU[string, *rate.Limiter]
	// known holds whole announcements, not digests, so that a false one cannot
	// stand in the way of the true one.
	known *simplelru.LRU[wire.Announcement, struct{}]
}

func newBudget(seed bool, bandwidth int64) *budget {
	b := &budget{
		seed: seed, bandwidth: float64(bandwidth),
		publishes: rate.NewLimiter(publishRate, publishBurst),
		appetite:  firstAppetite,
		blockSize: usualBlockSize / 4,
		lottery:   lottery.New[string](minBudget, time.Now(), rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))),
		catchUps:  rate.NewLimiter(minBudget, wire.MaxBatch),
		shares:    newLRU[string, *rate.Limiter](2 * maxPeers),
		known:     newLRU[wire.Announcement, struct{}](knownBlocks),
	}
	b.plan()
	return b
}

func newLRU[K comparable, V any](size int) *simplelru.LRU[K, V] {
	cache, _ := simplelru.NewLRU[K, V](size, nil) // fails only for a size below 1
	return cache
}

// plan sets the rates from all that they depend on.
func (b *budget) plan() {
	wanted := max(margin*b.appetite, minBudget)
	admitted := min(wanted*min(max(float64(b.neighbours)/usualNeighbours, 1), maxScale), maxBudget)
	if b.seed {
		admitted = seedBudget
	}
	if b.bandwidth > 0 {
		fits := blockBandwidth * b.bandwidth / min(b.blockSize, usualBlockSize)
		wanted, admitted = min(wanted, fits/2), min(admitted, fits)
	}
	b.lottery.SetBudget(admitted)
	b.catchUps.SetLimit(rate.Limit(wanted))
}

func (b *budget) setAppetite(appetite float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.appetite = 0
	if appetite > 0 { // and so not NaN
		b.appetite = min(appetite, maxAppetite)
	}
	b.plan()
}

func (b *budget) setNeighbours(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.neighbours = n
	b.plan()
}

func (b *budget) rates() (appetite, admitted float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.appetite, b.lottery.Budget()
}

func (b *budget) mayPublish() bool { return b.publishes.Allow() }

func (b *budget) mayCatchUp(n *neighbour) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.spare(n) >= 1
}

// spare returns how much of catchUps a neighbour may use now. Those whose
// blocks seldom pass get only what the others leave.
func (b *budget) spare(n *neighbour) float64 {
	common := b.catchUps.Tokens()
	if n.wasteful() {
		common -= float64(b.catchUps.Burst() / 2)
	}
	return min(common, b.share(n.origin).Tokens())
}

// share returns what one origin may use of catchUps: half.
func (b *budget) share(origin string) *rate.Limiter {
	share, found := b.shares.Get(origin)
	if !found {
		share = rate.NewLimiter(minBudget, b.catchUps.Burst()/2)
		b.shares.Add(origin, share)
	}
	share.SetLimit(b.catchUps.Limit() / 2)
	return share
}

// An admission is the budget's answer to an offer.
type admission int

const (
	admitted admission = iota
	alreadyKnown
	overBudget
)

// admitAnnounced enters a neighbour's announcement in the lottery.
func (b *budget) admitAnnounced(origin string, a wire.Announcement) admission {
	return b.admit(a, func(cost int) bool { return b.lottery.Draw(origin, float64(cost), time.Now()) })
}

// admitListed decides on a block found by catching up.
func (b *budget) admitListed(n *neighbour, a wire.Announcement) admission {
	return b.admit(a, func(cost int) bool {
		return b.spare(n) >= float64(cost) && b.catchUps.AllowN(time.Now(), cost) && b.share(n.origin).AllowN(time.Now(), cost)
	})
}

func (b *budget) admit(a wire.Announcement, afford func(cost int) bool) admission {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.known.Contains(a) {
		return alreadyKnown
	}
	if !afford(1 + (a.Size-1)/usualBlockSize) {
		return overBudget
	}
	b.known.Add(a, struct{}{})
	if b.bandwidth > 0 {
		b.blockSize += (float64(a.Size) - b.blockSize) / 8
		b.plan()
	}
	return admitted
}

// remember keeps the node from fetching a block that it has.
func (b *budget) remember(a wire.Announcement) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.known.Add(a, struct{}{})
}

// forget lets another neighbour supply a block that one did not.
func (b *budget) forget(a wire.Announcement) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.known.Remove(a)
}
