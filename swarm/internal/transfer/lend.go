package transfer

import (
	"bufio"
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"starling/swarm/internal/peers"
	"starling/swarm/internal/wire"
)

const (
	// A request for offers waits this long for the library to grow, so an idle neighbour asks seldom.
	offersWait = 7 * time.Second
	// An offer counts as this many bytes of its asker's share, for the work of finding it.
	offerCost = 128
)

// A Source is a library as its node serves it. It is described at swarm.Library.
type Source interface {
	Offers(after, upTo uint64, limit int) wire.Page
	Read(number uint64) (block []byte, own bool)
	Grown() <-chan struct{}
}

// A lender answers requests for a library. It has shares of its own, so that a newcomer
// which is catching up is not refused the blocks that gossip announces.
type lender struct {
	*Transfer
	source Source
	shares shares
	pace   *rate.Limiter

	mu   sync.Mutex
	lent map[uint64]uint64 // a bit for the number of each own block that has been read, 64 to a word
}

func newLender(t *Transfer, source Source) *lender {
	return &lender{
		Transfer: t, source: source, lent: map[uint64]uint64{},
		shares: newShares(ServedBytesRate, wire.MaxBlockSize), pace: libraryPace(t.host.MaxBandwidth, t.host.Seed),
	}
}

// libraryPace leaves half of a capped link to everything else.
func libraryPace(maxBandwidth int64, seedUpload bool) *rate.Limiter {
	limit := rate.Inf
	if seedUpload {
		limit = seedUploadRate
	}
	if maxBandwidth > 0 {
		limit = min(limit, rate.Limit(maxBandwidth/2))
	}
	return rate.NewLimiter(limit, wire.MaxBlockSize)
}

// portion returns the most bytes that one answer should have, so that a capped link carries it in time.
func portion(maxBandwidth int64) int {
	if maxBandwidth > 0 {
		return int(min(maxBandwidth, wire.MaxBlockSize))
	}
	return wire.MaxBlockSize
}

func (l *lender) answer(n *peers.Neighbour, request wire.Request, w *bufio.Writer) error {
	if l == nil || !l.host.Work.Enter() {
		return peers.ErrRefused
	}
	defer l.host.Work.Leave() // the library may be closed as soon as the swarm is
	if request.Kind == wire.Offers {
		return l.offer(n, request, w)
	}
	l.lend(n, request, w)
	return nil
}

func (l *lender) offer(n *peers.Neighbour, request wire.Request, w *bufio.Writer) error {
	limit := min(request.Limit, portion(l.host.MaxBandwidth)/wire.MaxLabelSize, wire.MaxOffers)
	grown := l.source.Grown()
	page := l.source.Offers(request.After, request.UpTo, limit)
	if page.Last == request.After && request.UpTo > page.Last {
		select {
		case <-grown:
			page = l.source.Offers(request.After, request.UpTo, limit)
		case <-time.After(offersWait):
		case <-l.host.Work.Done():
		}
	}
	encoded, work := page.Encode(), len(page.Offers)
	if page.Next < page.Last {
		work = limit // those that were passed over took as long to find
	}
	ctx, cancel := context.WithTimeout(l.host.Work, peers.RequestTimeout-offersWait)
	defer cancel()
	if l.shares(n.Origin).WaitN(ctx, work*offerCost) != nil || l.pace.WaitN(ctx, len(encoded)) != nil {
		return peers.ErrRefused
	}
	wire.WriteFrame(w, encoded)
	return nil
}

// lend sends the first of the blocks asked for, until a portion or the time is used up.
func (l *lender) lend(n *peers.Neighbour, request wire.Request, w *bufio.Writer) {
	ctx, cancel := context.WithTimeout(l.host.Work, maxUploadWait)
	defer cancel()
	share, left := l.shares(n.Origin), min(request.Limit, portion(l.host.MaxBandwidth))
	for _, number := range request.Numbers {
		block, own := l.source.Read(number)
		if len(block) > 4*portion(l.host.MaxBandwidth) {
			block = nil // it would never arrive in time, and would hold up the rest
		}
		if left <= 0 || share.WaitN(ctx, max(len(block), offerCost)) != nil || l.pace.WaitN(ctx, len(block)) != nil {
			return
		}
		wire.WriteFrame(w, block)
		left -= len(block)
		if block != nil {
			l.noteServed(n, own)
			if own && l.firstReading(number) {
				l.Fetched.Add(1)
			}
		}
	}
}

// firstReading reports whether no neighbour has read a block before, and notes that one has now.
func (l *lender) firstReading(number uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.lent[number/64]
	l.lent[number/64] |= 1 << (number % 64)
	return l.lent[number/64] != before
}
