package serve

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"starling/node/internal/api"
	"starling/node/internal/dashboard"
	"starling/node/internal/home"
	"starling/node/internal/model"
	"starling/node/internal/report"
	"starling/node/internal/solutions"
	"starling/swarm"
)

// hostile is text that would break out of HTML, a metric's label or a terminal, if it were not kept as text.
const hostile = `"}</script><img src=x onerror="window.broken=1">` + "\n\x1b[2J\u202e"

type fakeNode struct {
	mu       sync.Mutex
	snapshot report.Snapshot
	paused   atomic.Bool
	home     home.Dir
}

func (n *fakeNode) Pause()                { n.paused.Store(true) }
func (n *fakeNode) Resume()               { n.paused.Store(false) }
func (n *fakeNode) Status() report.Status { return n.Snapshot().Status }

func (*fakeNode) Solutions() solutions.Library { return solutions.Library{} }
func (n *fakeNode) Home() home.Dir             { return n.home }
func (*fakeNode) Served() *model.Served        { return nil }

func (n *fakeNode) Snapshot() report.Snapshot {
	n.mu.Lock()
	defer n.mu.Unlock()
	snapshot := n.snapshot
	if n.paused.Load() && snapshot.Status.Phase != report.Stopped {
		snapshot.Status.Phase = report.Paused
	}
	return snapshot
}

func fakeID(i int) string { return fmt.Sprintf("12D3KooWFakeNode%06d", i) }

// newFakeNode returns node i of a swarm, 200 rounds in. Its held-out accuracy has gone from 30% to (50+i)%.
func newFakeNode(i, swarmSize int) *fakeNode {
	random := rand.New(rand.NewPCG(1, uint64(i)))
	before, now := 0.3, 0.5+0.01*float64(i)
	s := report.Snapshot{Status: report.Status{
		ID: fakeID(i), Model: "starter", Device: "cpu", Precision: "f32", Rule: "positive", Swarm: "lab",
		Round: 200, Phase: report.Generating, Role: report.Trains, Peers: swarmSize - 1, Addresses: []string{"/ip4/127.0.0.1/tcp/4001/p2p/" + fakeID(i)},
		HeldOutBefore: &before, HeldOutNow: &now, GroupsReceived: 900, Given: 88, PeersShare: new(0.62),
		Settings:      map[string]any{"eval_every": 20, "rounds": 500},
		GroupsDropped: map[string]int64{"forged": 2},
	}}
	for round := range 201 {
		level := before + (now-before)*math.Sqrt(float64(round)/200)
		byTask := map[string]float64{"add": level / 2, "sort": level * 1.5}
		at := time.Unix(int64(round), 0)
		if round%20 == 0 {
			s.Evaluations = append(s.Evaluations, report.Evaluation{Round: round, Time: at, Accuracy: &level, Tasks: byTask})
		}
		s.Rounds = append(s.Rounds, report.Round{
			Round: round, Time: at, Reward: level + random.Float64()/10, RewardByTask: byTask, GroupsLocal: 4, StepTime: 1,
			GeneratedTokens: 300 + random.IntN(50), NumTokens: int64(round) * 900, PeakMemory: 5e6, BytesIn: int64(round) * 8000,
		})
	}
	s.Last = &s.Rounds[200]
	for peer := range swarmSize {
		if peer == i {
			continue
		}
		groups := 5 + random.Int64N(40)
		s.Status.GroupsTrainedForeign += groups
		s.Status.Members = append(s.Status.Members, report.Peer{
			ID: fakeID(peer), Link: "direct", Model: "starter", Questions: []string{"add", "max", "sort"}, Fetched: 41,
			Groups: groups, Canonical: groups * int64(peer%2), Tasks: map[string]int64{"add": 3, "sort": groups - 3},
			Claims: report.Claim{Role: report.Trains, Accuracy: new(0.5 + 0.01*float64(peer))},
		})
		s.Groups = append(s.Groups, report.RecentGroup{
			Round: 200, Author: fakeID(peer), Foreign: true, Task: "add", Question: fmt.Sprintf("%d + 10", peer), Answer: fmt.Sprint(peer + 10),
			Completions: []report.RecentCompletion{{Text: fmt.Sprint(peer + 10), Ended: true, Reward: 1}, {Text: "7"}},
		})
	}
	return &fakeNode{snapshot: s}
}

// newHostileNode has the hostile text in every field that a peer or a data file can fill.
func newHostileNode() *fakeNode {
	n := newFakeNode(0, 2)
	s := &n.snapshot
	s.Status.Model, s.Status.Swarm = hostile, hostile+"\xff"
	s.Status.Warnings = []swarm.Warning{{Code: "clock", Message: hostile}, {Code: "clock", Message: "again"}}
	s.Status.GroupsDropped[hostile] = 1
	m := &s.Status.Members[0]
	m.Model, m.Questions, m.Tasks = hostile, []string{hostile}, map[string]int64{hostile: m.Groups}
	s.Evaluations[len(s.Evaluations)-1].Tasks[hostile] = 0.5
	s.Groups[0] = report.RecentGroup{Author: hostile, Task: hostile, Question: hostile, Answer: hostile, Completions: []report.RecentCompletion{{Text: hostile}}}
	return n
}

func handlerFor(url string, guard api.Guard, nodes ...Node) http.Handler {
	return newHandler(url, guard, dashboard.NewPages(), nodes...)
}

// serve returns the URL of an API for nodes.
func serve(t *testing.T, guard api.Guard, nodes ...Node) string {
	server := httptest.NewUnstartedServer(nil)
	server.Config.Handler = handlerFor("http://"+server.Listener.Addr().String(), guard, nodes...)
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}
