package swarm

import (
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"starling/identity"
	"starling/swarm/internal/wire"
)

func TestManyKeysAtOneAddressHaveOneShareAndAreShedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		honest := &neighbour{since: time.Now().Add(-time.Hour), origin: originOf("honest", netip.MustParseAddr("203.0.113.1"), false)}
		inbound := []*neighbour{honest}
		for i := range 20 {
			from := netip.MustParseAddr(fmt.Sprintf("2001:db8:0:%x::1", i))
			inbound = append(inbound, &neighbour{since: time.Now(), origin: originOf(peer.ID(fmt.Sprint(i)), from, false)})
		}
		b, wins := newBudget(true, 0), map[bool]int{}
		for step := range 1200 {
			time.Sleep(50 * time.Millisecond)
			for i, n := range inbound {
				if b.admitAnnounced(n.origin, wire.Announcement{Size: 1, Tag: fmt.Sprint(step, i)}) == admitted {
					wins[n == honest]++
				}
			}
		}
		if wins[true] < wins[false]*2/3 {
			t.Errorf("one honest neighbour won %d, and 20 keys %d", wins[true], wins[false])
		}
		if worth := inboundWorth(inbound); worth(honest) <= worth(inbound[1]) {
			t.Error("the honest neighbour would be shed first")
		}
	})
}

func TestOneOriginCannotUseUpUploads(t *testing.T) {
	for limit, u := range map[int]*uploads{seedUploadRate: newUploads(true, 0), 200_000: newUploads(false, 200_000)} {
		synctest.Test(t, func(t *testing.T) {
			const size, seconds = 10_000, 60
			sent, start := 0, time.Now()
			for time.Since(start) < seconds*time.Second {
				if u.grant(t.Context(), "greedy", size) {
					sent += size
				}
				time.Sleep(time.Millisecond)
			}
			if share := float64(sent) / seconds / float64(limit); share < 0.5 || share > 0.55 || !u.grant(t.Context(), "modest", MaxBlockSize) {
				t.Errorf("one origin got %.2f of %d bytes a second, or the other nothing", share, limit)
			}
		})
	}
}

func TestOneMachineCannotBeAllThatANodeChoosesOrRemembers(t *testing.T) {
	for addr, want := range map[string]int{"/ip4/11.0.0.1/tcp/1": chosenPerSite, "/ip4/192.168.0.1/tcp/1": degree} {
		ns, chosen := newNeighbours(), 0
		for range degree {
			if n, _ := ns.add(identity.Generate().ID(), "", siteOf(ma.StringCast(addr))); ns.choose(n) {
				chosen++
			}
		}
		if chosen != want {
			t.Errorf("chose %d at %s, want %d", chosen, addr, want)
		}
	}

	book, addrs := newAddressBook(), []ma.Multiaddr{ma.StringCast(loopback)}
	book.note(peer.AddrInfo{ID: "dialled", Addrs: addrs}, true)
	for i := range 2 * rememberedPeers {
		book.note(peer.AddrInfo{ID: peer.ID(fmt.Sprint(i)), Addrs: addrs}, false)
	}
	if !book.peers.Contains("dialled") {
		t.Error("callers displaced a peer that the node had dialled")
	}
}

func TestWastefulNeighboursCatchUpOnlyWithWhatIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, useful, got := newBudget(false, 0), &neighbour{origin: "useful"}, map[bool]int{}
		b.setAppetite(10)
		askers := []*neighbour{{origin: "a"}, {origin: "b"}, {origin: "c"}, useful}
		for range 600 {
			time.Sleep(100 * time.Millisecond)
			for _, n := range askers {
				for b.admitListed(n, wire.Announcement{Size: 1, Tag: fmt.Sprint(got)}) == admitted {
					n.noteBlock(n == useful)
					got[n == useful]++
				}
			}
		}
		if half := 60 * 10 * margin / 2; got[true] < half || got[false] < half {
			t.Errorf("the useful neighbour supplied %d and the rest %d, want %d each", got[true], got[false], half)
		}
	})
}

func TestOneNeighbourCannotUseUpCatchingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(false, 0)
		take := func(origin string, size int) (n int) {
			for b.admitListed(&neighbour{origin: origin}, wire.Announcement{Size: size, Tag: fmt.Sprint(origin, n)}) == admitted {
				n++
			}
			return n
		}
		if large, small := take("greedy", MaxBlockSize), take("honest", 1); large != 8 || small != wire.MaxBatch/2 {
			t.Errorf("admitted %d large blocks, and then %d small ones", large, small)
		}
	})
}
