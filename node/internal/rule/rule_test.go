package rule

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"starling/node/internal/group"
	"starling/rollouts"
)

func near(a, b []float64) bool {
	return slices.EqualFunc(a, b, func(x, y float64) bool { return math.Abs(x-y) < 1e-6 })
}

func TestAdvantagesUseTheSampleDeviation(t *testing.T) {
	// The mean is 0.25 and the sample deviation 0.5.
	want := []float64{0.75 / 0.5001, -0.25 / 0.5001, -0.25 / 0.5001, -0.25 / 0.5001}
	if got := Advantages([]float64{1, 0, 0, 0}); !near(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestGroupsWithNothingToTeachHaveNoAdvantage(t *testing.T) {
	tenth := 0.1
	for name, rewards := range map[string][]float64{
		"empty":            {},
		"lone":             {1},
		"all wrong":        {0, 0, 0},
		"all right":        {1, 1, 1},
		"inexact mean":     {0.1, 0.1, 0.1},
		"float64 rounding": {tenth + 0.2, 0.3},
		"float32 rounding": {float64(float32(1000.1)), 1000.1},
	} {
		if got := Advantages(rewards); !slices.Equal(got, make([]float64, len(rewards))) || Informative(rewards) {
			t.Errorf("%s: got %v", name, got)
		}
	}
	if !Informative([]float64{1e-5, 2e-5}) {
		t.Error("rewards on a small scale were taken for equal")
	}
}

func TestClipIsTheGradientOfTheClippedObjective(t *testing.T) {
	objective := func(advantage, logRatio float64) float64 {
		ratio := math.Exp(logRatio)
		return min(ratio*advantage, min(max(ratio, 0.8), 1.28)*advantage)
	}
	for _, advantage := range []float64{-1.5, 0.7} {
		for _, ratio := range []float64{0.5, 0.79, 0.81, 1, 1.27, 1.29, 2} {
			x := math.Log(ratio)
			want := (objective(advantage, x+1e-6) - objective(advantage, x-1e-6)) / 2e-6
			if got := Clip(advantage, -1, float32(x-1)); math.Abs(got-want) > 1e-5 {
				t.Errorf("advantage %v at ratio %v: got %v, want %v", advantage, ratio, got, want)
			}
		}
	}
}

func TestThinKeepsARareSolutionAndIsOtherwiseUniform(t *testing.T) {
	random, g := rand.New(rand.NewPCG(1, 2)), &group.Group{}
	for i := range 16 {
		g.Completions = append(g.Completions, rollouts.Completion{LogProb: float64(i)})
	}
	g.Completions[15].Reward = 1
	if thin(g, 16, random) != g {
		t.Error("a small group was changed")
	}
	var chosen [16]int
	for range 4000 {
		kept := thin(g, 4, random).Completions
		if len(slices.Compact(kept)) != 4 {
			t.Fatalf("kept %v", kept)
		}
		for _, c := range kept {
			chosen[int(c.LogProb)]++
		}
	}
	if chosen[15] != 4000 || slices.Min(chosen[:15]) < 700 || slices.Max(chosen[:15]) > 900 {
		t.Errorf("the solution should always be kept, and each other about 800 times: %v", chosen)
	}
}

func TestTheMostTellingCompletionsCarryTheWeightOfTheirSide(t *testing.T) {
	for _, c := range [][2][]float64{
		{{-1, 3, -1, -1, 3, -1, -1, -1}, {-6, 6, 0, 0, 0, 0, 0, 0}},
		{{1, -1, 0, -3, 3}, {0, 0, 0, -4, 4}},
		{{0, 0}, {0, 0}},
	} {
		if got := mostTelling(c[0], 0.125, cmp.Compare); !near(got, c[1]) || !near(mostTelling(c[0], 0, cmp.Compare), c[0]) {
			t.Errorf("%v became %v, want %v", c[0], got, c[1])
		}
	}
}
