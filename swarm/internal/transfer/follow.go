package transfer

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"starling/identity"
	"starling/swarm/internal/peers"
	"starling/swarm/internal/wire"
	"starling/swarm/internal/work"
)

const (
	// A node that has read all of a neighbour's library asks again after this long, so that news comes in batches.
	followPause = 200 * time.Millisecond
	// After a failure it waits longer each time, up to this.
	maxFollowPause = 30 * time.Second

	// Reading is slowed only by waste, which is counted in offers that were of no use. These are
	// the most a second in one origin's news, and in all the neighbours' pasts together.
	newsWaste = 4 * wire.MaxOffers
	pastWaste = 8 * wire.MaxOffers
	// A block that was read in vain counts as this many.
	blockWaste = 32
)

// A Sink is a library as its node fills it. It is described at swarm.Library.
type Sink interface {
	Edition() uint64
	Lacks(label string) bool
	Bookmark(neighbour identity.ID) Bookmark
	SetBookmark(neighbour identity.ID, b Bookmark)
}

// A Bookmark says that a neighbour's library, in one edition, has been read up to a number.
type Bookmark struct{ Edition, Number uint64 }

// A follower reads each neighbour's library, from its bookmark to its end and then as it grows.
type follower struct {
	*Transfer
	sink       Sink
	receive    func(context.Context, []byte) (useful, bad bool)
	pace       *rate.Limiter
	news, past lane
}

// A lane is one kind of reading. A neighbour's news never waits behind its past, which may be millions of blocks.
type lane struct {
	waste shares
	// Neighbours mostly offer the same blocks, so they take turns, lest each send them all.
	// Nobody waits longer than patience for a turn, since its holder may be stalling.
	turn     chan struct{}
	patience time.Duration
}

// ShareLibrary serves a library to neighbours, and fills it from theirs. Call it before listening.
func (t *Transfer) ShareLibrary(source Source, sink Sink, receive func(context.Context, []byte) (useful, bad bool)) {
	t.lender = newLender(t, source)
	common := rate.NewLimiter(pastWaste, pastWaste)
	f := &follower{
		Transfer: t, sink: sink, receive: receive, pace: libraryPace(t.host.MaxBandwidth, false),
		news: lane{newShares(newsWaste, newsWaste), make(chan struct{}, 1), followPause},
		past: lane{func(string) *rate.Limiter { return common }, make(chan struct{}, 1), time.Second},
	}
	t.peers.OnChange = append(t.peers.OnChange, func(_ int, joined *peers.Neighbour) {
		if joined != nil {
			t.host.Work.Go(func() {
				for f.connected(joined) {
					f.follow(joined)
				}
			})
		}
	})
}

func (f *follower) connected(n *peers.Neighbour) bool {
	return f.host.Work.Err() == nil && f.peers.Get(n.Peer) == n
}

// A reading is of one neighbour's library, for as long as neither library changes its edition.
type reading struct {
	*follower
	n            *peers.Neighbour
	ctx          context.Context
	ours, theirs uint64 // editions
}

func (f *follower) follow(n *peers.Neighbour) {
	ctx, cancel := context.WithCancel(f.host.Work)
	defer cancel()
	r := &reading{follower: f, n: n, ctx: ctx, ours: f.sink.Edition()}
	first, ok := r.ask(wire.Request{Kind: wire.Offers})
	if !ok {
		return
	}
	r.theirs = first.Edition
	from := f.sink.Bookmark(n.ID)
	if from.Edition != r.theirs || from.Number > first.Last {
		from.Number = 0
	}
	var caughtUp atomic.Bool
	f.host.Work.Go(func() {
		if r.read(&f.past, from.Number, first.Last, r.mark) {
			caughtUp.Store(true)
		}
	})
	r.read(&f.news, first.Last, math.MaxUint64, func(number uint64) {
		if caughtUp.Load() {
			r.mark(number)
		}
	})
	r.sleep(time.Second) // an edition that is always changing must not keep the node busy
}

func (r *reading) mark(number uint64) {
	if r.sink.Edition() == r.ours {
		r.sink.SetBookmark(r.n.ID, Bookmark{r.theirs, number})
	}
}

