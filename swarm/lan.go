package swarm

import (
	"fmt"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/discovery/mdns"
)

// lanRefresh is how often a node with no neighbours starts mDNS afresh. A
// running service reports each peer once, and knows only the interfaces that
// were up when it began.
const lanRefresh = 15 * time.Second

// lanLoop meets members on the local network.
func (s *Swarm) lanLoop() {
	if !s.config.LAN {
		return
	}
	if s.loopback() {
		s.warnings.set("lan", Warning{"lan", "--lan does nothing while the node listens only on loopback: change or leave out --listen"})
		return
	}
	// A service name has at most 15 characters.
	name := fmt.Sprintf("_s-%s._udp", s.id[:12])
	finder := lanFinder{s, make(slots, degree)}
	for s.ctx.Err() == nil {
		service := mdns.NewMdnsService(s.host, name, finder)
		err := service.Start()
		if err == nil {
			s.warnings.clear("lan")
		} else {
			s.warnings.set("lan", Warning{"lan", fmt.Sprintf("--lan cannot use multicast (%v): connect to a network, or use --join", err)})
		}
		for s.sleep(jitter(lanRefresh), nil) {
			if err != nil || s.neighbours.count() == 0 {
				break
			}
		}
		_ = service.Close()
	}
}

type lanFinder struct {
	swarm *Swarm
	dials slots
}

// HandlePeerFound implements mdns.Notifee.
func (f lanFinder) HandlePeerFound(info peer.AddrInfo) {
	if f.swarm.vacancies() > 0 && f.dials.take() {
		f.swarm.spawn(func() {
			defer f.dials.release()
			f.swarm.adopt(info)
		})
	}
}
