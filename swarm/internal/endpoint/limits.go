package endpoint

import (
	"net/netip"
	"time"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/network"
	rcmgr "github.com/libp2p/go-libp2p/p2p/host/resource-manager"
	"github.com/libp2p/go-libp2p/p2p/net/connmgr"
	"github.com/libp2p/go-libp2p/x/rate"
)

// PeersPerAddress is how many connections one IPv4 address or IPv6 /56 may
// have. libp2p's own limit, 8, would shut out most of a lab behind one router.
const PeersPerAddress = 64

const (
	spareConnections = 128 // for look-ups, relays and NAT probes
	streamsPerPeer   = 64
	// Streams reserve their whole receive window, and seldom use any of it.
	reservableMemory = 1 << 30
)

// limits are fixed, where libp2p's defaults grow with the machine's memory: that
// memory is for the model.
func limits(maxPeers int) libp2p.Option {
	return func(config *libp2p.Config) error {
		resources, err := newResourceManager(maxPeers)
		if err != nil {
			return err
		}
		trimmer, err := connmgr.NewConnManager(maxPeers, maxPeers+spareConnections/2, connmgr.WithGracePeriod(20*time.Second))
		if err != nil {
			discard(resources)
			return err
		}
		return config.Apply(libp2p.ResourceManager(resources), libp2p.ConnectionManager(trimmer))
	}
}

func newResourceManager(maxPeers int) (network.ResourceManager, error) {
	defaults := rcmgr.DefaultLimits
	libp2p.SetDefaultServiceLimits(&defaults)
	inbound := rcmgr.LimitVal(maxPeers + spareConnections)
	fixed := rcmgr.PartialLimitConfig{
		// Room is left for dialling out, however many dial in.
		System:      rcmgr.ResourceLimits{ConnsInbound: inbound, ConnsOutbound: inbound, Conns: inbound + spareConnections},
		Transient:   rcmgr.ResourceLimits{ConnsInbound: PeersPerAddress, ConnsOutbound: spareConnections, Conns: PeersPerAddress + spareConnections},
		PeerDefault: rcmgr.ResourceLimits{StreamsInbound: streamsPerPeer, StreamsOutbound: streamsPerPeer},
	}.Build(defaults.Scale(reservableMemory, 1024))

	arrivals := rate.Limit{RPS: 4, Burst: 2 * PeersPerAddress}
	return rcmgr.NewResourceManager(rcmgr.NewFixedLimiter(fixed),
		rcmgr.WithMetricsDisabled(),
		rcmgr.WithLimitPerSubnet(
			[]rcmgr.ConnLimitPerSubnet{{PrefixLength: 32, ConnCount: PeersPerAddress}},
			[]rcmgr.ConnLimitPerSubnet{{PrefixLength: 56, ConnCount: PeersPerAddress}, {PrefixLength: 48, ConnCount: 2 * PeersPerAddress}}),
		rcmgr.WithConnRateLimiters(&rate.Limiter{
			NetworkPrefixLimits: []rate.PrefixLimit{{Prefix: netip.MustParsePrefix("127.0.0.0/8")}, {Prefix: netip.MustParsePrefix("::1/128")}},
			SubnetRateLimiter: rate.SubnetLimiter{
				IPv4SubnetLimits: []rate.SubnetLimit{{PrefixLength: 32, Limit: arrivals}},
				IPv6SubnetLimits: []rate.SubnetLimit{{PrefixLength: 56, Limit: arrivals}},
				GracePeriod:      time.Minute,
			},
		}))
}
