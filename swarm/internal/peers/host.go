// Package peers knows who a node's neighbours are: which are connected, how they
// have behaved, how to ask them something, and where they were last seen.
package peers

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	ma "github.com/multiformats/go-multiaddr"

	"starling/swarm/internal/meter"
	"starling/swarm/internal/work"
)

// A Host is a libp2p host, and what every part of the swarm knows about it. It never changes.
type Host struct {
	*meter.Host
	Work *work.Group
	Log  *slog.Logger

	Swarm, Name  string // the swarm's ID and name
	Version      int
	About        string
	Note         func() []byte // may be nil
	Seed, Listed bool
	MaxBandwidth int64
	Now          func() time.Time // the wall clock, as told to peers
}

// A Warning is something wrong that a user can put right. It lasts as long as its cause.
type Warning struct {
	Code    string `json:"code"`    // stable, for programs
	Message string `json:"message"` // the cause, and what to change
}

// Warnf formats a warning's text.
func Warnf(code, format string, args ...any) *Warning {
	return &Warning{code, fmt.Sprintf(format, args...)}
}

// Protocol names one of this swarm's protocols. Nodes of another swarm or
// version share none of them, so they never exchange a block or a route.
func (h *Host) Protocol(name string) protocol.ID {
	return protocol.ID(fmt.Sprintf("/starling/%s/%d/%s", h.Swarm, h.Version, name))
}

// Speaks reports whether p has said that it serves a protocol.
func (h *Host) Speaks(p peer.ID, id protocol.ID) bool {
	supported, _ := h.Peerstore().FirstSupportedProtocol(p, id)
	return supported != ""
}

// Connected reports whether there is a direct connection to p.
func (h *Host) Connected(p peer.ID) bool { return h.Network().Connectedness(p) == network.Connected }

// Link returns where a direct connection to p leads, or nil, and whether this node dialled it.
func (h *Host) Link(p peer.ID) (at ma.Multiaddr, dialled bool) {
	for _, conn := range h.Network().ConnsToPeer(p) {
		if stat := conn.Stat(); !stat.Limited && !dialled {
			at, dialled = conn.RemoteMultiaddr(), stat.Direction == network.DirOutbound
		}
	}
	return at, dialled
}

// Dialled reports whether this node opened a direct connection to p.
func (h *Host) Dialled(p peer.ID) bool {
	_, dialled := h.Link(p)
	return dialled
}

// Timeout is for a request that moves so many bytes. It allows for the time that this node's own cap adds.
func (h *Host) Timeout(bytes int) time.Duration {
	if h.MaxBandwidth == 0 {
		return RequestTimeout
	}
	return RequestTimeout + time.Duration(2*int64(bytes)/h.MaxBandwidth)*time.Second
}

// converse runs talk on a new stream, over a connection that is already open.
func (h *Host) converse(ctx context.Context, p peer.ID, id protocol.ID, bytes int, talk func(network.Stream) error) error {
	ctx, cancel := context.WithTimeout(network.WithNoDial(ctx, "neighbours only"), h.Timeout(bytes))
	defer cancel()
	stream, err := h.NewStream(ctx, p, id)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = stream.Reset() })()
	err = talk(stream)
	Finish(stream, err)
	return err
}

// Finish closes a stream, or resets it after an error.
func Finish(stream network.Stream, err error) {
	if err != nil {
		_ = stream.Reset()
	} else {
		_ = stream.Close()
	}
}
