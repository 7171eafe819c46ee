//go:build network && linux

package netns

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	mainline "github.com/anacrolix/dht/v2"
	"github.com/anacrolix/dht/v2/krpc"
	store "github.com/anacrolix/dht/v2/peer-store"
	"github.com/libp2p/go-libp2p"
	kad "github.com/libp2p/go-libp2p-kad-dht"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"starling/identity"
	"starling/swarm"
	"starling/swarm/internal/wire"
)

// eachNetwork runs a test with one real program as the whole of a public network, and none for the other.
// With it comes an entry point of the same kind at which nothing answers.
func eachNetwork(t *testing.T, test func(t *testing.T, internet *segment, entry, dead string)) {
	t.Parallel()
	t.Run("Kubo", func(t *testing.T) {
		t.Parallel()
		internet := newInternet(t)
		test(t, internet, internet.attach().kubo(), fmt.Sprintf("/ip4/%s/tcp/4001/p2p/%s", internet.attach().ip, identity.Generate().ID()))
	})
	t.Run("libtorrent", func(t *testing.T) {
		t.Parallel()
		internet := newInternet(t)
		test(t, internet, internet.attach().libtorrent(), internet.attach().ip+":6881")
	})
}

func TestPublicFindsASwarmByItsName(t *testing.T) {
	eachNetwork(t, func(t *testing.T, internet *segment, entry, dead string) {
		hidden := internet.attachRouter(keepPorts).attach().node("--swarm", "birds", "--public", "--bootstrap", entry)
		within(t, patience, "the node says why it is alone", func() bool { return hidden.warns("no reachable member") })
		first := internet.attach().node("--swarm", "birds", "--public", "--bootstrap", entry)
		other := internet.attach().seed("--swarm", "another", "--public", "--bootstrap", entry)
		awaitFlow(t, patience, "between nodes that knew only the name", hidden, first)
		if other.status().Peers != 0 {
			t.Errorf("another swarm: %+v", other.status())
		}

		// Now the only member that it remembers is gone too, and the next is at another address.
		time.Sleep(12 * time.Second) // for peers.json
		hidden.kill()
		first.kill()
		second := internet.attach().node("--swarm", "birds", "--public", "--bootstrap", entry)
		hidden = hidden.nodeAt(hidden.home, "--swarm", "birds", "--public", "--bootstrap", dead)
		awaitFlow(t, patience, "after a restart with a dead entry point", hidden, second)
	})
}

func TestListedSwarmIsFoundAndShown(t *testing.T) {
	eachNetwork(t, func(t *testing.T, internet *segment, entry, _ string) {
		seed := internet.attach().seed("--swarm", "birds", "--public", "--list", "--about", "Sums", "--bootstrap", entry)
		internet.attachRouter(keepPorts).attach().node(seed.join(), "--swarm", "birds")
		visitor := internet.attachRouter(keepPorts).attach()
		within(t, patience, "it is listed", func() bool {
			return strings.Contains(visitor.sh("%q swarm list --public --bootstrap %s", starling, entry), "Sums")
		})
		start, shown := time.Now(), visitor.sh("%q swarm show --public --swarm birds --bootstrap %s", starling, entry)
		if t.Logf("in %v:\n%s", time.Since(start).Round(time.Second), shown); !regexp.MustCompile(`(?s)Sums.*about 2,.*starter \(`).MatchString(shown) {
			t.Error("want its purpose, both members and the model")
		}
	})
}

func TestPublicWithNoEntryPoint(t *testing.T) {
	t.Parallel()
	internet := newInternet(t)
	dead := internet.attach().ip
	alone := internet.attach().node("--public", "--bootstrap", dead+":6881",
		"--bootstrap", fmt.Sprintf("/ip4/%s/tcp/4001/p2p/%s", dead, identity.Generate().ID()))
	within(t, patience, "the node says why it is alone", func() bool { return alone.warns("IPFS DHT") && alone.warns("BitTorrent DHT") })
	round := alone.status().Round
	within(t, patience, "it trains all the same", func() bool { return alone.status().Round > round })
}

func TestDeadEntriesDoNotHideASeed(t *testing.T) {
	eachNetwork(t, func(t *testing.T, internet *segment, entry, _ string) {
		graveyard := internet.attach()
		graveyard.sh("%s=dead-entries %q %q", roleVariable, os.Args[0], entry)
		graveyard.drop("") // so that each dial takes its whole time-out
		internet.attach().seed("--swarm", "birds", "--public", "--bootstrap", entry)
		newcomer := internet.attachRouter(keepPorts).attach()
		newcomer.count("ip daddr " + graveyard.ip)
		awaitPeers(t, 1, newcomer.seed("--swarm", "birds", "--public", "--bootstrap", entry))
		if newcomer.counted() == 0 {
			t.Error("no dead entry was dialled, so there were none")
		}
	})
}

func TestPublicClientsDialNoPrivateAddress(t *testing.T) {
	t.Parallel()
	internet := newInternet(t)
	careless, control := internet.attach(), internet.attach()
	careless.start("", "env", roleVariable+"=careless-dhts", os.Args[0], careless.ip, control.ip)
	for _, entry := range []string{careless.ip + ":6881", fmt.Sprintf("/ip4/%s/tcp/4001/p2p/%s", careless.ip, carelessKey.ID())} {
		m := internet.attach()
		m.count("ip daddr 10.0.0.0/8")
		control.count("ip daddr " + m.ip)
		m.seed("--swarm", "birds", "--public", "--bootstrap", entry)
		within(t, patience, "the public entry among them is dialled", func() bool { return control.counted() > 0 })
		if time.Sleep(5 * time.Second); m.counted() > 0 {
			t.Errorf("through %s, %d packets went to private addresses", entry, m.counted())
		}
	}
}

