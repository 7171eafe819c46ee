package swarm

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p"
	pb "github.com/libp2p/go-libp2p-pubsub/pb"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"google.golang.org/protobuf/proto"

	"starling/swarm/internal/wire"
)

// A rogue is a simulated peer that speaks the swarm's protocols by hand, and so
// can break their rules.
type rogue struct {
	host.Host
	victim *member
	gossip network.Stream
}

// startRogue connects a peer that answers requests for blocks with answer.
func (sim *simulation) startRogue(victim *member, answer func(network.Stream)) *rogue {
	_, listen, options := sim.newSite(true)
	r := &rogue{victim: victim, Host: must(libp2p.New(append(options,
		libp2p.ListenAddrStrings(listen), libp2p.ResourceManager(&network.NullResourceManager{}))...))}
	sim.t.Cleanup(func() { _ = r.Close() })
	r.SetStreamHandler(victim.protocol("gossip"), func(s network.Stream) { _, _ = io.Copy(io.Discard, s) })
	r.SetStreamHandler(victim.protocol("blocks"), func(s network.Stream) {
		frame, _ := wire.ReadFrame(s, wire.MaxMessageSize)
		switch request, _ := wire.DecodeRequest(frame); request.Kind {
		case wire.Get:
			answer(s)
		case wire.Ping:
			reply(nil)(s)
		default:
			_ = s.Reset()
		}
	})
	if err := r.connect(); err != nil {
		sim.t.Fatal(err)
	}
	r.gossip = must(r.NewStream(sim.t.Context(), victim.host.ID(), victim.protocol("gossip")))
	return r
}

func (r *rogue) connect() error {
	return r.Connect(context.Background(), *must(peer.AddrInfoFromString(r.victim.address()[0])))
}

func reply(block []byte) func(network.Stream) {
	return func(s network.Stream) {
		w := bufio.NewWriter(s)
		wire.WriteFrame(w, block)
		finish(s, w.Flush())
	}
}

func stall(s network.Stream) {
	_, _ = io.Copy(io.Discard, s)
	_ = s.Reset()
}

// say sends one gossip message, and reports whether the stream is still open.
func (r *rogue) say(data []byte) bool {
	rpc := must(proto.Marshal(&pb.RPC{Publish: []*pb.Message{{Topic: &r.victim.id, Data: data}}}))
	_, err := r.gossip.Write(append(binary.AppendUvarint(nil, uint64(len(rpc))), rpc...))
	return err == nil
}

func (r *rogue) announce(format string, args ...any) bool {
	return r.say(wire.Announce([]byte(trainableTag), fmt.Appendf(nil, format, args...)).Encode())
}

// send opens a stream for blocks, writes to it, and reads nothing.
func (r *rogue) send(frame []byte) {
	ctx := network.WithNoDial(context.Background(), "test")
	if s, err := r.NewStream(ctx, r.victim.host.ID(), r.victim.protocol("blocks")); err == nil {
		w := bufio.NewWriter(s)
		wire.WriteFrame(w, frame)
		_ = w.Flush()
		time.AfterFunc(time.Minute/2, func() { _ = s.Reset() })
	}
}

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
	"denying": {time.Second / 4, reply(nil), announceAnother,
		func(d Drops) uint64 { return d.Unfetched }},
	"stalling": {time.Second / 4, stall, announceAnother,
		func(d Drops) uint64 { return d.Unfetched }},
}

func TestMisbehavingPeerIsMutedAndOthersAreHeard(t *testing.T) {
	for name, deed := range misdeeds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulate(t, func(sim *simulation) {
				victim, _ := sim.start(Config{}, false)
				honest, _ := sim.start(Config{Join: victim.address()}, true)
				r := sim.startRogue(victim, deed.answer)
				muted := false
				for i := range int(20 * time.Second / deed.every) {
					deed.act(r, i)
					time.Sleep(deed.every)
					muted = muted || victim.neighbours.muted(r.ID())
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

func TestFalseAnnouncementDoesNotSuppressTheTrueOne(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		victim, _ := sim.start(Config{}, false)
		honest, _ := sim.start(Config{Join: victim.address()}, true)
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
		time.Sleep(requestTimeout)
		victim.CatchUp(1)
		within(t, time.Second, "the block arrives by catching up", func() bool { return victim.has("second") })
	})
}

func TestFlooderIsBannedForAWhile(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		victim, _ := sim.start(Config{}, false)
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
			return victim.peers() == 1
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
		victim, _ := sim.start(Config{}, false)
		honest, _ := sim.start(Config{Join: victim.address()}, true)
		r := sim.startRogue(victim, stall)
		large := make([]byte, MaxBlockSize)
		time.Sleep(3 * time.Second)
		_ = victim.Publish([]byte("unwanted"), large)
		for range 2 * requestsAtOnce {
			readSlowly(r, large)
		}
		time.Sleep(2 * time.Second)
		n := victim.neighbours.get(r.ID())
		if served := victim.Status().Traffic.Served; len(n.serving) == 0 || served > 3*servedBytesRate/MaxBlockSize {
			t.Fatalf("%d requests are stuck, and %d blocks were served", len(n.serving), served)
		}
		victim.publish("meanwhile")
		within(t, time.Second, "others are served", func() bool { return honest.has("meanwhile") })
		within(t, requestTimeout, "the stuck requests end", func() bool { return len(n.serving) == 0 })
	})
}
