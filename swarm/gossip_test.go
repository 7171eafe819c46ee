package swarm

import (
	"bytes"
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	pb "github.com/libp2p/go-libp2p-pubsub/pb"

	"starling/swarm/internal/transfer"
)

// line returns a node in the middle, and two ends that can reach only it.
func (sim *simulation) line(middle Config) (left, hub, right *member) {
	hub = sim.start(middle, false)
	left = sim.start(Config{Join: hub.address()}, true)
	right = sim.start(Config{Join: hub.address()}, true)
	time.Sleep(5 * time.Second)
	return left, hub, right
}

func TestOnlyAcceptedBlocksAreForwarded(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		left, hub, right := sim.line(Config{})
		left.publish("good")
		left.publish("dull")
		left.publish("bad")
		_ = left.Publish([]byte("unwanted"), []byte("never fetched"))
		time.Sleep(5 * time.Second)

		if got := right.checked(""); len(got) != 1 || string(got[0].Data) != "good" || got[0].From != hub.config.Key.ID() || got[0].Origin == "" {
			t.Errorf("the far end got %v", got)
		}
		status := hub.Status()
		if want := (Drops{Unwanted: 1, Ignored: 1, Rejected: 1}); status.Drops != want || hub.has("never") {
			t.Errorf("drops: %+v", status.Drops)
		}
		if author := left.Status(); author.Traffic.Fetched != 3 || author.Peers[0].Fetched != 3 || status.Traffic.Fetched != 0 {
			t.Errorf("own blocks fetched: %+v from the author, %+v from the hub", author, status.Traffic)
		}
		// A neighbour that forwards little, or nothing, loses nothing by it.
		time.Sleep(2 * time.Minute)
		right.publish("much later")
		within(t, time.Second, "the mesh still holds", func() bool { return left.has("much later") })
	})
}

func TestOwnBlocksReachNeighboursOutsideTheMesh(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		author := sim.start(Config{}, false)
		r := sim.startRogue(author, stall)
		r.write(&pb.RPC{
			Subscriptions: []*pb.RPC_SubOpts{{Subscribe: new(true), Topicid: &author.host.Swarm}},
			Control:       &pb.ControlMessage{Prune: []*pb.ControlPrune{{TopicID: &author.host.Swarm, Backoff: new(uint64(600))}}},
		})
		time.Sleep(3 * time.Second)
		author.publish("block")
		within(t, time.Second, "the announcement arrives", func() bool { return r.heard.Load() == 1 })
	})
}

func TestBurstIsAnnouncedWholeAndTheRestIsCounted(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		left, hub, _ := sim.line(Config{})
		for i := range transfer.PublishBurst + 10 {
			left.publish("block %d", i)
		}
		time.Sleep(5 * time.Second)
		sent, got := left.Status(), hub.Status()
		if got.Traffic.Offered != transfer.PublishBurst || sent.Traffic.Published != transfer.PublishBurst || sent.Drops.Unannounced != 10 {
			t.Errorf("sent %+v, dropping %+v; offered %d", sent.Traffic, sent.Drops, got.Traffic.Offered)
		}
	})
}

func TestLateJoinerCatchesUpOnWhatNobodyHeard(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		early := sim.start(Config{}, false)
		const made = transfer.FirstHelping + 5
		for i := range made {
			early.publish("block %d", i)
		}
		time.Sleep(time.Second)
		if status := early.Status(); status.Traffic.Published != 0 || status.Drops.Unannounced != made {
			t.Errorf("with no peers: %+v %+v", status.Traffic, status.Drops)
		}
		late := sim.start(Config{Join: early.address()}, true)
		time.Sleep(5 * time.Second)
		if got := len(late.checked("")); got != transfer.FirstHelping || !late.has(fmt.Sprint("block ", made-1)) {
			t.Errorf("got %d blocks on joining", got)
		}
		for range 3 {
			late.CatchUp(4)
			time.Sleep(2 * time.Second)
		}
		if got := len(late.checked("")); got != made {
			t.Errorf("got %d blocks of %d", got, made)
		}
	})
}

func TestBlockIsFetchedOnceAfterGossipsubForgetsIt(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		left, hub, _ := sim.line(Config{})
		for range 2 {
			left.publish("again")
			time.Sleep(3 * time.Minute)
		}
		if offered, fetched := hub.Status().Traffic.Offered, len(hub.checked("again")); offered != 2 || fetched != 1 {
			t.Errorf("offered %d times, fetched %d", offered, fetched)
		}
	})
}

func TestCheckThatHangsIsCutOff(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		var cutOff atomic.Bool
		left, _, _ := sim.line(Config{Check: func(ctx context.Context, _ Block) Verdict {
			<-ctx.Done()
			cutOff.Store(true)
			return Ignore
		}})
		left.publish("block")
		within(t, time.Minute, "Check's context ends", cutOff.Load)
	})
}

func TestFastNodesAreFedWithoutFloodingSlowOnes(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		sim.change(func() { sim.latency = 100 * time.Microsecond })
		slow := sim.startTrainer(0, 2*time.Minute, Config{}, false)
		var fast []*trainer
		for i := range 5 {
			fast = append(fast, sim.startTrainer(1+i, 20*time.Millisecond, Config{Join: slow.address()}, false))
		}
		time.Sleep(1500 * time.Millisecond)
		offered := slow.Status().Traffic.Offered
		got := watch(fast, time.Second)
		if t.Log(got); got.minGroups < groupsPerRound-1 {
			t.Error("fast nodes go short")
		}
		// They make 1,000 groups a second between them.
		if offered = slow.Status().Traffic.Offered - offered; offered > 100 {
			t.Errorf("the slow node was offered %d in a second", offered)
		}
	})
}

func TestBandwidthIsCappedBothWays(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		const limit, seconds = 20_000, 30
		left, hub, right := sim.line(Config{MaxBandwidth: limit})
		members := []*member{left, hub, right}
		before := hub.Status().Traffic
		for i := range 4 * seconds {
			for j, m := range members {
				m.SetIntake(100)
				m.CatchUp(2)
				m.publish("%d %d %s", j, i, bytes.Repeat([]byte{' '}, groupSize))
			}
			time.Sleep(time.Second / 4)
		}
		after := hub.Status().Traffic
		in, out := (after.BytesIn-before.BytesIn)/seconds, (after.BytesOut-before.BytesOut)/seconds
		t.Logf("in %d and out %d bytes a second; %d blocks accepted and %d served", in, out, after.Accepted, after.Served)
		const most = limit + limit/seconds // with one second's burst
		if in > most || out > most || after.Accepted < seconds/2 || after.Served < seconds/2 {
			t.Error("want both directions under the cap, and in use")
		}
	})
}
