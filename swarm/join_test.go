package swarm

import (
	"bytes"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/protocol"
	p2ptls "github.com/libp2p/go-libp2p/p2p/security/tls"
	ma "github.com/multiformats/go-multiaddr"
	madns "github.com/multiformats/go-multiaddr-dns"
	"github.com/multiformats/go-multihash"
	"github.com/quic-go/quic-go"

	"starling/identity"
)

func TestBlocksCrossEachTransport(t *testing.T) {
	for name, config := range map[string]Config{
		"tcp":     {},
		"quic":    {Listen: []string{"/ip4/127.0.0.1/udp/0/quic-v1"}},
		"private": {Listen: []string{"127.0.0.1:0"}, SwarmKey: identity.GenerateSwarmKey()},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := start(t, config)
			config.Join = a.address()
			b := start(t, config)
			awaitGossip(t, a, b)

			// Gossipsub would lose a message of this size without an error.
			data := bytes.Repeat([]byte("L"), MaxBlockSize)
			tag := bytes.Repeat([]byte("t"), MaxTagSize)
			if err := a.Publish(tag, data); err != nil {
				t.Fatal(err)
			}
			eventually(t, "the largest block arrives", func() bool { return b.has("LLL") })
			got := b.checked("LLL")[0]
			want := must(cid.V1Builder{Codec: cid.DagCBOR, MhType: multihash.SHA2_256}.Sum(data))
			if got.CID != want || got.From != a.config.Key.ID() || !bytes.Equal(got.Tag, tag) || !bytes.Equal(got.Data, data) {
				t.Errorf("got %s from %s with tag %q", got.CID, got.From, got.Tag)
			}
			if a.has("") {
				t.Error("Check ran on the node's own block")
			}
			if a.Publish(tag, append(data, 0)) == nil || a.Publish(append(tag, 0), data) == nil || a.Publish(tag, nil) == nil {
				t.Error("Publish took what it cannot deliver")
			}
		})
	}
}

func TestOneAddressLeadsToEveryMember(t *testing.T) {
	t.Parallel()
	members := []*member{start(t, Config{})}
	for range 4 {
		members = append(members, start(t, Config{Join: members[len(members)-1].address()}))
	}
	for _, m := range members {
		eventually(t, "all meet", func() bool { return m.count() == len(members)-1 })
		// On loopback the DHT's automatic mode would serve nobody.
		eventually(t, "the DHT finds members", func() bool { return len(m.finder.Search.LookUp(t.Context())) == len(members)-1 })
		if warnings := m.Status().Warnings; len(warnings) > 0 {
			t.Errorf("warnings: %v", warnings)
		}
	}
}

func TestLoopbackNodeStaysOffOtherNetworks(t *testing.T) {
	t.Parallel()
	m := start(t, Config{Listen: []string{"127.0.0.1:0"}})
	for _, addr := range m.host.Network().ListenAddresses() {
		if !strings.HasPrefix(addr.String(), "/ip4/127.0.0.1/") {
			t.Errorf("listens on %s", addr)
		}
	}
	if addrs := m.Status().Addresses; len(addrs) != 2 || !strings.Contains(addrs[0], "/tcp/") || !strings.Contains(addrs[1], "/quic-v1") {
		t.Errorf("addresses: %v", addrs)
	}
	protocols := m.host.Mux().Protocols()
	if !slices.Contains(protocols, m.host.Protocol("kad")) || slices.ContainsFunc(protocols, func(id protocol.ID) bool {
		return strings.Contains(string(id), "/ipfs/kad") || strings.Contains(string(id), "autonat")
	}) {
		t.Errorf("protocols: %v", protocols)
	}
}

