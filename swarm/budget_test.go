package swarm

import (
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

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

func TestOneNeighbourCannotUseUpCatchingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(false, 0)
		take := func(origin string, size int) (n int) {
			for b.admitListed(origin, wire.Announcement{Size: size, Tag: fmt.Sprint(origin, n)}) == admitted {
				n++
			}
			return n
		}
		if large, small := take("greedy", MaxBlockSize), take("honest", 1); large != 8 || small != wire.MaxBatch/2 {
			t.Errorf("admitted %d large blocks, and then %d small ones", large, small)
		}
	})
}
