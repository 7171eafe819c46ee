package transfer

import (
	"bufio"
	"context"
	"time"

	"golang.org/x/time/rate"

	"starling/swarm/internal/peers"
	"starling/swarm/internal/wire"
)

const (
	// ServedBytesRate is the most that one origin is sent in a second.
	ServedBytesRate = 4 << 20
	// Bytes stay in memory until a peer acknowledges them, so a seed paces its
	// uploads: all of its peers may want the same block at the same moment.
	seedUploadRate = 2 << 20
	// A block that would wait longer than this for its turn is refused.
	maxUploadWait = peers.RequestTimeout / 2
)

func (t *Transfer) answer(n *peers.Neighbour, request wire.Request, w *bufio.Writer) error {
	var list []byte
	switch request.Kind {
	case wire.Get:
		for _, digest := range request.Digests {
			wire.WriteFrame(w, t.blockFor(n, digest))
		}
		return nil
	case wire.Offers, wire.Read:
		return t.lender.answer(n, request, w)
	case wire.Recent:
		list = t.shelf.Recent(request.After, request.Limit).Encode()
	case wire.Peers:
		list = wire.EncodeAddresses(t.peers.Introductions(n))
	default:
		return peers.ErrRefused
	}
	if !t.uploads.grant(t.host.Work, n.Origin, len(list)) {
		return peers.ErrRefused
	}
	wire.WriteFrame(w, list)
	return nil
}

// blockFor returns a block, or nil if it is gone or cannot be afforded. Under a
// cap it is better to refuse some at once than to deliver all too late.
func (t *Transfer) blockFor(n *peers.Neighbour, digest wire.Digest) []byte {
	block := t.shelf.Get(digest)
	if block == nil {
		block = t.files.get(digest)
	}
	if block == nil || t.host.Out.Busy() || !t.uploads.grant(t.host.Work, n.Origin, len(block)) {
		return nil
	}
	fetched, own := t.own.Peek(digest)
	if t.noteServed(n, own); own && !fetched.Swap(true) {
		t.Fetched.Add(1)
	}
	return block
}

func (t *Transfer) noteServed(n *peers.Neighbour, own bool) {
	if t.Served.Add(1); own {
		n.Fetched.Add(1)
		t.Delivered.Add(1)
	}
}

// uploads shares out what a node sends. Where that is limited, no origin gets over half.
type uploads struct {
	pace   *rate.Limiter
	shares shares
}

func newUploads(seed bool, maxBandwidth int64) uploads {
	pace, perOrigin := rate.Inf, int64(ServedBytesRate)
	if seed {
		pace, perOrigin = seedUploadRate, seedUploadRate/2
	}
	if maxBandwidth > 0 {
		perOrigin = min(perOrigin, maxBandwidth/2)
	}
	burst := int(max(perOrigin, wire.MaxBlockSize))
	return uploads{rate.NewLimiter(pace, 2*wire.MaxBlockSize), newShares(rate.Limit(perOrigin), burst)}
}

// grant waits for the turn of so many bytes, or reports that they cannot be afforded.
func (u uploads) grant(ctx context.Context, origin string, size int) bool {
	ctx, cancel := context.WithTimeout(ctx, maxUploadWait)
	defer cancel()
	return u.shares(origin).AllowN(time.Now(), size) && u.pace.WaitN(ctx, size) == nil
}
