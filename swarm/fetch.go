package swarm

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"

	"starling/swarm/internal/wire"
)

// requestTimeout covers a request and its whole answer, on either side.
const requestTimeout = 10 * time.Second

// converse runs talk on a new stream, over a connection that is already open.
func (s *Swarm) converse(ctx context.Context, p peer.ID, id protocol.ID, timeout time.Duration, talk func(network.Stream) error) error {
	ctx, cancel := context.WithTimeout(network.WithNoDial(ctx, "neighbours only"), timeout)
	defer cancel()
	stream, err := s.host.NewStream(ctx, p, id)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = stream.Reset() })()
	err = talk(stream)
	finish(stream, err)
	return err
}

func finish(stream network.Stream, err error) {
	if err != nil {
		_ = stream.Reset()
	} else {
		_ = stream.Close()
	}
}

// request sends a request and hands the stream to read for the answer.
func (s *Swarm) request(ctx context.Context, n *neighbour, request wire.Request, timeout time.Duration, read func(*bufio.Reader) error) error {
	err := s.converse(ctx, n.peer, s.protocol("blocks"), timeout, func(stream network.Stream) error {
		body := request.Encode()
		w := bufio.NewWriterSize(stream, len(body)+4)
		wire.WriteFrame(w, body)
		if err := w.Flush(); err != nil {
			return err
		}
		return read(bufio.NewReader(stream))
	})
	if err == nil {
		n.hear()
	}
	s.blame(n, err)
	return err
}

// ask makes a request whose answer is one frame.
func ask[Answer any](s *Swarm, n *neighbour, request wire.Request, decode func([]byte) (Answer, error)) (answer Answer, err error) {
	err = s.request(s.ctx, n, request, requestTimeout, func(r *bufio.Reader) error {
		frame, err := wire.ReadFrame(r, wire.MaxMessageSize)
		if err == nil {
			answer, err = decode(frame)
		}
		return err
	})
	return answer, err
}

// blame penalises a neighbour if err shows that it broke the protocol.
func (s *Swarm) blame(n *neighbour, err error) {
	if errors.Is(err, wire.ErrMalformed) {
		s.log.Debug("malformed message", "peer", n.peer, "error", err)
		s.counters.malformed.Add(1)
		s.penalise(n, badBlockPenalty)
	}
}

// fetch gets admitted blocks from a neighbour, checks them, and returns how
// many were accepted.
func (s *Swarm) fetch(ctx context.Context, n *neighbour, wanted []wire.Announcement) (accepted int) {
	started := time.Now()
	blocks, err := s.download(ctx, n, wanted)
	missing := 0
	for i, a := range wanted {
		switch {
		case blocks[i] == nil:
			missing++
			s.budget.forget(a)
		case ctx.Err() == nil && s.check(ctx, n, a, blocks[i]):
			accepted++
		}
	}
	if errors.Is(err, wire.ErrMalformed) {
		return accepted
	}
	s.counters.unfetched.Add(uint64(missing))
	switch {
	case missing == 0:
		n.refusals.Store(0)
	case err == nil:
		n.rest()
	// Only a neighbour that goes on talking is withholding. A dead link, or this
	// node's own bandwidth cap, is no fault of its.
	case n.silence() <= time.Since(started) && !s.host.In.Busy() && !s.neighbours.muted(n.peer):
		s.penalise(n, withheldPenalty)
	}
	return accepted
}

// download returns the blocks in order, with nil for each that did not come.
func (s *Swarm) download(ctx context.Context, n *neighbour, wanted []wire.Announcement) ([][]byte, error) {
	request, size := wire.Request{Kind: wire.Get}, 0
	for _, a := range wanted {
		request.Digests = append(request.Digests, a.Digest)
		size += a.Size
	}
	blocks := make([][]byte, len(wanted))
	return blocks, s.request(ctx, n, request, s.transferTimeout(size), func(r *bufio.Reader) error {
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

// transferTimeout allows for the time that this node's own cap adds.
func (s *Swarm) transferTimeout(bytes int) time.Duration {
	if s.config.MaxBandwidth == 0 {
		return requestTimeout
	}
	return requestTimeout + time.Duration(2*int64(bytes)/s.config.MaxBandwidth)*time.Second
}

func (s *Swarm) check(ctx context.Context, n *neighbour, a wire.Announcement, block []byte) (accepted bool) {
	verdict := s.config.Check(ctx, Block{CID: a.Digest.CID(), Tag: []byte(a.Tag), Data: block, From: n.id, Origin: n.origin})
	n.noteBlock(verdict == Accept)
	switch verdict {
	case Accept:
		s.shelf.Put(a, block)
		s.counters.accepted.Add(1)
		n.accepted.Add(1)
		s.neighbours.charge(n.peer, -deliveryCredit)
		return true
	case Reject:
		s.counters.rejected.Add(1)
		s.penalise(n, badBlockPenalty)
	default:
		s.counters.ignored.Add(1)
	}
	return false
}
