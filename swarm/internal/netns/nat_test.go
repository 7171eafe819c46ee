//go:build network && linux

package netns

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"starling/identity"
)

func TestHolePunching(t *testing.T) {
	t.Parallel()
	internet := newInternet(t)
	seed := internet.attach().seed()
	a := internet.attachRouter(keepPorts).attach().node(seed.join())
	b := internet.attachRouter(keepPorts).attach().node(seed.join())
	awaitFlow(t, patience, "at first", a, b)
	awaitPeers(t, 2, a, b)

	seed.kill()
	time.Sleep(5 * time.Second) // for what was on its way
	awaitFlow(t, recovery, "through the hole, with the seed killed", a, b)
}

func TestHolePunchingBlocked(t *testing.T) {
	t.Parallel()
	internet := newInternet(t)
	seed := internet.attach().seed()
	a := internet.attachRouter(randomPorts).attach().node(seed.join())
	b := internet.attachRouter(randomPorts).attach().node(seed.join())
	awaitFlow(t, patience, "at first", a, b)

	// A relayed connection forms meanwhile, and outlives its limit of two minutes.
	time.Sleep(3 * time.Minute)
	awaitFlow(t, recovery, "through the seed", a, b)
	if a.status().Peers != 1 || b.status().Peers != 1 {
		t.Errorf("a hole was punched: %+v", a.status())
	}

	seed.kill()
	within(t, patience, "the node says why it is alone", func() bool { return a.warns("no peer is connected") })
	seed.daemon(seed.home, "seed")
	awaitFlow(t, recovery, "once the seed is back", a, b)
}

func TestTwelveNodesBehindOneRouter(t *testing.T) {
	t.Parallel()
	internet := newInternet(t)
	seed := internet.attach().seed()
	lab := internet.attachRouter(keepPorts)
	var nodes []*process
	for range 12 {
		nodes = append(nodes, lab.attach().node(seed.join()))
	}
	// libp2p's own limit for one address is 8. Look early: a node with enough other peers may leave the seed.
	awaitPeers(t, 12, seed)
	awaitFlow(t, patience, "in the lab", nodes...)
	awaitPeers(t, 8, nodes...)
	t.Logf("the seed's memory peaked at %.0f MB", seed.peakMB())

	for _, p := range append(nodes[6:], seed) {
		p.kill()
	}
	time.Sleep(5 * time.Second) // for what was on its way
	awaitFlow(t, recovery-5*time.Second, "with half of the nodes and the seed killed", nodes[:6]...)
}

func TestLAN(t *testing.T) {
	t.Parallel()
	lan := newSegment(newMachine(t), "192.168.1")
	first := lan.attach()
	other := first.seed("--lan", "--swarm", "another")
	muted := lan.attach().seed("--lan", "--listen", "127.0.0.1:0")
	a, b := first.node("--lan"), lan.attach().node("--lan")
	awaitFlow(t, patience, "on the LAN", a, b)

	if address := b.status().Addresses[0]; !strings.HasPrefix(address, "/ip4/"+b.ip+"/") {
		t.Errorf("others are told to join %s", address)
	}
	if other.status().Peers != 0 || muted.status().Peers != 0 || !muted.warns("only on loopback") {
		t.Errorf("another swarm: %+v; on loopback: %+v", other.status(), muted.status())
	}
	if sockets := muted.sh("ss -Hlntu"); strings.Count(sockets, "127.0.0.1:") != strings.Count(sockets, "\n")+1 {
		t.Errorf("a node on loopback has other sockets:\n%s", sockets)
	}
}

func TestPublicWithKuboAsTheDHT(t *testing.T) {
	t.Parallel()
	internet := newInternet(t)
	entry := "--bootstrap=" + internet.attach().kubo()
	hidden := internet.attachRouter(keepPorts).attach().node("--swarm", "birds", "--public", entry)
	within(t, patience, "the node says why it is alone", func() bool { return hidden.warns("no reachable member") })
	reachable := internet.attach().node("--swarm", "birds", "--public", entry)
	other := internet.attach().seed("--swarm", "another", "--public", entry)
	awaitFlow(t, patience, "between nodes that knew only the name", hidden, reachable)
	if other.status().Peers != 0 {
		t.Errorf("another swarm: %+v", other.status())
	}
}

func TestPublicWithNoEntryPoint(t *testing.T) {
	t.Parallel()
	internet := newInternet(t)
	dead := fmt.Sprintf("/ip4/%s/tcp/4001/p2p/%s", internet.attach().ip, identity.Generate().ID())
	alone := internet.attach().node("--public", "--bootstrap", dead)
	within(t, patience, "the node says why it is alone", func() bool { return alone.warns("no entry point") })
	round := alone.status().Round
	within(t, patience, "it trains all the same", func() bool { return alone.status().Round > round })
}

// kubo starts a DHT server that knows no other, and returns its address.
func (m *machine) kubo() string {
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
	m.start(repository, "env", "IPFS_PATH="+repository, "IPFS_TELEMETRY=off", ipfs, "daemon")

	var config struct{ Identity struct{ PeerID string } }
	text, _ := os.ReadFile(filepath.Join(repository, "config"))
	if err := json.Unmarshal(text, &config); err != nil {
		m.t.Fatal(err)
	}
	return listen + "/p2p/" + config.Identity.PeerID
}
