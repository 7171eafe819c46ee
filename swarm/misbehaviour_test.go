package swarm

import (
	"fmt"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/network"

	"starling/swarm/internal/peers"
	"starling/swarm/internal/transfer"
	"starling/swarm/internal/wire"
)

// A misdeed is something that a rogue does over and over.
type misdeed struct {
	every  time.Duration
	answer func(network.Stream)
	act    func(r *rogue, i int)
	// counted returns the victim's count of it.
	counted func(Drops) uint64
}

func announceAnother(r *rogue, i int) { r.announce("%s %6d", r.ID(), i) }

var misdeeds = map[string]misdeed{
	"junk gossip": {time.Second, stall, func(r *rogue, i int) { r.say(fmt.Append(nil, r.ID()[30:], i)) },
		func(d Drops) uint64 { return d.Malformed }},
	"junk requests": {time.Second, stall, func(r *rogue, _ int) { r.send([]byte{byte(wire.Get), 1, 2, 3}) },
		func(d Drops) uint64 { return d.Malformed }},
	"the wrong block": {time.Second, reply([]byte("other")), announceAnother,
		func(d Drops) uint64 { return d.Malformed }},
	"an oversized block": {time.Second, reply(make([]byte, 2*MaxBlockSize)), announceAnother,
		func(d Drops) uint64 { return d.Malformed }},
	"stalling": {time.Second / 4, stall, announceAnother,
		func(d Drops) uint64 { return d.Unfetched }},
}

func TestMisbehavingPeerIsMutedAndOthersAreHeard(t *testing.T) {
	for name, deed := range misdeeds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulate(t, func(sim *simulation) {
				victim := sim.start(Config{}, false)
				honest := sim.start(Config{Join: victim.address()}, true)
				r := sim.startRogue(victim, deed.answer)
				muted := false
				for i := range int(20 * time.Second / deed.every) {
					deed.act(r, i)
					time.Sleep(deed.every)
					muted = muted || victim.peers.Penalties.Muted(r.ID())
				}
				if drops := victim.Status().Drops; !muted || deed.counted(drops) == 0 || victim.has("") {
					t.Errorf("muted: %v, drops: %+v, checked: %v", muted, drops, victim.checked(""))
				}
				honest.publish("honest")
				within(t, time.Second, "the honest block arrives", func() bool { return victim.has("honest") })
			})
		})
	}
}

func TestPeerThatRefusesIsAskedLessButNotPenalised(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		m := sim.start(Config{}, false)
		r := sim.startRogue(m, reply(nil))
		for i := range 240 {
			announceAnother(r, i)
			time.Sleep(time.Second / 4)
		}
		if asked := m.Status().Drops.Unfetched; asked < 5 || asked > 15 || m.peers.Penalties.Of(r.ID()) > 0 {
			t.Errorf("asked %d times in a minute; penalty %v", asked, m.peers.Penalties.Of(r.ID()))
		}
	})
}

func TestFalseAnnouncementDoesNotSuppressTheTrueOne(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		victim := sim.start(Config{}, false)
		honest := sim.start(Config{Join: victim.address()}, true)
		r := sim.startRogue(victim, stall)
		time.Sleep(3 * time.Second)

		r.say(wire.Announce([]byte("false tag"), []byte("first")).Encode())
		time.Sleep(time.Second)
		honest.publish("first")
		within(t, time.Second, "the block arrives by gossip", func() bool { return victim.has("first") })

		// An exact copy does use up the message's ID, but not the block's chance.
		r.announce("second")
		time.Sleep(time.Second)
		honest.publish("second")
		time.Sleep(peers.RequestTimeout)
		victim.CatchUp(1)
		within(t, time.Second, "the block arrives by catching up", func() bool { return victim.has("second") })
	})
}

func TestFlooderIsBannedForAWhile(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		victim := sim.start(Config{}, false)
		r := sim.startRogue(victim, reply(nil))
		for i := 0; i < 20_000 && r.announce("%d", i); i++ {
			if i%100 == 0 {
				time.Sleep(50 * time.Millisecond)
			}
		}
		if status := victim.Status(); status.Drops.Flooded == 0 || status.Drops.QueueFull > 0 || len(status.Peers) > 0 {
			t.Fatalf("after the flood: %+v", status)
		}
		rejoins := func() bool {
			_ = r.connect()
			time.Sleep(time.Second)
			return victim.count() == 1
		}
		if rejoins() {
			t.Error("reconnecting ended the ban")
		}
		time.Sleep(5 * time.Minute)
		if !rejoins() {
			t.Error("the ban does not end")
		}
	})
}

func TestEachRateIsRefusedJustPastItsBoundAndNotBefore(t *testing.T) {
	t.Parallel()
	announce := func(r *rogue, i int) { r.announce("%d", i) }
	ping := func(r *rogue, _ int) { r.send(wire.Request{Kind: wire.Ping}.Encode()) }
	for _, c := range []struct {
		name      string
		do        func(*rogue, int)
		perSecond int
		seconds   int // enough to use up the burst, at the higher rate
		refused   bool
	}{
		{"announcements", announce, 79, 70, false}, {"announcements", announce, 88, 70, true},
		{"requests", ping, 198, 12, false}, {"requests", ping, 220, 12, true},
	} {
		simulate(t, func(sim *simulation) {
			victim := sim.start(Config{}, false)
			r := sim.startRogue(victim, reply(nil))
			tick := time.NewTicker(time.Second / time.Duration(c.perSecond))
			defer tick.Stop()
			for i := range c.perSecond * c.seconds {
				<-tick.C
				c.do(r, i)
			}
			time.Sleep(time.Second)
			if flooded := victim.Status().Drops.Flooded; flooded > 0 != c.refused {
				t.Errorf("of %d %s a second, %d were refused", c.perSecond, c.name, flooded)
			}
		})
	}
}

// readSlowly asks for far more than a stream's window holds, and reads none of it.
func readSlowly(r *rogue, block []byte) {
	request := wire.Request{Kind: wire.Get, Digests: make([]wire.Digest, 4)}
	for i := range request.Digests {
		request.Digests[i] = wire.Announce(nil, block).Digest
	}
	r.send(request.Encode())
}

func TestSlowReaderHoldsLittleAndNotForLong(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		victim := sim.start(Config{}, false)
		honest := sim.start(Config{Join: victim.address()}, true)
		r := sim.startRogue(victim, stall)
		large := make([]byte, MaxBlockSize)
		time.Sleep(3 * time.Second)
		_ = victim.Publish([]byte("unwanted"), large)
		for range 2 * peers.RequestsAtOnce {
			readSlowly(r, large)
		}
		time.Sleep(2 * time.Second)
		n := victim.peers.Get(r.ID())
		if served := victim.Status().Traffic.Served; n.Serving.TryAcquire(peers.RequestsAtOnce) || served > 3*transfer.ServedBytesRate/MaxBlockSize {
			t.Fatalf("no request is stuck, or %d blocks served are too many", served)
		}
		victim.publish("meanwhile")
		within(t, time.Second, "others are served", func() bool { return honest.has("meanwhile") })
		within(t, peers.RequestTimeout, "the stuck requests end", func() bool { return n.Serving.TryAcquire(peers.RequestsAtOnce) })
	})
}
