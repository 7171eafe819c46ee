//go:build network && linux

package netns

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/libp2p/go-libp2p"
	kad "github.com/libp2p/go-libp2p-kad-dht"
	"github.com/libp2p/go-libp2p/core/crypto"

	"starling/identity"
)

// These tests have no seed. The only relay is a stranger in the IPFS DHT.

func TestTwoMembersBehindNATMeetInPublic(t *testing.T) {
	t.Parallel()
	for _, autoNAT := range []string{"enabled", "disabled"} {
		t.Run("AutoNAT "+autoNAT, func(t *testing.T) {
			t.Parallel()
			internet := newInternet(t)
			flags := []string{"--swarm", "birds", "--public", "--bootstrap", internet.attach().kuboRelay(autoNAT)}
			a := internet.attachRouter(keepPorts).attach().node(flags...)
			b := internet.attachRouter(keepPorts).attach().node(flags...)
			awaitFlow(t, patience, "through a hole", a, b)
		})
	}
}

func TestAFailedHolePunchIsNamed(t *testing.T) {
	t.Parallel()
	internet := newInternet(t)
	flags := []string{"--swarm", "birds", "--public", "--bootstrap", internet.attach().kuboRelay("enabled")}
	a := internet.attachRouter(randomPorts).attach().node(flags...)
	b := internet.attachRouter(randomPorts).attach().node(flags...)
	within(t, patience, "both say why they are alone", func() bool { return a.warns("only through a relay") && b.warns("only through a relay") })

	internet.attach().seed(flags...)
	awaitFlow(t, patience, "once the advice is taken", a, b)
}

func TestAutoNATv2AloneGivesTheReachability(t *testing.T) {
	t.Parallel()
	internet := newInternet(t)
	flags := []string{"--swarm", "birds", "--public"}
	for range 6 { // a node believes an outside address once four peers have seen it
		m := internet.attach()
		m.start("", "env", roleVariable+"=autonat-v2", os.Args[0], m.ip)
		within(t, patience, "the server starts", func() bool { return strings.Contains(m.sh("ss -Hlnt"), ":4001") })
		flags = append(flags, "--bootstrap", fmt.Sprintf("/ip4/%s/tcp/4001/p2p/%s", m.ip, keyOf(m.ip).ID()))
	}
	// Members would tell each other by v1, so these two are in different swarms.
	open := internet.attach().node(flags...)
	hidden := internet.attachRouter(keepPorts).attach().node(append(flags, "--swarm", "another")...)
	within(t, patience, "each knows whether it can be reached", func() bool {
		return open.status().Reachability == "public" && hidden.status().Reachability == "private"
	})
}

// kuboRelay is kubo, as a relay, with this AutoNAT.ServiceMode.
func (m *machine) kuboRelay(autoNAT string) string {
	return m.kubo("Internal.Libp2pForceReachability public", "AutoNAT.ServiceMode "+autoNAT)
}

func keyOf(name string) *identity.Key { return identity.FromSeed(sha256.Sum256([]byte(name))) }

// serveAutoNATv2 is a server of the IPFS DHT without AutoNAT v1, as Kubo cannot yet be made to be.
func serveAutoNATv2(args []string) error {
	key, _ := crypto.UnmarshalEd25519PrivateKey(keyOf(args[0]).PrivateKey())
	h, err := libp2p.New(libp2p.Identity(key), libp2p.ListenAddrStrings("/ip4/"+args[0]+"/tcp/4001"), libp2p.EnableAutoNATv2())
	if err != nil {
		return err
	}
	if _, err := kad.New(h, kad.Mode(kad.ModeServer), kad.DisableAutoRefresh()); err != nil {
		return err
	}
	select {}
}
