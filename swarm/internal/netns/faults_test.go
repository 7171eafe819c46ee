//go:build network && linux

package netns

import (
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// eachTransport runs a test on two nodes, one of them behind NAT: in an open
// swarm, where QUIC is preferred, and in a private one, which has only TCP.
func eachTransport(t *testing.T, test func(t *testing.T, reachable, hidden *process)) {
	t.Parallel()
	for _, kind := range []string{"open", "private"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			internet := newInternet(t)
			flag := "--swarm=birds"
			if kind == "private" {
				key := filepath.Join(t.TempDir(), "swarm.key")
				internet.sh("%q key new-swarm %q", starling, key)
				flag = "--swarm-key=" + key
			}
			reachable := internet.attach().node(flag)
			addresses := reachable.status().Addresses
			hidden := internet.attachRouter(keepPorts).attach().node(flag, "--join", addresses[len(addresses)-1])
			awaitFlow(t, patience, "at first", reachable, hidden)
			test(t, reachable, hidden)
		})
	}
}

func TestPartitionHealed(t *testing.T) {
	eachTransport(t, func(t *testing.T, reachable, hidden *process) {
		healOne, healOther := reachable.drop(""), hidden.drop("")
		round := hidden.status().Round
		time.Sleep(90 * time.Second)
		if status := hidden.status(); status.Peers != 0 || status.Round < round+10 {
			t.Errorf("want it training alone, from round %d: %+v", round, status)
		}
		healOne()
		healOther()
		awaitFlow(t, recovery, "once it is healed", reachable, hidden)
	})
}

func TestStoppedForFiveMinutes(t *testing.T) {
	eachTransport(t, func(t *testing.T, reachable, hidden *process) {
		hidden.signal(syscall.SIGSTOP)
		time.Sleep(5 * time.Minute)
		hidden.signal(syscall.SIGCONT)
		awaitFlow(t, recovery, "once it is continued", reachable, hidden)
	})
}

func TestLossAndDelay(t *testing.T) {
	const delay = 300 * time.Millisecond
	eachTransport(t, func(t *testing.T, reachable, hidden *process) {
		reachable.delay(delay)
		roundTrip := regexp.MustCompile(`min/avg/max\S* = (\d+)`).FindStringSubmatch(hidden.sh("ping -q -c 3 -w 30 %s", reachable.ip))[1]
		if ms, _ := strconv.ParseInt(roundTrip, 10, 64); ms < 2*delay.Milliseconds()-10 {
			t.Fatalf("a round trip takes only %d ms", ms)
		}
		reachable.drop("numgen random mod 10 0")
		hidden.drop("numgen random mod 10 0")
		for range 4 {
			time.Sleep(15 * time.Second)
			awaitFlow(t, recovery, "with a tenth of all packets lost, and the rest 300 ms late", reachable, hidden)
		}
	})
}