func TestFailedJoinIsDiagnosedInWords(t *testing.T) {
	t.Parallel()
	key, otherKey := identity.GenerateSwarmKey(), identity.GenerateSwarmKey()
	open, private := start(t, Config{Name: "birds"}), start(t, Config{SwarmKey: key})
	newer := start(t, Config{}, func(e *environment) { e.version++ })
	gone := start(t, Config{})
	goneAddress := gone.address()
	_ = gone.Close()
	stranger := must(libp2p.New(libp2p.ListenAddrStrings(loopback)))
	t.Cleanup(func() { _ = stranger.Close() })
	someID := identity.Generate().ID().String()
	moved := strings.Replace(open.address()[0], open.config.Key.ID().String(), someID, 1)

	for _, c := range []struct {
		config     Config
		code, says string
	}{
		{Config{Join: private.address(), SwarmKey: otherKey}, "wrong-key", "different swarm key from this node's (fingerprint " + otherKey.Fingerprint()},
		{Config{Join: private.address()}, "wrong-key", "pass it with --swarm-key"},
		{Config{Join: open.address(), SwarmKey: key}, "wrong-key", "leave out --swarm-key"},
		{Config{Join: open.address()}, "wrong-swarm", `in the swarm "birds" and this node in "commons"`},
		{Config{Join: newer.address()}, "wrong-version", "upgrade starling here"},
		{Config{Join: goneAddress}, "join-failed", "nothing is listening"},
		{Config{Join: []string{moved}}, "join-failed", "another node, " + open.config.Key.ID().String()},
		{Config{Join: []string{stranger.Addrs()[0].String() + "/p2p/" + stranger.ID().String()}}, "join-failed", "does not answer as a starling node"},
		{Config{Join: []string{greeter(t, "SSH-2.0-a server of some other kind, with a long banner\r\n") + "/p2p/" + someID}}, "join-failed", "not a starling node"},
	} {
		t.Run(c.says, func(t *testing.T) {
			t.Parallel()
			m := start(t, c.config)
			defer func() { t.Log(m.Status().Warnings) }()
			eventually(t, "the warning", func() bool { return strings.Contains(m.warning(c.code), c.says) })
			if m.count() != 0 || m.warning("no-peers") == "" {
				t.Errorf("status: %+v", m.Status())
			}
		})
	}
}

// greeter returns the address of a TCP server that says text and hangs up.
func greeter(t *testing.T, text string) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = conn.Write([]byte(text))
			_ = conn.Close()
		}
	}()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return "/ip4/127.0.0.1/tcp/" + port
}

// listenPart returns an address without its node ID.
func listenPart(addrs []string) []string {
	transport, _, _ := strings.Cut(addrs[0], "/p2p/")
	return []string{transport}
}

func TestNodeKeepsTryingUntilAMemberAnswers(t *testing.T) {
	t.Parallel()
	first := start(t, Config{})
	address := first.address()
	_ = first.Close()
	m := start(t, Config{Join: address})
	eventually(t, "the warning", func() bool { return m.warning("join-failed") != "" })
	start(t, Config{Key: first.config.Key, Listen: listenPart(address)})
	eventually(t, "joined, without warnings", func() bool { return m.count() == 1 && len(m.Status().Warnings) == 0 })
}

func TestJoinThroughDNSAddr(t *testing.T) {
	t.Parallel()
	seed := start(t, Config{Seed: true})
	dns := func(e *environment) {
		e.resolver = must(madns.NewResolver(madns.WithDefaultResolver(&madns.MockResolver{TXT: map[string][]string{
			"_dnsaddr.swarm.test":    {"dnsaddr=/dnsaddr/eu.swarm.test", "dnsaddr=/dnsaddr/swarm.test"},
			"_dnsaddr.eu.swarm.test": {"dnsaddr=" + seed.address()[0]},
		}})))
	}
	m := start(t, Config{Join: []string{"/dnsaddr/swarm.test", "/dnsaddr/empty.test"}}, dns)
	eventually(t, "joined the seed", func() bool { return m.count() == 1 && m.Status().Peers[0].Seed })
	eventually(t, "the empty name is reported", func() bool { return strings.Contains(m.warning("join-failed"), "TXT record") })
}

