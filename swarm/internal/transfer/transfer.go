// Package transfer moves blocks: it announces them, admits a budget of others', fetches, checks and serves them.
package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"starling/swarm/internal/peers"
	"starling/swarm/internal/wire"
	"starling/swarm/internal/work"
)

const (
	shelfBlocks = 4096
	shelfBytes  = 16 << 20
	// A seed's blocks are fetched at once or never, and its machine may be tiny.
	seedShelfBytes = 4 << 20
)

// A Transfer holds a node's blocks, fetches more, and serves them.
type Transfer struct {
	// Want and Check are as in swarm.Config. A block that neither passes nor is bad is ignored.
	Want   func(tag []byte) bool
	Check  func(context.Context, *peers.Neighbour, wire.Announcement, []byte) (passed, bad bool)
	Budget *Budget

	// These are described at swarm.Traffic and swarm.Drops.
	Published, Offered, Accepted, Served, Fetched, Delivered atomic.Uint64
	Unwanted, OverBudget, Unfetched                          atomic.Uint64
	Ignored, Rejected, Unannounced, QueueFull                atomic.Uint64

	peers   *peers.Requests
	host    *peers.Host
	shelf   *shelf
	own     *lru.Cache[wire.Digest, *atomic.Bool] // whether each of the node's own blocks has been fetched
	files   files
	uploads uploads
	lender  *lender // nil if the node has no library
}

// New returns a transfer that still needs its Want and Check.
func New(requests *peers.Requests) *Transfer {
	h, bytes := requests.Host, shelfBytes
	if h.Seed {
		bytes = seedShelfBytes
	}
	t := &Transfer{
		peers: requests, host: h, shelf: newShelf(shelfBlocks, bytes),
		own:    work.NewCache[wire.Digest, *atomic.Bool](shelfBlocks),
		Budget: newBudget(h.Seed, h.MaxBandwidth), uploads: newUploads(h.Seed, h.MaxBandwidth),
	}
	requests.OnChange = append(requests.OnChange, t.Budget.setNeighbours)
	requests.Answer = t.answer
	return t
}

// fetch gets admitted blocks from a neighbour, checks them, and returns how many were accepted.
func (t *Transfer) fetch(ctx context.Context, n *peers.Neighbour, wanted []wire.Announcement) (accepted int) {
	started := time.Now()
	blocks, err := t.getBlocks(ctx, n, wanted)
	missing := 0
	for i, a := range wanted {
		switch {
		case blocks[i] == nil:
			missing++
			t.Budget.known.Remove(a) // so that another neighbour may supply it
		case ctx.Err() == nil && t.check(ctx, n, a, blocks[i]):
			accepted++
		}
	}
	if errors.Is(err, wire.ErrMalformed) {
		return accepted
	}
	t.Unfetched.Add(uint64(missing))
	switch {
	case missing == 0:
		n.Refusals.Store(0)
	case err == nil:
		n.Rest()
	// Only a neighbour that goes on talking is withholding. A dead link, or this
	// node's own bandwidth cap, is no fault of its.
	case n.Silence() <= time.Since(started) && !t.host.In.Busy() && !t.peers.Penalties.Muted(n.Peer):
		t.peers.Penalise(n, peers.WithheldPenalty)
	}
	return accepted
}

// getBlocks returns the blocks in order, with nil for each that did not come.
func (t *Transfer) getBlocks(ctx context.Context, n *peers.Neighbour, wanted []wire.Announcement) ([][]byte, error) {
	request, size := wire.Request{Kind: wire.Get}, 0
	for _, a := range wanted {
		request.Digests = append(request.Digests, a.Digest)
		size += a.Size
	}
	blocks := make([][]byte, len(wanted))
	return blocks, t.peers.Send(ctx, n, request, size, func(r io.Reader) error {
		for i, a := range wanted {
			block, err := wire.ReadFrame(r, a.Size)
			switch {
			case err != nil:
				return err
			case a.Describes(block):
				blocks[i] = block
			case len(block) > 0:
				return fmt.Errorf("%w: the block is not %s", wire.ErrMalformed, a.Digest.CID())
			}
		}
		return nil
	})
}

func (t *Transfer) check(ctx context.Context, n *peers.Neighbour, a wire.Announcement, block []byte) bool {
	passed, bad := t.Check(ctx, n, a, block)
	n.NoteBlock(passed)
	switch {
	case passed:
		t.shelf.Put(a, block)
		t.Accepted.Add(1)
		t.peers.Penalise(n, -peers.DeliveryCredit)
	case bad:
		t.Rejected.Add(1)
		t.peers.Penalise(n, peers.BadBlockPenalty)
	default:
		t.Ignored.Add(1)
	}
	return passed
}
