//go:build network

package swarm

import (
	"fmt"
	"testing"
	"time"

	"starling/swarm/internal/peers"
)

// libraryTraffic starts a swarm whose first node has a library, waits until all have it, and returns the median inbound KB
// a second of the nodes behind NAT: while nothing is found, and while the swarm as a whole finds five solutions a second.
func libraryTraffic(t *testing.T, hosts int) (idle, busy float64) {
	const held, window, found = 200, 20 * time.Second, 100
	// Traffic goes by the number of neighbours, so even the smallest swarm must have a full set to offer.
	reachable := max(hosts/4, peers.Degree)
	simulate(t, func(sim *simulation) {
		var members []*member
		var libraries []*memoryLibrary
		config := Config{}
		for i := range hosts {
			libraries = append(libraries, newLibrary("countdown/1/3/0123456789abcdef", held*max(1-i, 0)))
			config.Library = libraries[i]
			members = append(members, sim.start(config, i >= reachable))
			config.Join = members[0].address()
			time.Sleep(usualRound / time.Duration(hosts))
		}
		everyoneHas := func(n int) {
			for _, l := range libraries {
				within(sim.t, time.Minute, "every node has every solution", func() bool { return l.size() == n })
			}
		}
		traffic := func(during func()) float64 {
			in := make([]float64, hosts)
			for i, m := range members {
				in[i] = float64(m.conn.Stats().BytesRcvd)
			}
			during()
			for i, m := range members {
				in[i] = (float64(m.conn.Stats().BytesRcvd) - in[i]) / window.Seconds() / 1000
			}
			return median(in[reachable:])
		}
		time.Sleep(3 * usualRound)
		everyoneHas(held)
		idle = traffic(func() { time.Sleep(window) })
		busy = traffic(func() {
			for i := range found {
				libraries[i*7%hosts].add(fmt.Sprint("countdown/1/3/fedcba9876543210", i))
				time.Sleep(window / found)
			}
		})
		everyoneHas(held + found)
		for _, m := range members {
			go func() { _ = m.Close() }() // together, so that none looks for new neighbours
		}
	})
	t.Logf("%4d hosts: %.2f KB/s idle, %.2f KB/s at five solutions a second", hosts, idle, busy)
	return idle, busy
}

func TestALibrarysTrafficDoesNotGrowWithTheSwarm(t *testing.T) {
	smallIdle, smallBusy := libraryTraffic(t, 16)
	if idle, busy := libraryTraffic(t, 250); idle >= 1.5*smallIdle || busy >= 1.5*smallBusy {
		t.Errorf("the median node's inbound bytes grew %.2f times when idle, and %.2f times when busy", idle/smallIdle, busy/smallBusy)
	}
}