func TestPeersAreRememberedForTheirOwnSwarm(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "peers.json")
	if err := os.WriteFile(file, []byte(`{"version":1,"peers":[{"ID`), 0o600); err != nil {
		t.Fatal(err)
	}
	other := start(t, Config{})
	m := start(t, Config{Join: other.address(), Folder: must(os.OpenRoot(filepath.Dir(file)))})
	eventually(t, "joined despite a torn file", func() bool { return len(m.peers.Book.Remembered(1)) == 1 })
	before := listenPart(m.address())[0]
	_ = m.Close()

	m = start(t, Config{Folder: must(os.OpenRoot(filepath.Dir(file)))})
	eventually(t, "rejoined with no address, on its old port", func() bool { return m.count() == 1 && listenPart(m.address())[0] == before })
	_ = m.Close()

	if m = start(t, Config{Name: "another", Folder: must(os.OpenRoot(filepath.Dir(file)))}); len(m.peers.Book.Remembered(1)) > 0 {
		t.Error("remembers the peers of another swarm")
	}
	_ = m.Close()
	if m = start(t, Config{Folder: must(os.OpenRoot(filepath.Dir(file)))}); len(m.peers.Book.Remembered(1)) == 0 {
		t.Error("a start under the wrong name erased the peers")
	}
}

func TestWrongClockIsReportedAndNotPunished(t *testing.T) {
	t.Parallel()
	a := start(t, Config{})
	b := start(t, Config{Join: a.address()})
	late := start(t, Config{Join: a.address()}, func(e *environment) {
		e.now = func() time.Time { return time.Now().Add(-5 * time.Hour) }
	})
	eventually(t, "the warning", func() bool { return strings.Contains(late.warning("clock"), "5h0m0s behind") })
	awaitGossip(t, late, b)
	late.publish("from the past")
	eventually(t, "its block arrives", func() bool { return b.has("from the past") })
	eventually(t, "the others are not accused", func() bool { return b.count() == 2 && b.warning("clock") == "" })
}

// A test cannot give one node another clock for TLS, so this reads what a peer's would judge.
func TestNoHandshakeDependsOnTheClock(t *testing.T) {
	t.Parallel()
	a := start(t, Config{Listen: []string{loopback, "/ip4/127.0.0.1/udp/0/quic-v1"}})
	b := start(t, Config{Join: a.address()})
	eventually(t, "joined", func() bool { return b.count() == 1 })
	if state := b.host.Network().ConnsToPeer(a.host.ID())[0].ConnState(); state.Transport != "tcp" || state.Security != "/noise" {
		t.Errorf("connected by %+v", state)
	}

	key := must(crypto.UnmarshalEd25519PrivateKey(identity.Generate().PrivateKey()))
	config, _ := must(p2ptls.NewIdentity(key)).ConfigForPeer(a.host.ID())
	port := must(ma.StringCast(a.Status().Addresses[1]).ValueForProtocol(ma.P_UDP))
	conn := must(quic.DialAddr(t.Context(), "127.0.0.1:"+port, config, nil))
	defer func() { _ = conn.CloseWithError(0, "") }()
	if c := conn.ConnectionState().TLS.PeerCertificates[0]; c.NotBefore.Year() > 1970 || c.NotAfter.Year() < 3000 {
		t.Errorf("the certificate is valid from %v to %v", c.NotBefore, c.NotAfter)
	}
}

func TestLogSaysOnceWhyANodeIsAloneAndAClockPutRightIsNoticed(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		var log bytes.Buffer
		a := sim.start(Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, false)
		time.Sleep(time.Minute)

		var wrongBy atomic.Int64
		wrongBy.Store(int64(3 * time.Hour))
		sim.start(Config{Join: a.address()}, false, func(e *environment) {
			e.now = func() time.Time { return time.Now().Add(time.Duration(wrongBy.Load())) }
		})
		time.Sleep(time.Minute)
		wrongBy.Store(0)
		within(t, 2*warnInterval, "the warning ends", func() bool { return a.warning("clock") == "" })
		_ = a.Close()
		if text := log.String(); strings.Count(text, "no peer is connected") != 1 || strings.Count(text, "3h0m0s behind") != 1 {
			t.Error(text)
		}
	})
}

