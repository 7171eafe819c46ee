package swarm

import (
	"bufio"
	"errors"
	"time"

	"github.com/libp2p/go-libp2p/core/network"

	"starling/swarm/internal/wire"
)

var errRefused = errors.New("request refused")

// serve answers one request. A slow reader costs a goroutine and a buffer until
// the deadline, and has only so many of those: blocks are not copied.
func (s *Swarm) serve(stream network.Stream) {
	n := s.neighbour(stream.Conn().RemotePeer())
	if n == nil {
		finish(stream, errRefused)
		return
	}
	if !n.requests.Allow() || !n.serving.take() {
		s.counters.flooded.Add(1)
		s.penalise(n, floodPenalty)
		finish(stream, errRefused)
		return
	}
	defer n.serving.release()
	_ = stream.SetDeadline(time.Now().Add(s.transferTimeout(MaxBlockSize)))
	err := s.answer(n, stream)
	s.blame(n, err)
	finish(stream, err)
}

func (s *Swarm) answer(n *neighbour, stream network.Stream) error {
	frame, err := wire.ReadFrame(stream, wire.MaxMessageSize)
	if err != nil {
		return err
	}
	request, err := wire.DecodeRequest(frame)
	if err != nil {
		return err
	}
	n.hear()
	w := bufio.NewWriterSize(stream, min(1+len(request.Digests), 16)<<10)
	switch request.Kind {
	case wire.Ping:
		wire.WriteFrame(w, nil)
	case wire.Get:
		for _, digest := range request.Digests {
			wire.WriteFrame(w, s.blockFor(n, digest))
		}
	case wire.Recent:
		return s.sendList(n, w, s.shelf.Recent(request.After, request.Limit).Encode())
	case wire.Peers:
		return s.sendList(n, w, wire.EncodeAddresses(s.introductionsFor(n)))
	default:
		return errRefused
	}
	return w.Flush()
}

func (s *Swarm) sendList(n *neighbour, w *bufio.Writer, list []byte) error {
	if !s.uploads.grant(s.ctx, n.origin, len(list)) {
		return errRefused
	}
	wire.WriteFrame(w, list)
	return w.Flush()
}

// blockFor returns a block, or nil if it is gone or cannot be afforded. Under a
// cap it is better to refuse some at once than to deliver all too late.
func (s *Swarm) blockFor(n *neighbour, digest wire.Digest) []byte {
	block := s.shelf.Get(digest)
	if block == nil || s.host.Out.Busy() || !s.uploads.grant(s.ctx, n.origin, len(block)) {
		return nil
	}
	s.counters.served.Add(1)
	return block
}