// read takes what the library lacks of the blocks above after, and reports whether it got as far as upTo.
func (r *reading) read(l *lane, after, upTo uint64, reached func(uint64)) bool {
	limit := min(portion(r.host.MaxBandwidth)/wire.MaxLabelSize, wire.MaxOffers)
	for after < upTo {
		page, ok := r.ask(wire.Request{Kind: wire.Offers, After: after, UpTo: upTo, Limit: limit})
		if !ok || page.Edition != r.theirs || page.Next < after || r.sink.Edition() != r.ours {
			return false
		}
		waste, ok := r.take(l, page.Offers)
		if !ok {
			return false
		}
		after = page.Next
		reached(after)
		for share := l.waste(r.n.Origin); waste > 0 && r.ctx.Err() == nil; waste -= wire.MaxOffers {
			_ = share.WaitN(r.ctx, min(waste, wire.MaxOffers)) // fails only when the reading is over
		}
		if hurry := page.Next < page.Last && len(page.Offers) > limit/2; !hurry {
			r.sleep(followPause)
		}
	}
	return true
}

// take reads the offered blocks that the library lacks. It reports false if the reading is over.
func (r *reading) take(l *lane, offers []wire.Offer) (waste int, ok bool) {
	held := func(o wire.Offer) bool { return !r.sink.Lacks(o.Label) }
	waste = len(offers)
	for offers = slices.DeleteFunc(offers, held); len(offers) > 0; {
		var blocks [][]byte
		done := func() {}
		ok := r.retry(func() (err error) {
			done = l.await(r.ctx)
			if offers = slices.DeleteFunc(offers, held); len(offers) > 0 {
				if blocks, err = r.fetch(offers); err != nil {
					done()
				}
			}
			return err
		})
		if !ok {
			return 0, false
		}
		size := 0
		for _, block := range blocks {
			if size += len(block); r.ctx.Err() != nil || r.peers.Penalties.Muted(r.n.Peer) {
				continue // the rest are fetched again once the neighbour is heard
			}
			if !held(offers[0]) {
				waste += r.check(block) - 1
			}
			offers = offers[1:]
		}
		if done(); r.ctx.Err() != nil {
			return 0, false
		}
		_ = r.pace.WaitN(r.ctx, min(size, wire.MaxBlockSize))
	}
	return waste, true
}

// check hands a block to the library, and returns how much of a waste it was.
func (r *reading) check(block []byte) (waste int) {
	if len(block) == 0 {
		return blockWaste
	}
	switch useful, bad := r.receive(r.ctx, block); {
	case useful:
		r.Accepted.Add(1)
		r.n.Accepted.Add(1)
		return 0
	case bad:
		r.Rejected.Add(1)
		r.peers.Penalise(r.n, peers.BadBlockPenalty)
	}
	return blockWaste + len(block)/offerCost
}

// await waits for a turn, and returns the function that ends it.
func (l *lane) await(ctx context.Context) (done func()) {
	select {
	case l.turn <- struct{}{}:
		return func() { <-l.turn }
	case <-time.After(l.patience):
	case <-ctx.Done():
	}
	return func() {}
}

// fetch returns the first few of the offered blocks. One that the neighbour no longer has is empty.
func (r *reading) fetch(offers []wire.Offer) (blocks [][]byte, err error) {
	request := wire.Request{Kind: wire.Read, Limit: portion(r.host.MaxBandwidth)}
	for _, o := range offers {
		request.Numbers = append(request.Numbers, o.Number)
	}
	err = r.peers.Send(r.ctx, r.n, request, wire.MaxBlockSize, func(answer io.Reader) error {
		for left := request.Limit; left > 0 && len(blocks) < len(offers); {
			block, err := wire.ReadFrame(answer, wire.MaxBlockSize)
			if errors.Is(err, io.EOF) && len(blocks) > 0 {
				break
			} else if err != nil {
				return err
			}
			blocks, left = append(blocks, block), left-len(block)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return blocks, nil
}

func (r *reading) ask(request wire.Request) (page wire.Page, ok bool) {
	ok = r.retry(func() error {
		return r.peers.Send(r.ctx, r.n, request, 0, func(answer io.Reader) (err error) {
			page, err = wire.Receive(answer, wire.MaxPageSize, wire.DecodePage)
			return err
		})
	})
	return page, ok
}

// retry makes a request until it succeeds, and reports false if the reading is over first.
func (r *reading) retry(request func() error) bool {
	for pause := followPause; r.ctx.Err() == nil && r.connected(r.n); pause = min(2*pause, maxFollowPause) {
		if !r.peers.Penalties.Muted(r.n.Peer) && request() == nil {
			return true
		}
		r.sleep(work.Jitter(pause))
	}
	return false
}

func (r *reading) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-r.ctx.Done():
	}
}
