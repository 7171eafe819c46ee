package swarm

import (
	"bufio"
	"context"
	"errors"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"golang.org/x/time/rate"

	"starling/swarm/internal/wire"
)

const (
	// Bytes stay in memory until a peer acknowledges them, so a seed paces its
	// uploads: all of its peers may want the same block at the same moment.
	seedUploadRate = 2 << 20
	// A block that would wait longer than this for its turn is refused.
	maxUploadWait = requestTimeout / 2
)

func newUploadLimiter(seed bool) *rate.Limiter {
	if seed {
		return rate.NewLimiter(seedUploadRate, 2*MaxBlockSize)
	}
	return rate.NewLimiter(rate.Inf, 0)
}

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
		wire.WriteFrame(w, s.shelf.Recent(request.After, request.Limit).Encode())
	case wire.Peers:
		wire.WriteFrame(w, wire.EncodeAddresses(s.introductionsFor(n)))
	default:
		return errRefused
	}
	return w.Flush()
}

// blockFor returns a block, or nil if it is gone or cannot be afforded. Under a
// cap it is better to refuse some at once than to deliver all too late.
func (s *Swarm) blockFor(n *neighbour, digest wire.Digest) []byte {
	block := s.shelf.Get(digest)
	if block == nil || s.host.Out.Busy() || !n.servedBytes.AllowN(time.Now(), len(block)) {
		return nil
	}
	ctx, cancel := context.WithTimeout(s.ctx, maxUploadWait)
	defer cancel()
	if s.uploads.WaitN(ctx, len(block)) != nil {
		return nil
	}
	s.counters.served.Add(1)
	return block
}
