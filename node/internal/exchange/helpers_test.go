package exchange

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"starling/identity"
	"starling/node/internal/group"
	"starling/node/internal/health"
	"starling/rollouts"
	"starling/rollouts/tasks"
	"starling/swarm"
)

const testSwarm = "test"

var addition = tasks.Source{Task: "add", Level: 1}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func key(n int) *identity.Key { return identity.FromSeed([32]byte{byte(n), byte(n >> 8)}) }

func openTasks(t testing.TB, config tasks.Config) *tasks.Set {
	t.Helper()
	set, err := tasks.Open(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = set.Close() })
	return set
}

// A rig is an exchange with a clock that the test moves, and a transport that records.
type rig struct {
	*Exchange
	t     testing.TB
	clock atomic.Int64
	rng   *rand.Rand

	mu        sync.Mutex
	published []swarm.Block
	intake    float64
	catchUps  []int
}

type recorder struct{ *rig }

func (r recorder) Publish(tag, block []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.published = append(r.published, swarm.Block{Tag: tag, Data: block, Origin: r.config.Key.ID().String()})
	return nil
}

func (r recorder) SetIntake(rate float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intake = rate
}

func (r recorder) CatchUp(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.catchUps = append(r.catchUps, n)
}

// newRig makes node 0, on the short tasks, unless change says otherwise.
func newRig(t testing.TB, change func(*Config)) *rig {
	t.Helper()
	r := &rig{t: t, rng: rand.New(rand.NewPCG(1, 1))}
	config := Config{
		Key: key(0), Swarm: testSwarm, Model: "starter",
		Tasks: openTasks(t, tasks.Config{Tasks: []string{"add"}}),
		Now:   func() time.Time { return time.Unix(1_800_000_000, r.clock.Load()) },
	}
	config.Health = &health.Monitor{Now: config.Now}
	if change != nil {
		change(&config)
	}
	r.Exchange = must(New(config))
	r.Attach(recorder{r})
	if config.Tasks != nil {
		r.SetDemand(group.Demand{Groups: 4, Wants: func(s group.Summary) bool { return s.Varied }})
	}
	t.Cleanup(func() { _ = r.Close() })
	return r
}

func (r *rig) HasSolution(ref string) bool { return r.SolvedBy(ref) != Nobody }

func (r *rig) wait(d time.Duration) { r.clock.Add(int64(d)) }

func (r *rig) question(seed int) tasks.Question {
	return must(openTasks(r.t, tasks.Config{Tasks: []string{"add"}}).Draw(addition, uint64(seed)))
}

// oneRight is a right answer and a wrong one, with their true rewards.
func oneRight(q tasks.Question) []rollouts.Completion {
	return []rollouts.Completion{{Text: q.Answer, Ended: true, Reward: 1}, {Text: "wrong", Ended: true}}
}

// honest returns a group that passes every check.
func (r *rig) honest(seed int) rollouts.Group {
	q := r.question(seed)
	return rollouts.Group{
		Swarm: testSwarm, Time: r.config.Now(), Model: "peer",
		Question: rollouts.Question{Ref: q.Ref, Answer: q.Answer}, Completions: oneRight(q),
	}
}

// lie returns a group whose wrong answer claims the reward.
func (r *rig) lie(seed int) rollouts.Group {
	g := r.honest(seed)
	g.Completions[0].Reward, g.Completions[1].Reward = 0, 1
	return g
}

// from signs a group as its author would send it.
func from(author int, g rollouts.Group) swarm.Block {
	signed := must(rollouts.Sign(g, key(author)))
	return swarm.Block{Tag: tagOf(summarize(g.Question.Ref, g.Completions)), Data: signed.Block, From: key(author).ID(), Origin: fmt.Sprint(author)}
}

// expect delivers a block, and checks that it is pooled or dropped for just that cause.
func (r *rig) expect(block swarm.Block, want group.Cause) swarm.Verdict {
	r.t.Helper()
	expected := r.Stats()
	if want == none {
		expected.Received++
	} else {
		expected.Dropped[string(want)]++
	}
	verdict := r.Check(r.t.Context(), block)
	if got := r.Stats(); got.Received != expected.Received || !maps.Equal(got.Dropped, expected.Dropped) {
		r.t.Errorf("received %d and dropped %v, want %d and %v", got.Received, got.Dropped, expected.Received, expected.Dropped)
	}
	return verdict
}

func (r *rig) warns(code string) bool {
	return slices.ContainsFunc(r.health.Warnings(), func(w swarm.Warning) bool { return w.Code == code })
}

func folder(t testing.TB, path string) *os.Root {
	root, err := os.OpenRoot(path)
	if err != nil {
		t.Fatal(err)
	}
	return root
}
