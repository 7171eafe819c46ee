package peers

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"starling/identity"
	"starling/swarm/internal/work"
)

func TestOneMachineCannotBeAllThatANodeChoosesOrRemembers(t *testing.T) {
	for addr, want := range map[string]int{"/ip4/11.0.0.1/tcp/1": chosenPerSite, "/ip4/192.168.0.1/tcp/1": Degree} {
		set := NewSet(nil, NewPenalties())
		for range Degree {
			n := NewNeighbour(identity.Generate().ID(), ma.StringCast(addr), true)
			set.connected[n.Peer] = n
			set.Choose(n)
		}
		if chosen := Degree - set.Vacancies(); chosen != want {
			t.Errorf("chose %d at %s, want %d", chosen, addr, want)
		}
	}

	book, _ := OpenBook(nil, "", "")
	for i := range 2 * rememberedPeers {
		book.note(peer.AddrInfo{ID: peer.ID(fmt.Sprint(i)), Addrs: []ma.Multiaddr{ma.StringCast("/ip4/127.0.0.1")}}, i == 0)
	}
	if !book.peers.Contains("0") {
		t.Error("callers displaced a peer that the node had dialled")
	}
}

func TestStoredBooksOpenAndAreWrittenBackAlike(t *testing.T) {
	for _, name := range []string{"released.json", "public.json"} {
		stored, _ := os.ReadFile(filepath.Join("testdata", name))
		path := filepath.Join(t.TempDir(), BookFile)
		if err := os.WriteFile(path, stored, 0o600); err != nil {
			t.Fatal(err)
		}
		folder, _ := os.OpenRoot(filepath.Dir(path))
		book, err := OpenBook(folder, "18effa87361692fc809c2d013714e8b1", "")
		if err != nil || len(book.Remembered(9)) != 1 || os.Remove(path) != nil {
			t.Fatalf("%s: %v", name, err)
		}
		closed := work.NewGroup()
		_ = closed.Close(func() error { return nil })
		book.SaveLoop(closed)
		if written, _ := os.ReadFile(path); string(written) != string(stored) {
			t.Errorf("%s became %s", name, written)
		}
	}
}

// Kubo, as a relay, offers several transports that a node lacks, on IPv4 and IPv6.
func TestAPeersFewAddressesIncludeARelayThatCanBeDialled(t *testing.T) {
	var addrs []ma.Multiaddr
	circuit := "/p2p/" + identity.Generate().ID().String() + "/p2p-circuit"
	for _, host := range []string{"/ip4/192.168.1.5", "/ip4/172.17.0.1", "/ip4/10.0.0.5", "/ip6/fd00::5"} {
		addrs = append(addrs, ma.StringCast(host+"/tcp/7413"), ma.StringCast(host+"/udp/7413/quic-v1"))
	}
	for _, host := range []string{"/ip4/203.0.113.7", "/ip6/2001:db8::7"} {
		for _, transport := range []string{"/tcp/1", "/tcp/1/tls/ws", "/udp/1/quic-v1", "/udp/1/quic-v1/webtransport", "/udp/1/webrtc-direct"} {
			addrs = append(addrs, ma.StringCast(host+transport+circuit))
		}
	}
	kept := fewBest(addrs)
	text := fmt.Sprint(kept)
	if len(kept) != addressesPerPeer || strings.Contains(text, "/w") ||
		!strings.Contains(text, "203.0.113.7/tcp/1"+circuit) || !strings.Contains(text, "db8::7/tcp/1"+circuit) {
		t.Errorf("kept %s", text)
	}
}