func TestJoiningANodeWithTheSameKeyIsExplained(t *testing.T) {
	t.Parallel()
	a := start(t, Config{})
	if text := start(t, Config{Key: a.config.Key, Join: a.address()}).warning("no-peers"); !strings.Contains(text, "share a key") {
		t.Error(text)
	}
}

func TestCopyOfAHomeIsWarnedOfThroughAThirdNode(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		hub := sim.start(Config{}, false)
		original := sim.start(Config{Join: hub.address()}, true)
		time.Sleep(time.Second)
		twin := sim.start(original.config, true)
		for range 3 {
			within(t, 30*time.Second, "both are warned", func() bool { return original.warning("shared-key") != "" && twin.warning("shared-key") != "" })
			time.Sleep(time.Minute)
		}
		_ = twin.Close()
		within(t, 2*time.Minute, "the warning ends", func() bool { return len(original.Status().Warnings) == 0 })
	})
}

func TestPortInUseIsAnError(t *testing.T) {
	t.Parallel()
	// libp2p alone would share the port, or make do with the other address.
	taken := listenPart(start(t, Config{}).address())
	if s, err := Join(Config{Listen: append(taken, loopback)}); err == nil {
		_ = s.Close()
		t.Error("two nodes listen on one port")
	} else if !strings.Contains(err.Error(), "in use") {
		t.Error(err)
	}
}

func TestValidateNamesTheMistake(t *testing.T) {
	key, id := identity.GenerateSwarmKey(), identity.Generate().ID().String()
	for says, config := range map[string]Config{
		"printable":             {Name: "a\x1b[2J"},
		"--public cannot":       {Public: true, SwarmKey: key},
		"add --public":          {Bootstrap: []string{"/dnsaddr/swarm.test"}},
		"--list enters":         {List: true},
		"--about must":          {About: "two\nlines"},
		"DHT, give HOST:PORT":   {Public: true, Bootstrap: []string{"swarm.test"}},
		"and its port":          {Public: true, Bootstrap: []string{"swarm.test:0"}},
		"--max-bandwidth":       {MaxBandwidth: -1},
		"give HOST:PORT":        {Listen: []string{"/ip4/127.0.0.1/udp/1"}},
		"IP address of this":    {Listen: []string{"swarm.test:1"}},
		"others reach":          {Advertise: []string{"0.0.0.0:1"}},
		"whole address":         {Join: []string{"/ip4/127.0.0.1/tcp/1"}},
		`--join ""`:             {Join: []string{""}},
		`--join "/p2p/`:         {Join: []string{"/p2p/" + id}},
		"quic-v1: a private":    {SwarmKey: key, Listen: []string{"/ip4/127.0.0.1/udp/0/quic-v1"}},
		id + ": a private swar": {SwarmKey: key, Join: []string{"/ip4/127.0.0.1/udp/1/quic-v1/p2p/" + id}},
	} {
		if err := config.Validate(); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func TestIDDependsOnNameAndKey(t *testing.T) {
	ids := []string{ID("", nil), ID("a", nil), ID("a", identity.GenerateSwarmKey()), ID("a", identity.GenerateSwarmKey())}
	slices.Sort(ids)
	if len(slices.Compact(ids)) != 4 || ID("", nil) != ID("commons", nil) {
		t.Errorf("IDs: %v", ids)
	}
}

// A stored key must lead every version to the same swarm.
func TestAStoredKeyKeepsItsSwarm(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lab.config.Key")
	text := "/key/swarm/psk/1.0.0/\n/base16/\n7789f542ff05844ad9cf6d43e5b060b326e479767175ca0637fec1c347c5d570\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if got := ID("lab", must(identity.LoadSwarmKey(path))); got != "18effa87361692fc809c2d013714e8b1" {
		t.Errorf("the swarm's ID is now %s", got)
	}
}
