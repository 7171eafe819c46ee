package transfer

import (
	"math/rand/v2"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"starling/swarm/internal/peers"
	"starling/swarm/internal/wire"
	"starling/swarm/internal/work"
)

// Rates are in blocks a second.
const (
	firstIntake = 0.5 // until the node has timed a round
	maxIntake   = 2000
	// A node admits this multiple of its intake, so that a round with bad luck
	// still gets enough, and blocks travel beyond their author's neighbours.
	Margin = 3
	// A node with more neighbours than this is one that others depend on. It
	// admits more in proportion, up to maxScale times.
	usualNeighbours = 16
	maxScale        = 4

	minBudget  = 0.2
	seedBudget = 16
	// Whatever a node admits or publishes it announces to its neighbours, slow
	// ones included. These caps bound their cost; a node with a larger intake
	// gets the rest by catching up, in batches.
	maxBudget    = 8
	publishRate  = 8
	PublishBurst = 64

	// A larger block counts as several.
	usualBlockSize = 32 << 10
	// Under a bandwidth cap, this part of it is for admitted blocks.
	blockBandwidth = 0.5

	knownBlocks = 1 << 14
)

// A Budget decides which blocks a node fetches.
type Budget struct {
	seed      bool
	bandwidth float64 // bytes a second; zero for no cap
	// known holds whole announcements, not digests, so that a false one cannot
	// stand in the way of the true one.
	known *lru.Cache[wire.Announcement, struct{}]

	mu         sync.Mutex
	intake     float64
	neighbours int
	blockSize  float64 // a moving average of those admitted
	lottery    *lottery
	catchUps   *rate.Limiter
	shares     shares // of catchUps
}

func newBudget(seed bool, bandwidth int64) *Budget {
	b := &Budget{
		seed: seed, bandwidth: float64(bandwidth),
		known:     work.NewCache[wire.Announcement, struct{}](knownBlocks),
		intake:    firstIntake,
		blockSize: usualBlockSize / 4,
		lottery:   newLottery(minBudget, time.Now(), rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))),
		catchUps:  rate.NewLimiter(minBudget, wire.MaxBatch),
		shares:    newShares(minBudget, wire.MaxBatch/2),
	}
	b.plan()
	return b
}

// shares returns an origin's own limiter, which it keeps however many keys it has and however often it connects.
type shares func(origin string) *rate.Limiter

func newShares(limit rate.Limit, burst int) shares {
	limiters := work.NewCache[string, *rate.Limiter](8 * peers.Max)
	return func(origin string) *rate.Limiter {
		share, known := limiters.Get(origin)
		if !known {
			share = rate.NewLimiter(limit, burst)
			limiters.Add(origin, share) // if two race, one request goes uncounted
		}
		return share
	}
}

// plan sets the rates from all that they depend on.
func (b *Budget) plan() {
	wanted := max(Margin*b.intake, minBudget)
	admitted := min(wanted*min(max(float64(b.neighbours)/usualNeighbours, 1), maxScale), maxBudget)
	if b.seed {
		admitted = seedBudget
	}
	if b.bandwidth > 0 {
		fits := blockBandwidth * b.bandwidth / min(b.blockSize, usualBlockSize)
		wanted, admitted = min(wanted, fits/2), min(admitted, fits)
	}
	b.lottery.budget = admitted
	b.catchUps.SetLimit(rate.Limit(wanted))
}

// SetIntake says how many blocks a second the node can use.
func (b *Budget) SetIntake(intake float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.intake = 0
	if intake > 0 { // and so not NaN
		b.intake = min(intake, maxIntake)
	}
	b.plan()
}

func (b *Budget) setNeighbours(n int, _ *peers.Neighbour) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.neighbours = n
	b.plan()
}

// Rates returns how many blocks a second the node can use, and how many it admits.
func (b *Budget) Rates() (intake, admitted float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.intake, b.lottery.budget
}

func (b *Budget) mayCatchUp(n *peers.Neighbour) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.spare(n) >= 1
}

// spare returns how much of catchUps a neighbour may use now: at most half. Those whose
// blocks seldom pass get only what the others leave.
func (b *Budget) spare(n *peers.Neighbour) float64 {
	common := b.catchUps.Tokens()
	if n.Wasteful() {
		common -= float64(b.catchUps.Burst() / 2)
	}
	share := b.shares(n.Origin)
	share.SetLimit(b.catchUps.Limit() / 2)
	return min(common, share.Tokens())
}

// An admission is the budget's answer to an offer.
type admission int

const (
	admitted admission = iota
	alreadyKnown
	overBudget
)

// admitAnnounced enters a neighbour's announcement in the lottery.
func (b *Budget) admitAnnounced(origin string, a wire.Announcement) admission {
	return b.admit(a, func(cost int) bool { return b.lottery.Draw(origin, float64(cost), time.Now()) })
}

// admitListed decides on a block found by catching up.
func (b *Budget) admitListed(n *peers.Neighbour, a wire.Announcement) admission {
	return b.admit(a, func(cost int) bool {
		return b.spare(n) >= float64(cost) && b.catchUps.AllowN(time.Now(), cost) && b.shares(n.Origin).AllowN(time.Now(), cost)
	})
}

func (b *Budget) admit(a wire.Announcement, afford func(cost int) bool) admission {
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
