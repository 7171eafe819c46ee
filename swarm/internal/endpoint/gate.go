package endpoint

import (
	"slices"

	"github.com/libp2p/go-libp2p/core/control"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
)

// A gate keeps refused peers out, in both directions, and keeps others from
// pointing the host at loopback or link-local services.
type gate struct {
	refuse   func(peer.ID) bool
	loopback bool           // the swarm is on this machine
	named    []ma.Multiaddr // by the user
}

// InterceptAddrDial sees every address, from whatever source, with its name resolved.
func (g gate) InterceptAddrDial(p peer.ID, addr ma.Multiaddr) bool {
	ip := IP(addr)
	if !ip.IsValid() || ip.IsGlobalUnicast() || ip.IsLoopback() && g.loopback {
		return true
	}
	return slices.ContainsFunc(g.named, func(named ma.Multiaddr) bool {
		_, id := peer.SplitAddr(named)
		return id == p && Port(named) == Port(addr) && (IP(named) == ip || !IP(named).IsValid())
	})
}

func (g gate) InterceptPeerDial(p peer.ID) bool { return !g.refuse(p) }

func (g gate) InterceptSecured(_ network.Direction, p peer.ID, _ network.ConnMultiaddrs) bool {
	return !g.refuse(p)
}

func (gate) InterceptAccept(network.ConnMultiaddrs) bool                     { return true }
func (gate) InterceptUpgraded(network.Conn) (bool, control.DisconnectReason) { return true, 0 }
