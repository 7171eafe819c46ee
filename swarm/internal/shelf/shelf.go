// Package shelf holds the latest blocks in bounded memory, for peers to fetch.
package shelf

import (
	"sync"

	"starling/swarm/internal/wire"
)

// A Shelf drops its oldest blocks to stay within its limits. It is safe for
// concurrent use.
type Shelf struct {
	maxBlocks, maxBytes int

	mu     sync.Mutex
	blocks map[wire.Digest][]byte
	order  []wire.Announcement // oldest first
	bytes  int
	added  uint64 // ever: the cursor of listings
}

// New returns an empty shelf.
func New(maxBlocks, maxBytes int) *Shelf {
	return &Shelf{maxBlocks: maxBlocks, maxBytes: maxBytes, blocks: map[wire.Digest][]byte{}}
}

// Put adds a block, unless it is there already.
func (s *Shelf) Put(a wire.Announcement, block []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, held := s.blocks[a.Digest]; held {
		return
	}
	s.blocks[a.Digest] = block
	s.order = append(s.order, a)
	s.bytes += a.Size
	s.added++
	for len(s.order) > s.maxBlocks || s.bytes > s.maxBytes {
		delete(s.blocks, s.order[0].Digest)
		s.bytes -= s.order[0].Size
		s.order = s.order[1:]
	}
}

// Get returns a block, or nil.
func (s *Shelf) Get(digest wire.Digest) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.blocks[digest]
}

// Recent lists the newest blocks added after a cursor, up to limit.
func (s *Shelf) Recent(after uint64, limit int) wire.Listing {
	s.mu.Lock()
	defer s.mu.Unlock()
	if after > s.added {
		after = 0 // the cursor dates from before a restart
	}
	listing := wire.Listing{Cursor: s.added}
	for i := range min(s.added-after, uint64(limit), uint64(len(s.order))) {
		listing.Blocks = append(listing.Blocks, s.order[len(s.order)-1-int(i)])
	}
	return listing
}
