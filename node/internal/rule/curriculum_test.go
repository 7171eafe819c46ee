package rule

import (
	"math"
	"math/rand/v2"
	"testing"

	"starling/node/internal/group"
	"starling/rollouts"
	"starling/rollouts/tasks"
)

var (
	wrong = []float64{0, 0, 0, 0}
	mixed = []float64{1, 0, 1, 0}
	right = []float64{1, 1, 1, 1}

	add1, add2, add3 = tasks.Source{Task: "add", Level: 1}, tasks.Source{Task: "add", Level: 2}, tasks.Source{Task: "add", Level: 3}
	sort1, sort2     = tasks.Source{Task: "sort", Level: 1}, tasks.Source{Task: "sort", Level: 2}
)

func (r Record) see(source tasks.Source, rewards []float64) {
	for range 10 * recent {
		r.Add(source, rewards)
	}
}

func (r Record) wantShares(t *testing.T, want map[tasks.Source]float64) {
	t.Helper()
	const draws = 20000
	random, got := rand.New(rand.NewPCG(1, 2)), map[tasks.Source]float64{}
	for range draws {
		got[r.Pick([][]tasks.Source{{add1, add2, add3}, {sort1, sort2}}, random)] += 1.0 / draws
	}
	for source, share := range got {
		if math.Abs(share-want[source]) > 0.01 || len(got) != len(want) {
			t.Fatalf("drew %v, want %v", got, want)
		}
	}
}

func TestAFreshNodeDrawsEvenlyFromTheFirstLevels(t *testing.T) {
	Record(nil).wantShares(t, map[tasks.Source]float64{add1: 0.5, sort1: 0.5})
}

func TestDrawsFollowWhatCanBeLearntAndAbandonNothing(t *testing.T) {
	for _, idle := range [][]float64{wrong, right} {
		r := Record{}
		r.see(add1, idle)
		r.see(sort1, mixed)
		r.wantShares(t, map[tasks.Source]float64{add1: 0.03, sort1: 0.97})
		r.see(add1, mixed)
		r.wantShares(t, map[tasks.Source]float64{add1: 0.5, sort1: 0.5})
	}
}

func TestAStrongNodeMovesOnAndComesBackIfItForgets(t *testing.T) {
	r := Record{}
	r.see(add1, right)
	r.see(sort1, wrong)
	r.see(add2, mixed)
	r.wantShares(t, map[tasks.Source]float64{add1: 0.03, sort1: 0.03, add2: 0.94})
	r.see(add2, right)
	r.wantShares(t, map[tasks.Source]float64{add1: 0.03, sort1: 0.03, add2: 0.03, add3: 0.92})
	r.see(add1, mixed)
	r.wantShares(t, map[tasks.Source]float64{add1: 0.97, sort1: 0.03})
}

func TestOneUnluckyGroupDoesNotWriteASourceOff(t *testing.T) {
	r := Record{}
	r.Add(add1, wrong)
	r.Add(add1, right)
	if s := r.Of(add1); s.Groups != 2 || s.Reward != 0.5 || math.Abs(s.Advantage-1.0/3) > 1e-9 {
		t.Errorf("got %+v", s)
	}
}

func TestASearchTaskIsDrawnHoweverSeldomItIsSolved(t *testing.T) {
	r := Record{}
	r.see(add1, wrong)
	r.see(sort1, mixed)
	maze := question(t, "maze", 1)
	maze.Source = add1
	r = r.With([]*group.Group{{Question: maze, Completions: make([]rollouts.Completion, 4)}})
	r.wantShares(t, map[tasks.Source]float64{add1: 0.53, sort1: 0.47})
}
