//go:build network

package swarm

import (
	"fmt"
	"testing"
)

func TestCostDoesNotGrowWithTheSwarm(t *testing.T) {
	for _, rounds := range []string{"equal", "tenfold"} {
		var smallest steadyState // measured even if only one size is asked for
		for _, hosts := range []int{16, 64, 250, 1000} {
			t.Run(fmt.Sprintf("%s/%d", rounds, hosts), func(t *testing.T) {
				got := measure(t, hosts, rounds == "tenfold")
				if hosts == 16 {
					smallest = got
				} else if smallest.medianIn == 0 {
					smallest = measure(t, 16, rounds == "tenfold")
				}
				if growth := got.medianIn / smallest.medianIn; growth >= 1.5 {
					t.Errorf("the median node's inbound bytes grew %.2f times", growth)
				}
				if got.supplied < 0.99 {
					t.Errorf("only %.1f%% of nodes get %d groups a round", 100*got.supplied, groupsPerRound)
				}
			})
		}
	}
}
