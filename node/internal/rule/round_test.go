package rule

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"starling/node/internal/group"
	"starling/rollouts"
	"starling/rollouts/tasks"
)

// anyPupil takes every right completion as its own canonical form.
type anyPupil struct{}

func (anyPupil) Asks(tasks.Source) bool                                 { return true }
func (anyPupil) Canonical(_ tasks.Question, text string) (string, bool) { return text, true }
func (anyPupil) Refuses(tasks.Question, string) group.Cause             { return "" }

func newRound(name string) *Round {
	r, _ := Named(name)
	return &Round{Rule: r, Size: Size{Local: 1, External: 16, Extra: 7, Completions: 8}, Pupil: anyPupil{}}
}

func question(t *testing.T, task string, seed uint64) tasks.Question {
	set, err := tasks.Open(t.Context(), tasks.Config{Tasks: []string{task}})
	if err != nil {
		t.Fatal(err)
	}
	q, err := set.Draw(set.Sources()[0], seed)
	if err != nil {
		t.Fatal(err)
	}
	return q
}

func groupOf(q tasks.Question, rewards ...float64) *group.Group {
	g := &group.Group{Question: q}
	for _, reward := range rewards {
		g.Completions = append(g.Completions, rollouts.Completion{Text: "text", Ended: true, Reward: reward})
	}
	return g
}

func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func TestWhatEachRuleMakesOfATrustedPeersGroup(t *testing.T) {
	contrast := Advantages([]float64{1, 0})
	for name, want := range map[string]string{
		"sapo": fmt.Sprint(contrast, 0), "positive": fmt.Sprint([]float64{contrast[0], 0}, 0), "solved": "[2] 8", "replay": "[2] 8",
	} {
		r, g := newRound(name), groupOf(question(t, "add", 1), 1, 0)
		g.Foreign, g.Trusted = true, true
		if err := r.Admit([]*group.Group{g}, seeded()); err != nil {
			t.Fatal(err)
		}
		var advantages []float64
		for _, target := range r.Foreign[0].Targets {
			advantages = append(advantages, target.Advantage+0)
		}
		if got := fmt.Sprint(advantages, r.Foreign[0].Copies); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
		flawless, unsolved := group.Summary{Size: 8, Right: 8}, group.Summary{Size: 8}
		if r.Wants(flawless) != r.imitates() || r.Wants(unsolved) || !r.Wants(group.Summary{Size: 8, Right: 3, Varied: true}) {
			t.Errorf("%s wants the wrong groups", name)
		}
	}
}

func TestOnlyRareSolutionsToASearchAreKept(t *testing.T) {
	kept := func(task string, usual float64, right int) bool {
		r, q := newRound(Default), question(t, task, 1)
		r.Record = Record{q.Source.String(): {Groups: 1, Reward: usual}}
		g := groupOf(q, slices.Concat(slices.Repeat([]float64{1}, right), make([]float64, 8-right))...)
		_, next, _ := r.Finish([]*group.Group{g}, seeded())
		if len(r.Replayed) != 1 {
			t.Errorf("%d examples, but every solution is imitated once", len(r.Replayed))
		}
		return len(next.Memory) == 1
	}
	if !kept("maze", 0, 8) || !kept("maze", 0.75, 1) || kept("maze", 0.75, 6) || !kept("add", 0.75, 6) {
		t.Error("it should keep a beginner's, a rare one and a known answer, but not a common one")
	}
}

func TestANodeSamplesLessAsPeersSupplyMore(t *testing.T) {
	r, solved := newRound(Default), Example{Group: groupOf(question(t, "maze", 1))}
	var own []int
	for _, solutions := range []int{0, 2, 16, 0} {
		r.Foreign = slices.Repeat([]Example{solved}, solutions)
		for range 100 {
			_, r.State, _ = r.Finish(nil, seeded())
		}
		own = append(own, r.Questions(solutions))
	}
	if !slices.Equal(own, []int{8, 4, 1, 8}) {
		t.Errorf("it samples %v questions", own)
	}
}

func TestAWellSuppliedNodeFetchesOnlyRareSolutionsToASearch(t *testing.T) {
	for name, c := range map[string]struct {
		local         int
		supply, usual float64
		common        bool
	}{
		"short of solutions":             {1, 0.5, 0.2, true},
		"with plenty":                    {1, 4, 0.2, false},
		"a listener":                     {0, 4, 0.2, true},
		"on a task that it never solves": {1, 4, 0, true},
	} {
		r := newRound(Default)
		r.Local, r.Supply, r.Record = c.local, c.supply, Record{"maze:1": {Groups: 1, Reward: c.usual, Searched: true}}
		wants := func(source string, right int) bool {
			return r.Wants(group.Summary{Source: source, Size: 8, Right: right})
		}
		if !wants("maze/1/1", 1) || wants("maze/1/1", 2) != c.common || !wants("add/1/1", 2) {
			t.Error(name)
		}
	}
}

func TestNoOneAnswerFillsTheMemory(t *testing.T) {
	var memory Memory
	for i := range 100 {
		if s := (Solution{Source: "maze:1", Text: []string{"ddrr", fmt.Sprint(i)}[i%2]}); !memory.crowds(s) {
			memory = append(memory, s)
		}
	}
	if len(memory) != 62 {
		t.Errorf("%d solutions kept, of 50 alike and 50 unlike", len(memory))
	}
}

func TestASolutionThatIsNotReplayedStopsCountingAgainstItsAuthor(t *testing.T) {
	memory, rounds := Memory{{Once: true, Uses: 1}}, 1
	for ; len(memory) > 0 && rounds < 100; rounds++ {
		_, memory = memory.rehearse(nil, 0, 64, seeded())
	}
	if rounds != 64 {
		t.Errorf("it counted for %d rounds", rounds)
	}
}

func TestShrunkenAnswersLearnFromTheLongestRightAndTheShortestWrong(t *testing.T) {
	q := question(t, "add", 1)
	written := func(lengths ...int) *group.Group {
		g := groupOf(q, 1, 1, 0, 0, 0, 0, 0, 0)
		for i, length := range lengths {
			g.Completions[i].Text = strings.Repeat("x", length)
		}
		return g
	}
	long, short := written(400, 400, 400, 400, 400, 400, 400, 400), written(20, 300, 200, 250, 30, 90, 100, 110)
	for _, c := range []struct {
		lately      *group.Group
		right, miss int
	}{{long, 0, 2}, {short, 1, 4}} {
		r := newRound(Default)
		r.Record = r.Record.With(slices.Repeat([]*group.Group{long}, recent)).With(slices.Repeat([]*group.Group{c.lately}, recent))
		advantages, err := r.contrast(short)
		if err != nil || advantages[c.right] <= 0 || advantages[c.miss] >= 0 {
			t.Errorf("want completions %d and %d to be trained on, got %v, %v", c.right, c.miss, advantages, err)
		}
	}
}
