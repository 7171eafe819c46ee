package hostile

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"starling/engine"
	"starling/node/internal/daemon"
	"starling/node/internal/report"
	"starling/node/internal/settings"
)

const longMarker = "Hail, thief!"

// TestMain keeps the warmed-up starter out of the user's cache.
func TestMain(m *testing.M) {
	user := must(os.MkdirTemp("", "starling"))
	defer func() { _ = os.RemoveAll(user) }()
	if err := errors.Join(os.Setenv("HOME", user), os.Setenv("XDG_CACHE_HOME", user)); err != nil {
		panic(err)
	}
	m.Run()
}

// startNodes opens n starter nodes, joined through the first, and returns their addresses too.
func startNodes(t *testing.T, n int, change func(i int, c *settings.Config)) (nodes []*daemon.Node, addresses []string) {
	t.Helper()
	for i := range n {
		config := settings.Config{
			Model: settings.Model{Name: engine.Starter, Device: "cpu", Threads: 1},
			Swarm: &settings.Swarm{Name: swarmName, Listen: []string{"/ip4/127.0.0.1/tcp/0"}, Join: slices.Clone(addresses)},
		}
		change(i, &config)
		opened, err := daemon.Open(t.Context(), config)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			if err := opened.Close(); err != nil {
				t.Error(err)
			}
		})
		nodes, addresses = append(nodes, opened), append(addresses, opened.Status().Addresses[0])
	}
	return nodes, addresses
}

// background runs jobs until stop is called, or the test ends.
func background(t *testing.T, jobs ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	for _, job := range jobs {
		wg.Go(func() { job(ctx) })
	}
	stop = func() { cancel(); wg.Wait() }
	t.Cleanup(stop)
	return stop
}

func running(t *testing.T, n *daemon.Node) func(context.Context) {
	return func(ctx context.Context) {
		if err := n.Run(ctx); err != nil {
			t.Error(err)
		}
	}
}

func misbehaving(c conduct, addresses []string) func(context.Context) {
	return func(ctx context.Context) { misbehave(ctx, c, addresses) }
}

func waitFor(t *testing.T, n *daemon.Node, what string, holds func(report.Status) bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(n.Status()); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s: %+v", what, n.Status())
		}
	}
}

func checkNoLiarTaught(t *testing.T, n *daemon.Node) {
	t.Helper()
	for _, teacher := range n.Status().Members {
		if teacher.Model == liar && teacher.Groups > 0 {
			t.Errorf("the node trained on %d hostile groups", teacher.Groups)
		}
	}
}

func TestANodeDropsEachKindOfBadGroupAndLearnsOn(t *testing.T) {
	nodes, addresses := startNodes(t, 2, func(_ int, c *settings.Config) {
		c.EvalQuestions, c.EvalEvery = 6, 1<<30
		c.Training.MinRoundTime, c.Training.MaxTokens = 200*time.Millisecond, 24
		c.Training.Rule, c.Trust = "positive", []string{"all"} // so that the filters on peers' own words are reached too
	})
	target := nodes[0]
	background(t, running(t, target), running(t, nodes[1]))
	waitFor(t, target, "an honest group", func(s report.Status) bool { return s.GroupsTrainedForeign > 0 })

	for _, c := range []struct {
		cause string
		conduct
	}{
		{"low_standing", conduct{make: falseRewards}},
		{"false_reward", conduct{make: manyKeys}},
		{"forged_question", conduct{make: forgedQuestions}},
		{"held_out", conduct{make: heldOutAnswers()}},
		{"bad_signature", conduct{make: badSignatures}},
		{"malformed", conduct{make: garbage}},
		{"other_swarm", conduct{make: otherSwarms}},
		{"repeat", conduct{make: replays, steals: true}},
		{"completion_overlong", conduct{make: marking(func() string { return strings.Repeat("1", 40) })}},
		{"completion_unlikely", conduct{make: marking(func() string { return longMarker })}},
	} {
		before := target.Status().GroupsDropped[c.cause]
		stop := background(t, misbehaving(c.conduct, addresses[:1]))
		waitFor(t, target, c.cause, func(s report.Status) bool { return s.GroupsDropped[c.cause] > before })
		stop()
	}

	background(t,
		misbehaving(conduct{make: manyKeys, speed: 100}, addresses[:1]),
		misbehaving(conduct{make: manyKeys, withholds: true}, addresses[:1]),
		misbehaving(conduct{make: manyKeys, readsSlowly: true}, addresses[:1]))
	waitFor(t, target, "three hostile peers", func(s report.Status) bool { return s.Peers >= 4 })
	before := target.Status().GroupsTrainedForeign
	waitFor(t, target, "more honest groups", func(s report.Status) bool { return s.GroupsTrainedForeign > before+8 })
	checkNoLiarTaught(t, target)
}
