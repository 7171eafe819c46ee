package swarm

import (
	"context"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	mainline "github.com/anacrolix/dht/v2"
	"github.com/anacrolix/dht/v2/krpc"
	store "github.com/anacrolix/dht/v2/peer-store"
	"github.com/anacrolix/log"
	"github.com/libp2p/go-libp2p"
	kad "github.com/libp2p/go-libp2p-kad-dht"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"starling/identity"
	"starling/swarm/internal/wire"
)

// A standIn starts a public network of one node on loopback, which holds an entry for each of
// some addresses. It returns the network's entry point, and one at which nothing answers.
type standIn func(t *testing.T, key wire.Digest, entries []string) (live, dead string)

var standIns = map[string]standIn{
	"IPFS": func(t *testing.T, key wire.Digest, entries []string) (live, dead string) {
		h := must(libp2p.New(libp2p.ListenAddrStrings(loopback)))
		server := must(kad.New(h, kad.Mode(kad.ModeServer), kad.DisableAutoRefresh()))
		t.Cleanup(func() { _, _ = server.Close(), h.Close() })
		for _, entry := range entries {
			info := peer.AddrInfo{ID: identity.Generate().ID().Peer(), Addrs: []ma.Multiaddr{ma.StringCast(entry)}}
			if err := server.ProviderStore().AddProvider(t.Context(), key.CID().Hash(), info); err != nil {
				t.Fatal(err)
			}
		}
		return h.Addrs()[0].String() + "/p2p/" + h.ID().String(), greeter(t, "") + "/p2p/" + identity.Generate().ID().String()
	},
	"BitTorrent": func(t *testing.T, key wire.Digest, entries []string) (live, dead string) {
		peers, silent := &portStore{}, must(net.ListenPacket("udp4", "127.0.0.1:0"))
		for _, entry := range entries {
			addr := must(net.ResolveTCPAddr("tcp", strings.NewReplacer("/ip4/", "", "/tcp/", ":").Replace(entry)))
			peers.AddPeer(store.InfoHash(key[:]), krpc.NodeAddr{IP: addr.IP, Port: addr.Port})
		}
		server := must(mainline.NewServer(&mainline.ServerConfig{
			Conn: must(net.ListenPacket("udp4", "127.0.0.1:0")), NoSecurity: true, PeerStore: peers, WaitToReply: true,
			Logger: log.NewLogger().WithFilterLevel(log.Disabled),
		}))
		t.Cleanup(func() { server.Close(); _ = silent.Close() })
		return server.Addr().String(), silent.LocalAddr().String()
	},
}

// A portStore keeps several entries for one address, where the library's own store keeps the last.
type portStore struct{ entries sync.Map }

func (s *portStore) AddPeer(key store.InfoHash, addr krpc.NodeAddr) { s.entries.Store(&addr, key) }

func (s *portStore) GetPeers(key store.InfoHash) (addrs []krpc.NodeAddr) {
	for addr, under := range s.entries.Range {
		if under == key {
			addrs = append(addrs, *addr.(*krpc.NodeAddr))
		}
	}
	return addrs
}

func TestEitherPublicNetworkIsEnough(t *testing.T) {
	for name, open := range standIns {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var junk []string
			for range 100 {
				junk = append(junk, greeter(t, "no member"))
			}
			live, dead := open(t, wire.Announce(nil, []byte("starling rendezvous "+ID("birds", nil))).Digest, junk)
			config := Config{Name: "birds", Public: true, Bootstrap: []string{live}, Seed: true, List: true, About: "Sums"}
			seed := start(t, config)
			config.Name, config.List = "unlisted", false
			start(t, config)

			config = Config{Name: "unlisted", Public: true, Bootstrap: []string{live}, Folder: must(os.OpenRoot(t.TempDir()))}
			m := start(t, config)
			eventually(t, "a swarm is found by its name", func() bool { return m.count() == 1 })
			var listings []Listing
			eventually(t, "listings", func() bool { listings = must(m.Listings(t.Context())); return len(listings) > 0 })
			if len(listings) != 1 || listings[0] != (Listing{"birds", "Sums", 1, seed.address()[0]}) {
				t.Errorf("listings: %+v", listings)
			}
			_ = m.Close()

			config.Name, config.Bootstrap = "birds", []string{dead}
			m = start(t, config)
			eventually(t, "a seed is found among junk, with no entry point", func() bool { return m.count() == 1 })

			config.Folder = nil
			lost := start(t, config)
			eventually(t, "the warning", func() bool { return strings.Contains(lost.warning("public"), name) })
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			if err := lost.Await(ctx); err == nil || !strings.Contains(err.Error(), "no entry point") {
				t.Error(err)
			}
		})
	}
}
