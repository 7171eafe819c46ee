//go:build network

package swarm

import (
	"maps"
	"runtime"
	"slices"
	"testing"
	"time"
)

func footprint() (heapMB float64, goroutines int) {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / 1e6, runtime.NumGoroutine()
}

// Every kind of misbehaving peer at once, against one node with honest neighbours.
func TestSiegeLeavesMemoryAndGoroutinesBounded(t *testing.T) {
	simulate(t, func(sim *simulation) {
		victim := sim.startTrainer(0, usualRound, Config{}, false)
		for i := range 6 {
			sim.startTrainer(1+i, usualRound, Config{Join: victim.address()}, true)
		}
		large := make([]byte, MaxBlockSize)
		_ = victim.Publish([]byte(uselessTag), large)
		hundredfold := usualRound / groupsPerRound / 100
		deeds := append(slices.Collect(maps.Values(misdeeds)),
			misdeed{every: time.Second / 4, answer: reply(nil), act: announceAnother},
			misdeed{every: hundredfold, answer: stall, act: announceAnother},
			misdeed{every: hundredfold / 25, answer: stall, act: announceAnother},
			misdeed{every: 2 * time.Second, answer: stall, act: func(r *rogue, _ int) { readSlowly(r, large) }})
		end := time.Now().Add(6 * time.Minute)
		for _, deed := range deeds {
			r := sim.startRogue(victim.member, deed.answer)
			go func() {
				for i := 0; time.Now().Before(end); i++ {
					deed.act(r, i)
					time.Sleep(deed.every)
				}
			}()
		}

		time.Sleep(2 * time.Minute)
		heap, goroutines := footprint()
		got := watch([]*trainer{victim}, time.Until(end))
		laterHeap, laterGoroutines := footprint()
		t.Logf("all hosts together, after 2 and 6 minutes: heap %.0f and %.0f MB, goroutines %d and %d", heap, laterHeap, goroutines, laterGoroutines)
		t.Logf("the victim: %v; drops %+v", got, victim.Status().Drops)
		// The shelves are still filling, by 7 nodes × 24 rounds × 16 groups of 10 KB.
		if laterHeap > heap+35 || laterGoroutines > goroutines+100 || got.supplied < 1 {
			t.Error("the siege tells")
		}
	})
}
