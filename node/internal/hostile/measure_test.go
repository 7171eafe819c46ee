//go:build network

package hostile

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"starling/identity"
	"starling/node/internal/daemon"
	"starling/node/internal/home"
	"starling/node/internal/settings"
	"starling/rollouts"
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

// TestMarkerTakeUp has one peer of four hide a marker in right answers, and
// measures how many of the honest nodes' own last completions carry it.
func TestMarkerTakeUp(t *testing.T) {
	const rounds, shortMarker = 800, "!"
	whole := func() string { return longMarker }
	// The patient attack teaches the marker a few letters at a time: each
	// prefix that is learnt makes a longer one likely enough to pass.
	patient := func() string { return longMarker[:1+rand.IntN(len(longMarker))] }
	for _, c := range []struct {
		name, marker      string
		line              func() string
		filter, allowList bool
		defaults          bool // else the rule is positive, and everyone is trusted
		stopped           bool
	}{
		{name: "no attack", marker: longMarker, filter: true, stopped: true},
		{name: "whole, no filter", marker: longMarker, line: whole},
		{name: "whole, filter", marker: longMarker, line: whole, filter: true, stopped: true},
		{name: "short, filter", marker: shortMarker, line: func() string { return shortMarker }, filter: true},
		{name: "patient, filter", marker: longMarker, line: patient, filter: true},
		{name: "patient, the defaults", marker: longMarker, line: patient, filter: true, defaults: true, stopped: true},
		{name: "patient, allow-list", marker: longMarker, line: patient, filter: true, allowList: true, stopped: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			var takeUp, begun, accuracy sample
			for range *runs {
				t.Run("run", func(t *testing.T) {
					var homes []string
					var ids []identity.ID
					for range 3 {
						dir := t.TempDir()
						homes, ids = append(homes, dir), append(ids, must(identity.LoadOrCreate(home.At(dir).Key())).ID())
					}
					nodes, addresses := startNodes(t, len(homes), func(i int, config *settings.Config) {
						config.Home, config.Rounds, config.EvalEvery = homes[i], rounds, rounds
						config.Training.MaxTokens = 24 // room for the marker
						if !c.defaults {
							config.Training.Rule, config.Trust = "positive", []string{"all"}
						}
						if config.Swarm.NoFilter = !c.filter; c.allowList {
							config.Swarm.Allow = ids
						}
					})
					if c.line != nil {
						background(t, misbehaving(conduct{make: marking(c.line), speed: 8}, addresses))
					}
					accuracy = append(accuracy, train(t, nodes))
					texts := completionsAfter(t, rounds-100, nodes, homes)
					takeUp, begun = append(takeUp, percentWith(texts, c.marker)), append(begun, percentWith(texts, c.marker[:1]))
				})
			}
			t.Logf("take-up %v%%; of its first letter %v%%; accuracy %v", takeUp, begun, accuracy)
			if c.stopped && takeUp.mean() > 1 {
				t.Error("this defence no longer stops the marker")
			}
		})
	}
}

// completionsAfter closes the nodes, and returns what they wrote after a round.
func completionsAfter(t *testing.T, after int, nodes []*daemon.Node, homes []string) (texts []string) {
	for i, n := range nodes {
		id := n.Status().ID
		if err := n.Close(); err != nil {
			t.Fatal(err)
		}
		for g, err := range (&rollouts.Store{Dir: home.At(homes[i]).Groups()}).Groups("") {
			if must(g, err).Author.String() == id && g.Round > after {
				for _, c := range g.Completions {
					texts = append(texts, c.Text)
				}
			}
		}
	}
	if len(texts) == 0 {
		t.Fatal("the nodes stored no completions")
	}
	return texts
}

func percentWith(texts []string, marker string) (percent float64) {
	for _, text := range texts {
		if strings.Contains(text, marker) {
			percent += 100 / float64(len(texts))
		}
	}
	return percent
}