// With roleVariable set, the test binary plays one of these parts in a namespace.
const roleVariable = "STARLING_TEST_ROLE"

var roles = map[string]func(args []string) error{
	"dead-entries": leaveDeadEntries, "careless-dhts": serveCarelessDHTs, "autonat-v2": serveAutoNATv2,
}

// leaveDeadEntries has a hundred seeds enter themselves, and go.
func leaveDeadEntries(args []string) error {
	for batch := range 20 {
		var seeds []*swarm.Swarm
		for i := range 5 {
			seed, err := swarm.Join(swarm.Config{
				Name: "birds", Seed: true, Public: true, Bootstrap: args,
				Listen: []string{fmt.Sprint("/ip4/0.0.0.0/tcp/", 5000+5*batch+i)},
			})
			if err != nil {
				return err
			}
			seeds = append(seeds, seed)
		}
		time.Sleep(3 * time.Second)
		for _, seed := range seeds {
			_ = seed.Close()
		}
	}
	return nil
}

var carelessKey = keyOf("careless")

// serveCarelessDHTs stands in for both networks, and gives out private addresses beside one public one.
func serveCarelessDHTs(args []string) error {
	key, _ := crypto.UnmarshalEd25519PrivateKey(carelessKey.PrivateKey())
	h, err := libp2p.New(libp2p.Identity(key), libp2p.ListenAddrStrings("/ip4/"+args[0]+"/tcp/4001"))
	if err != nil {
		return err
	}
	ipfs, err := kad.New(h, kad.Mode(kad.ModeServer), kad.DisableAutoRefresh())
	if err != nil {
		return err
	}
	socket, err := net.ListenPacket("udp4", args[0]+":6881")
	if err != nil {
		return err
	}
	var entries fixedEntries
	rendezvous := wire.Announce(nil, []byte("starling rendezvous "+swarm.ID("birds", nil))).Digest
	for _, ip := range []string{"10.9.9.1", "10.9.9.2", args[1]} {
		info := peer.AddrInfo{ID: identity.Generate().ID().Peer(), Addrs: []ma.Multiaddr{ma.StringCast("/ip4/" + ip + "/tcp/7413")}}
		if err := ipfs.ProviderStore().AddProvider(context.Background(), rendezvous.CID().Hash(), info); err != nil {
			return err
		}
		_, _ = ipfs.RoutingTable().TryAddPeer(info.ID, true, false) // so that it is given as a peer to ask, too
		entries = append(entries, krpc.NodeAddr{IP: net.ParseIP(ip).To4(), Port: 7413})
	}
	if _, err := mainline.NewServer(&mainline.ServerConfig{Conn: socket, NoSecurity: true, PeerStore: entries}); err != nil {
		return err
	}
	select {}
}

type fixedEntries []krpc.NodeAddr

func (fixedEntries) AddPeer(store.InfoHash, krpc.NodeAddr)     {}
func (e fixedEntries) GetPeers(store.InfoHash) []krpc.NodeAddr { return e }

// libtorrent starts a BitTorrent DHT node that knows no other, and returns its address.
func (m *machine) libtorrent() string {
	python := cmp.Or(os.Getenv("PYTHON"), "python3")
	if exec.Command(python, "-c", "import libtorrent").Run() != nil {
		m.t.Skip("needs libtorrent: pip install it, and name that Python in PYTHON")
	}
	// By default libtorrent would ignore 11.0.0.0/8, and a machine that enters many nodes as fast as here.
	m.start("", python, "-c", fmt.Sprintf(`import libtorrent, signal
session = libtorrent.session({"listen_interfaces": "%s:6881", "dht_bootstrap_nodes": "", "dht_block_ratelimit": 1000,
    "dht_upload_rate_limit": 1000000, "dht_ignore_dark_internet": False,
    "enable_lsd": False, "enable_upnp": False, "enable_natpmp": False})
signal.pause()`, m.ip))
	within(m.t, patience, "libtorrent starts", func() bool { return strings.Contains(m.sh("ss -Hlnu"), ":6881") })
	return m.ip + ":6881"
}

// kubo starts a DHT server that knows no other, and returns its address. Each setting is a name and a value.
func (m *machine) kubo(settings ...string) string {
	ipfs, err := exec.LookPath(cmp.Or(os.Getenv("KUBO"), "ipfs"))
	if err != nil {
		m.t.Skip("needs Kubo: put ipfs on the PATH, or name it in KUBO")
	}
	repository := m.t.TempDir()
	listen := fmt.Sprintf("/ip4/%s/tcp/4001", m.ip)
	m.sh(`export IPFS_PATH=%q IPFS_TELEMETRY=off; ipfs=%q
"$ipfs" init --profile=test --empty-repo
"$ipfs" config --json Addresses.Swarm '[%q]'
"$ipfs" config --json Routing '{"Type": "dhtserver"}'`, repository, ipfs, listen)
	for _, setting := range settings {
		m.sh("IPFS_PATH=%q %q config %s", repository, ipfs, setting)
	}
	m.start(repository, "env", "IPFS_PATH="+repository, "IPFS_TELEMETRY=off", ipfs, "daemon")

	within(m.t, patience, "Kubo starts", func() bool { return strings.Contains(m.sh("ss -Hlnt"), ":4001") })

	var config struct{ Identity struct{ PeerID string } }
	text, _ := os.ReadFile(filepath.Join(repository, "config"))
	if err := json.Unmarshal(text, &config); err != nil {
		m.t.Fatal(err)
	}
	return listen + "/p2p/" + config.Identity.PeerID
}
