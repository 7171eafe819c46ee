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
		if r.Imitates() {
			r.Heed(g)
		}
		var advantages []float64
		for _, target := range r.Foreign[0].Targets {
			advantages = append(advantages, target.Advantage+0)
		}
		if got := fmt.Sprint(advantages, r.Foreign[0].Copies); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
		flawless, unsolved, mixed := group.Summary{Size: 8, Right: 8}, group.Summary{Size: 8}, group.Summary{Size: 8, Right: 3, Varied: true}
		verified := r.Wants(mixed)
		if r.OwnReward = true; len(r.Foreign) != 1 || verified == r.Imitates() || r.Wants(flawless) || r.Wants(unsolved) || !r.Wants(mixed) {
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
	r := newRound(Default)
	if own := []int{r.Questions(0), r.Questions(2), r.Questions(16)}; !slices.Equal(own, []int{8, 4, 1}) {
		t.Errorf("it samples %v questions", own)
	}
}

func TestMembersReadOneListInOrdersOfTheirOwn(t *testing.T) {
	source := tasks.Source{Task: "maze", Level: 1}
	read := func(swarm string, member uint64) (seeds []uint64) {
		r, random := newRound(Default), rand.New(rand.NewPCG(member, 0))
		for r.Swarm = swarm; len(seeds) < 4000; {
			seeds = append(seeds, r.Next(source, random))
		}
		return seeds
	}
	shared := func(a, b []uint64) int {
		return len(slices.DeleteFunc(slices.Clone(a), func(seed uint64) bool { return !slices.Contains(b, seed) }))
	}
	first, second := read("lab", 1), read("lab", 2)
	if distinct := len(slices.Compact(slices.Sorted(slices.Values(first)))); distinct != len(first) {
		t.Errorf("only %d questions are distinct", distinct)
	}
	if all, early := shared(first, second), shared(first[:8], second[:8]); all < 3600 || early > 3 {
		t.Errorf("two members share %d questions, and %d of their first round's", all, early)
	}
	if shared(first, read("other", 1))+shared(read("", 1), read("", 2)) > 0 {
		t.Error("nodes that are not in one swarm drew the same questions")
	}
}

func TestAMemberTriesAsManyUnsolvedQuestionsAsItGetsRight(t *testing.T) {
	source := question(t, "countdown", 1).Source
	for reward, want := range map[float64]float64{0: 1.0 / 3, 0.2: 1.0 / 3, 0.8: 0.8, 1: 1} {
		r, random, share := newRound("replay"), seeded(), 0.0
		r.Swarm, r.Record = "lab", Record{source.String(): {Groups: 1, Reward: reward}}
		for range 2000 {
			if r.Tries(source, random) {
				share += 1.0 / 2000
			}
		}
		if share < want-0.04 || share > want+0.04 {
			t.Errorf("with a mean reward of %v it tries %.2f of them", reward, share)
		}
	}
}

func TestABookmarkMovesOnlyPastWhatIsTaken(t *testing.T) {
	r, source := newRound(Default), tasks.Source{Task: "maze", Level: 1}
	r.Swarm = "lab"
	first := r.Next(source, seeded())
	saved := r.State
	if r.Seek(source, 5, seeded(), func(uint64) bool { return false }) {
		t.Error("nothing was taken")
	}
	second := r.Next(source, seeded())
	if r.State = saved; second == first || r.Next(source, seeded()) != second {
		t.Error("the saved bookmark has moved, or the search that found nothing moved it")
	}
	r.Swarm = "other"
	if seed := r.Next(source, seeded()); uint32(seed) != uint32(first) {
		t.Errorf("in another swarm it begins at position %d", uint32(seed))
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

func TestAPeersSolutionIsRememberedOnlyWhileTheNodeSeldomFindsOne(t *testing.T) {
	for usual, remembered := range map[float64]int{0.2: 1, 0.5: 0} {
		r, g := newRound(Default), groupOf(question(t, "maze", 1), 1)
		g.Foreign, r.Record = true, Record{"maze:1": {Groups: 1, Reward: usual}}
		solved := r.Inherit(g)
		if _, next, _ := r.Finish(nil, seeded()); !solved || len(r.Foreign) != 1 || len(next.Memory) != remembered {
			t.Errorf("at a usual reward of %g, %d are imitated and %d remembered", usual, len(r.Foreign), len(next.Memory))
		}
	}
}
