package swarm

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ipfs/go-cid"
	dht "github.com/libp2p/go-libp2p-kad-dht"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"starling/swarm/internal/endpoint"
	"starling/swarm/internal/wire"
)

const (
	publicTimeout = time.Minute
	// The public DHT is others' to pay for, so it is asked less and less often.
	minPublicPause = 2 * time.Second
	maxPublicPause = 2 * time.Minute
	// It keeps a provider's addresses for a day.
	provideEvery = 12 * time.Hour
	maxProviders = 32
)

// startPublic meets members through the public IPFS DHT, as a client of it.
// Members that can be reached list themselves as providers of a CID that
// depends only on the swarm's ID.
func (s *Swarm) startPublic() error {
	if !s.config.Public {
		return nil
	}
	public, err := dht.New(s.host, dht.Mode(dht.ModeClient), dht.DisableAutoRefresh(),
		dht.AddressFilter(func(addrs []ma.Multiaddr) []ma.Multiaddr { return endpoint.Hearsay(addrs, s.loopback()) }))
	if err != nil {
		return err
	}
	s.spawn(func() {
		defer func() { _ = public.Close() }()
		s.publicLoop(public)
	})
	return nil
}

func (s *Swarm) rendezvous() cid.Cid {
	return wire.Announce(nil, []byte("starling rendezvous "+s.id)).Digest.CID()
}

func (s *Swarm) publicLoop(public *dht.IpfsDHT) {
	var provided []ma.Multiaddr
	var providedAt time.Time
	for pause := minPublicPause; ; pause = min(pause*3/2, maxPublicPause) {
		addrs := s.host.Addrs()
		reachable := network.Reachability(s.reachability.Load()) != network.ReachabilityPrivate || slices.ContainsFunc(addrs, endpoint.IsRelayed)
		provide := reachable && (time.Since(providedAt) > provideEvery || !slices.EqualFunc(addrs, provided, ma.Multiaddr.Equal))
		find := s.vacancies() > 0

		if (provide || find) && s.bootstrap(public) {
			ctx, cancel := context.WithTimeout(s.ctx, publicTimeout)
			var both sync.WaitGroup
			both.Go(func() {
				if provide && public.Provide(ctx, s.rendezvous(), true) == nil {
					provided, providedAt = addrs, time.Now()
				}
			})
			if find {
				s.meetProviders(ctx, public, &both)
			}
			both.Wait()
			cancel()
		}
		if !s.sleep(jitter(pause), nil) {
			return
		}
	}
}

// meetProviders dials providers as they are found: many will be long gone.
func (s *Swarm) meetProviders(ctx context.Context, public *dht.IpfsDHT, dials *sync.WaitGroup) {
	for info := range public.FindProvidersAsync(ctx, s.rendezvous(), maxProviders) {
		if info.ID == s.host.ID() || s.neighbours.get(info.ID) != nil || s.vacancies() <= 0 {
			continue
		}
		dials.Go(func() {
			if len(info.Addrs) == 0 {
				info.Addrs = findAddresses(ctx, public, info.ID)
			}
			s.adopt(peer.AddrInfo{ID: info.ID, Addrs: endpoint.Hearsay(info.Addrs, s.loopback())})
		})
	}
}

func findAddresses(ctx context.Context, public *dht.IpfsDHT, p peer.ID) []ma.Multiaddr {
	info, _ := public.FindPeer(ctx, p) // without addresses, the dial fails
	return info.Addrs
}

// bootstrap reports whether the node is in touch with the public DHT, and dials
// the entry points if it is not.
func (s *Swarm) bootstrap(public *dht.IpfsDHT) bool {
	if slices.ContainsFunc(public.RoutingTable().ListPeers(), s.connected) {
		return true
	}
	entries := s.addrs.bootstrap
	if len(entries) == 0 {
		entries = dht.DefaultBootstrapPeers
	}
	var reached atomic.Bool
	var dials sync.WaitGroup
	for _, addr := range entries {
		dials.Go(func() {
			peers, _ := s.resolve(addr) // the warning below covers it
			for _, info := range sample(peers, 4) {
				_, _ = s.dial(info)
				if id, _ := s.host.Peerstore().FirstSupportedProtocol(info.ID, dht.ProtocolDHT); id != "" && s.connected(info.ID) {
					_, _ = public.RoutingTable().TryAddPeer(info.ID, true, true) // a full bucket is as good
					reached.Store(true)
				}
			}
		})
	}
	dials.Wait()
	if reached.Load() {
		s.warnings.clear("public")
	} else if s.ctx.Err() == nil {
		s.warnings.set("public", Warning{"public", "no entry point of the public DHT answers: check the internet connection, or name others with --bootstrap"})
	}
	return reached.Load()
}
