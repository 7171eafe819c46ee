package peers

import (
	"bufio"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/network"

	"starling/swarm/internal/wire"
)

// RequestTimeout covers a request and its whole answer, on either side.
const RequestTimeout = 10 * time.Second

// ErrRefused ends a request without an answer.
var ErrRefused = errors.New("request refused")

// Requests is the protocol in which neighbours ask each other things: one request a stream.
type Requests struct {
	*Set
	// Answer writes the answer to anything but a ping. Set it before listening.
	Answer             func(*Neighbour, wire.Request, *bufio.Writer) error
	Flooded, Malformed atomic.Uint64
}

func NewRequests(set *Set) *Requests {
	r := &Requests{Set: set}
	set.Host.SetStreamHandler(set.Host.Protocol("blocks"), func(stream network.Stream) { Finish(stream, r.serve(stream)) })
	return r
}

// Send makes a request whose answer has about so many bytes, and hands that to read.
func (r *Requests) Send(ctx context.Context, n *Neighbour, request wire.Request, bytes int, read func(io.Reader) error) error {
	err := r.Host.converse(ctx, n.Peer, r.Host.Protocol("blocks"), bytes, func(stream network.Stream) error {
		if err := wire.Send(stream, request.Encode()); err != nil {
			return err
		}
		return read(bufio.NewReader(stream))
	})
	if err == nil {
		n.Hear()
	}
	return r.Blame(n, err)
}

// Ask makes a request whose answer is one frame.
func Ask[T any](ctx context.Context, r *Requests, n *Neighbour, request wire.Request, decode func([]byte) (T, error)) (answer T, err error) {
	err = r.Send(ctx, n, request, 0, func(stream io.Reader) error {
		answer, err = wire.Receive(stream, wire.MaxMessageSize, decode)
		return err
	})
	return answer, err
}

// serve answers one request. A slow reader costs a goroutine and a buffer until
// the deadline, and has only so many of those: blocks are not copied.
func (r *Requests) serve(stream network.Stream) error {
	n := r.Admit(stream.Conn().RemotePeer())
	if n == nil {
		return ErrRefused
	}
	if !n.requests.Allow() || !n.Serving.TryAcquire(1) {
		return r.Flood(n, 1)
	}
	defer n.Serving.Release(1)
	_ = stream.SetDeadline(time.Now().Add(r.Host.Timeout(wire.MaxBlockSize)))
	request, err := wire.Receive(stream, wire.MaxMessageSize, wire.DecodeRequest)
	if err != nil {
		return r.Blame(n, err)
	}
	n.Hear()
	if request.Kind == wire.Ping {
		return wire.Send(stream, nil)
	}
	w := bufio.NewWriterSize(stream, min(1+len(request.Digests)+len(request.Numbers), 16)<<10)
	if err := r.Answer(n, request, w); err != nil {
		return err
	}
	return w.Flush()
}

// Blame returns err, and penalises the neighbour if it shows a broken protocol.
func (r *Requests) Blame(n *Neighbour, err error) error {
	if errors.Is(err, wire.ErrMalformed) {
		r.Host.Log.Debug("malformed message", "peer", n.Peer, "error", err)
		r.Malformed.Add(1)
		r.Penalise(n, BadBlockPenalty)
	}
	return err
}

// Flood penalises a neighbour for so many messages beyond its limits, and refuses them.
func (r *Requests) Flood(n *Neighbour, messages int) error {
	r.Flooded.Add(uint64(messages))
	r.Penalise(n, floodPenalty*float64(messages))
	return ErrRefused
}
