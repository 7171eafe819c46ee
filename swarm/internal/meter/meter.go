// Package meter counts and caps the bytes on a host's streams.
package meter

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"golang.org/x/time/rate"
)

// A Host meters every stream that is opened or accepted through it.
type Host struct {
	host.Host
	In, Out Flow
}

// A Flow is one direction of traffic.
type Flow struct {
	ctx     context.Context
	bytes   atomic.Uint64
	limiter *rate.Limiter // nil without a cap
}

// Wrap caps each direction at bytesPerSecond, unless that is zero. Streams that
// are waiting for their turn fail when ctx ends.
func Wrap(ctx context.Context, h host.Host, bytesPerSecond int64) *Host {
	m := &Host{Host: h}
	for _, flow := range []*Flow{&m.In, &m.Out} {
		flow.ctx = ctx
		if bytesPerSecond > 0 {
			flow.limiter = rate.NewLimiter(rate.Limit(bytesPerSecond), int(min(bytesPerSecond, 1<<30)))
		}
	}
	return m
}

// Bytes returns how many have passed.
func (f *Flow) Bytes() uint64 { return f.bytes.Load() }

// Busy reports whether the cap is holding traffic back now.
func (f *Flow) Busy() bool { return f.limiter != nil && f.limiter.TokensAt(time.Now()) < 0 }

// turn returns as much of p as one stream may move at once. Short turns keep a
// large block from holding up the small messages of other streams.
func (f *Flow) turn(p []byte) []byte {
	if f.limiter == nil {
		return p
	}
	return p[:min(len(p), max(f.limiter.Burst()/16, 1))]
}

func (f *Flow) pay(n int) error {
	if f.limiter != nil {
		if err := f.limiter.WaitN(f.ctx, n); err != nil {
			return err
		}
	}
	f.bytes.Add(uint64(n))
	return nil
}

// NewStream implements host.Host.
func (h *Host) NewStream(ctx context.Context, p peer.ID, ids ...protocol.ID) (network.Stream, error) {
	s, err := h.Host.NewStream(ctx, p, ids...)
	if err != nil {
		return nil, err
	}
	return &stream{s, h}, nil
}

// SetStreamHandler implements host.Host.
func (h *Host) SetStreamHandler(id protocol.ID, handle network.StreamHandler) {
	h.Host.SetStreamHandler(id, func(s network.Stream) { handle(&stream{s, h}) })
}

// SetStreamHandlerMatch implements host.Host.
func (h *Host) SetStreamHandlerMatch(id protocol.ID, match func(protocol.ID) bool, handle network.StreamHandler) {
	h.Host.SetStreamHandlerMatch(id, match, func(s network.Stream) { handle(&stream{s, h}) })
}

type stream struct {
	network.Stream
	host *Host
}

// Read pays afterwards. Reading slowly slows the sender, by flow control.
func (s *stream) Read(p []byte) (int, error) {
	n, err := s.Stream.Read(s.host.In.turn(p))
	if err := s.host.In.pay(n); err != nil {
		return n, err
	}
	return n, err
}

func (s *stream) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		turn := s.host.Out.turn(p[written:])
		if err = s.host.Out.pay(len(turn)); err == nil {
			var n int
			n, err = s.Stream.Write(turn)
			written += n
		}
	}
	return written, err
}
