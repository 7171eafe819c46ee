package swarm

import (
	"context"

	"starling/identity"
	"starling/swarm/internal/transfer"
	"starling/swarm/internal/wire"
)

// A Library is blocks that last, numbered in the order in which they came to one node. Unlike gossip it is
// complete: a node reads each neighbour's from the start, takes what it lacks, and then follows it as it grows.
// Its methods are called concurrently, from before Join returns.
type Library interface {
	// Edition changes whenever blocks that were passed over, as not to be served or not wanted, may now count.
	// Both the node and its neighbours then read from the start again.
	Edition() uint64
	// Offers lists the blocks whose numbers are above after, and up to upTo. It looks at no more than limit.
	Offers(after, upTo uint64, limit int) Page
	// Read returns a block for a neighbour, or nil, and whether this node wrote it.
	Read(number uint64) (block []byte, own bool)
	// Grown returns a channel that is closed when the next block is added.
	Grown() <-chan struct{}

	// Lacks reports whether a block with this label is worth reading. A label is a neighbour's claim.
	Lacks(label string) bool
	// Receive checks a neighbour's block, and keeps it if it should. It may wait, but must return soon after ctx ends.
	// Reading goes at full speed for as long as the verdict is Accept.
	Receive(ctx context.Context, block []byte) Verdict
	// Bookmark returns what SetBookmark was last given for a neighbour in this edition, or zero.
	Bookmark(neighbour identity.ID) Bookmark
	SetBookmark(neighbour identity.ID, b Bookmark)
}

type (
	// A Page is some of a library's offers, whose Last and Next say how far the library and the page go.
	Page = wire.Page
	// An Offer is a block's number, and a label of at most MaxLabelSize bytes.
	Offer = wire.Offer
	// A Bookmark says how far a neighbour's library has been read.
	Bookmark = transfer.Bookmark
)

// MaxLabelSize is the most bytes that an offer's label may have.
const MaxLabelSize = wire.MaxLabelSize

func (s *Swarm) receive(ctx context.Context, block []byte) (useful, bad bool) {
	verdict := s.config.Library.Receive(ctx, block)
	return verdict == Accept, verdict == Reject
}
