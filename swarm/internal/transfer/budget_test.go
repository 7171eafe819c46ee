package transfer

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	ma "github.com/multiformats/go-multiaddr"

	"starling/identity"
	"starling/swarm/internal/peers"
	"starling/swarm/internal/wire"
)

func TestManyKeysAtOneAddressHaveOneShareAndAreShedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		caller := func(addr string) *peers.Neighbour {
			return peers.NewNeighbour(identity.Generate().ID(), ma.StringCast(addr), false)
		}
		honest := caller("/ip4/203.0.113.1")
		inbound := []*peers.Neighbour{honest}
		time.Sleep(time.Hour)
		for i := range 20 {
			inbound = append(inbound, caller(fmt.Sprintf("/ip6/2001:db8:0:%x::1", i)))
		}
		b, wins := newBudget(true, 0), map[bool]int{}
		for step := range 1200 {
			time.Sleep(50 * time.Millisecond)
			for i, n := range inbound {
				if b.admitAnnounced(n.Origin, wire.Announcement{Size: 1, Tag: fmt.Sprint(step, i)}) == admitted {
					wins[n == honest]++
				}
			}
		}
		if wins[true] < wins[false]*2/3 {
			t.Errorf("one honest neighbour won %d, and 20 keys %d", wins[true], wins[false])
		}
		if worth := peers.InboundWorth(inbound); worth(honest) <= worth(inbound[1]) {
			t.Error("the honest neighbour would be shed first")
		}
	})
}

func TestOneOriginCannotUseUpUploads(t *testing.T) {
	for limit, u := range map[int]uploads{seedUploadRate: newUploads(true, 0), 200_000: newUploads(false, 200_000)} {
		synctest.Test(t, func(t *testing.T) {
			const size, seconds = 10_000, 60
			sent, start := 0, time.Now()
			for time.Since(start) < seconds*time.Second {
				if u.grant(t.Context(), "greedy", size) {
					sent += size
				}
				time.Sleep(time.Millisecond)
			}
			if share := float64(sent) / seconds / float64(limit); share < 0.5 || share > 0.55 || !u.grant(t.Context(), "modest", wire.MaxBlockSize) {
				t.Errorf("one origin got %.2f of %d bytes a second, or the other nothing", share, limit)
			}
		})
	}
}

func TestWastefulNeighboursCatchUpOnlyWithWhatIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, useful, got := newBudget(false, 0), &peers.Neighbour{Origin: "useful"}, map[bool]int{}
		b.SetIntake(10)
		askers := []*peers.Neighbour{{Origin: "a"}, {Origin: "b"}, {Origin: "c"}, useful}
		for range 600 {
			time.Sleep(100 * time.Millisecond)
			for _, n := range askers {
				for b.admitListed(n, wire.Announcement{Size: 1, Tag: fmt.Sprint(got)}) == admitted {
					n.NoteBlock(n == useful)
					got[n == useful]++
				}
			}
		}
		if half := 60 * 10 * Margin / 2; got[true] < half || got[false] < half {
			t.Errorf("the useful neighbour supplied %d and the rest %d, want %d each", got[true], got[false], half)
		}
	})
}

func TestOneNeighbourCannotUseUpCatchingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(false, 0)
		take := func(origin string, size int) (n int) {
			for b.admitListed(&peers.Neighbour{Origin: origin}, wire.Announcement{Size: size, Tag: fmt.Sprint(origin, n)}) == admitted {
				n++
			}
			return n
		}
		if large, small := take("greedy", wire.MaxBlockSize), take("honest", 1); large != 8 || small != wire.MaxBatch/2 {
			t.Errorf("admitted %d large blocks, and then %d small ones", large, small)
		}
	})
}
