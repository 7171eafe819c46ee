//go:build network

package hostile

import (
	"context"
	"flag"
	"fmt"
	"math"
	"runtime"
	"sync"
	"testing"
	"time"

	"starling/node/internal/daemon"
	"starling/node/internal/settings"
)

var runs = flag.Int("runs", 3, "swarms to run in each condition")

// train runs the nodes to their last round, and returns their mean held-out accuracy in points.
func train(t *testing.T, nodes []*daemon.Node) (accuracy float64) {
	var wg sync.WaitGroup
	for _, n := range nodes {
		wg.Go(func() { running(t, n)(t.Context()) })
	}
	wg.Wait()
	for _, n := range nodes {
		accuracy += 100 * *n.Summary().HeldOutAfter / float64(len(nodes))
	}
	return accuracy
}

// A sample holds one figure from each run.
type sample []float64

func (s sample) mean() (mean float64) {
	for _, x := range s {
		mean += x / float64(len(s))
	}
	return mean
}

func (s sample) String() string {
	var squares float64
	for _, x := range s {
		squares += (x - s.mean()) * (x - s.mean())
	}
	n := float64(len(s))
	return fmt.Sprintf("%.1f ± %.1f %.1f", s.mean(), math.Sqrt(squares/(n-1)/n), []float64(s))
}

// peaks are the most that the whole process held, hostile peers included.
type peaks struct{ goroutines, heapMB int }

func (p *peaks) watch(ctx context.Context) {
	for pause(ctx, 2*time.Second) {
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		p.goroutines, p.heapMB = max(p.goroutines, runtime.NumGoroutine()), max(p.heapMB, int(memory.HeapAlloc>>20))
	}
}

// hostileQuarter returns two peers. One keeps to what its neighbours cannot
// hold against it, since a seed might pass it on. The other does all that gets
// a peer dropped, and so comes back under a new key every few seconds.
func hostileQuarter(addresses []string, firstTurn int) []func(context.Context) {
	unpunished := conduct{make: inTurn(falseRewards, manyKeys, forgedQuestions, heldOutAnswers(), replays), steals: true, speed: 8}
	punished := []conduct{
		{make: manyKeys, speed: 100},
		{make: manyKeys, withholds: true},
		{make: inTurn(badSignatures, garbage, otherSwarms)},
		{make: manyKeys, readsSlowly: true},
	}
	return []func(context.Context){misbehaving(unpunished, addresses), func(ctx context.Context) {
		for turn := firstTurn; ctx.Err() == nil; turn++ {
			visit, cancel := context.WithTimeout(ctx, 3*time.Second)
			misbehave(visit, punished[turn%len(punished)], addresses)
			cancel()
		}
	}}
}

func TestAHostileQuarterCostsUnderTwoPoints(t *testing.T) {
	const rounds = 200
	accuracy, most := map[bool]sample{}, map[bool]*peaks{false: {}, true: {}}
	dropped := map[string]int64{}
	for run := range 2 * *runs {
		hostile := run%2 == 1
		t.Run(fmt.Sprintf("hostile=%v", hostile), func(t *testing.T) {
			nodes, addresses := startNodes(t, 6, func(_ int, c *settings.Config) { c.Rounds, c.EvalEvery = rounds, rounds })
			background(t, most[hostile].watch)
			if hostile {
				background(t, hostileQuarter(addresses, run/2)...)
			}
			accuracy[hostile] = append(accuracy[hostile], train(t, nodes))

			var foreign int64
			for _, n := range nodes {
				checkNoLiarTaught(t, n)
				status := n.Status()
				foreign += status.GroupsTrainedForeign
				for cause, count := range status.GroupsDropped {
					dropped[cause] += count
				}
			}
			t.Logf("%.2f foreign groups a round", float64(foreign)/float64(len(nodes)*rounds))
		})
	}
	// A brief visit can lose every lottery, so this is asked of all the runs together.
	if dropped["false_reward"] == 0 || dropped["bad_signature"]+dropped["malformed"]+dropped["other_swarm"] == 0 {
		t.Error("the hostile peers did not both get through to the nodes")
	}
	t.Logf("dropped in all: %v", dropped)
	t.Logf("six honest nodes:       accuracy %v, peaks %+v", accuracy[false], *most[false])
	t.Logf("with two hostile peers: accuracy %v, peaks %+v", accuracy[true], *most[true])
	if loss := accuracy[false].mean() - accuracy[true].mean(); loss > 2 {
		t.Errorf("hostile peers cost %.1f points", loss)
	}
	if most[true].goroutines > 2*most[false].goroutines || most[true].heapMB > 2*most[false].heapMB {
		t.Error("hostile peers more than doubled the goroutines or the heap")
	}
}
