package swarm

import (
	"bufio"
	"fmt"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"starling/swarm/internal/wire"
)

// helloProtocol is the one protocol that every swarm and version shares.
const helloProtocol = "/starling/hello"

// A greeting is what a neighbour said about itself.
type greeting struct {
	seed        bool
	clockOffset time.Duration // how far this node's clock is ahead of the neighbour's
}

func (s *Swarm) serveHello(stream network.Stream) {
	hello := wire.Hello{Version: s.env.version, Swarm: s.id, Name: s.config.Name, Seed: s.config.Seed, Time: s.env.now().Unix()}
	_ = stream.SetDeadline(time.Now().Add(requestTimeout))
	w := bufio.NewWriterSize(stream, wire.MaxHelloSize)
	wire.WriteFrame(w, hello.Encode())
	finish(stream, w.Flush())
}

func (s *Swarm) askHello(p peer.ID) (hello wire.Hello, err error) {
	err = s.converse(network.WithAllowLimitedConn(s.ctx, "hello"), p, helloProtocol, requestTimeout, func(stream network.Stream) error {
		frame, err := wire.ReadFrame(stream, wire.MaxHelloSize)
		if err == nil {
			hello, err = wire.DecodeHello(frame)
		}
		return err
	})
	return hello, err
}

func (s *Swarm) greet(n *neighbour) {
	if hello, err := s.askHello(n.peer); err == nil {
		n.hello.Store(&greeting{seed: hello.Seed, clockOffset: s.env.now().Sub(time.Unix(hello.Time, 0))})
	}
}

// explainStranger says why a connected peer is not a member of this swarm.
func (s *Swarm) explainStranger(p peer.ID) (code, reason string) {
	hello, err := s.askHello(p)
	switch {
	case err != nil:
		return "join-failed", "it speaks libp2p but does not answer as a starling node: check the address"
	case hello.Version > s.env.version:
		return "wrong-version", fmt.Sprintf("it speaks version %d of the swarm protocol and this node version %d: upgrade starling here", hello.Version, s.env.version)
	case hello.Version < s.env.version:
		return "wrong-version", fmt.Sprintf("it speaks version %d of the swarm protocol and this node version %d: upgrade starling there", hello.Version, s.env.version)
	case hello.Swarm != s.id:
		return "wrong-swarm", fmt.Sprintf("it is in the swarm %.64q and this node in %q: pass the same --swarm", hello.Name, s.config.Name)
	}
	return "join-failed", "the connection did not last"
}

func (n *neighbour) isSeed() bool {
	hello := n.hello.Load()
	return hello != nil && hello.seed
}
