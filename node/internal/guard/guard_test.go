package guard

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"starling/identity"
	"starling/node/internal/group"
	"starling/node/internal/learner"
	"starling/node/internal/rule"
	"starling/node/internal/sample"
	"starling/rollouts/tasks"
)

// supply is an exchange that always has groups like this one.
type supply struct {
	learner.Exchange
	group *group.Group
}

func (s *supply) Take(n int, _ *rand.Rand) []*group.Group {
	return slices.Repeat([]*group.Group{s.group}, n)
}
func (*supply) Publish(int, *group.Group)    {}
func (*supply) Trained(int, ...*group.Group) {}
func (*supply) Count(group.Cause)            {}

type kept bool

func (k kept) RestoreBest() (bool, error) { return bool(k), nil }

func by(author byte, task string) *group.Group {
	return &group.Group{Author: identity.ID{author}, Question: tasks.Question{Source: tasks.Source{Task: task}}}
}

// grade differs from another by luck up to 0.07.
func grade(add, sort float64) *learner.Grade {
	mean := (add + sort) / 2
	return &learner.Grade{
		Questions: 400, Accuracy: mean, Reward: &mean, Deviation: 0.5, Length: 200, Steps: true,
		Tasks: map[string]float64{"add": add, "sort": sort},
	}
}

func newGuard() *Guard {
	l := &learner.Learner{Settings: learner.Settings{Size: rule.Size{Local: 1}, Rate: 8}}
	l.HeldOut.Before, l.HeldOut.Best, l.Slowdown.Rate = grade(0.3, 0.3), grade(0.6, 0.6), 8
	return &Guard{Exchange: &supply{}, Learner: l, Best: kept(true)}
}

func (g *Guard) see(t *testing.T, now *learner.Grade) Verdict {
	t.Helper()
	g.Learner.HeldOut.Now = now
	v, err := g.Judge()
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func share(g *Guard, author byte) float64 {
	g.Exchange = &supply{group: by(author, "")}
	return float64(len(g.Take(4000, rand.New(rand.NewPCG(1, 1))))) / 4000
}

func TestALoneNodeGoesBackAndSlowsDownAfterALastingOrSteepFall(t *testing.T) {
	for name, c := range map[string]struct {
		scores []float64
		back   int // at which evaluation, or -1
	}{
		"noise":          {[]float64{0.54, 0.54, 0.54}, -1},
		"single dips":    {[]float64{0.5, 0.6, 0.5, 0.58}, -1},
		"a lasting fall": {[]float64{0.5, 0.5}, 1},
		"a steep fall":   {[]float64{0.6, 0.44}, 1},
	} {
		g := newGuard()
		back := slices.IndexFunc(c.scores, func(score float64) bool { return g.see(t, grade(score, score)).WentBack })
		if slowed := g.Learner.SlowedRate() == 4; back != c.back || slowed != (back >= 0) {
			t.Errorf("%s: went back at %d, to a rate of %g", name, back, g.Learner.SlowedRate())
		}
	}
}

func TestANodeThatKeepsFallingStops(t *testing.T) {
	g := newGuard()
	for range mostSlowdowns {
		g.see(t, grade(0, 0))
	}
	g.Learner.HeldOut.Now = grade(0, 0)
	if _, err := g.Judge(); !errors.Is(err, ErrHarm) || g.Learner.SlowedRate() != 1 {
		t.Errorf("at a rate of %g: %v", g.Learner.SlowedRate(), err)
	}
	if g.Learner.Rate = 5; g.Learner.SlowedRate() != 5 {
		t.Error("a rate that the user has changed is slowed too")
	}
	g.Best = kept(false)
	if _, err := g.Judge(); !errors.Is(err, ErrHarm) {
		t.Errorf("with nothing to go back to: %v", err)
	}
}

func TestARestartAfterAStopGoesBackAndKeepsANewRate(t *testing.T) {
	g := newGuard()
	g.Slowdowns, g.Dipped, g.Learner.HeldOut.Now = mostSlowdowns, true, grade(0.5, 0.5)
	if _, err := g.Judge(); !errors.Is(err, ErrHarm) {
		t.Fatal(err)
	}
	g.Learner.Rate = 3
	if v := g.see(t, grade(0.5, 0.5)); !v.WentBack || g.Learner.SlowedRate() != 3 {
		t.Errorf("at a rate of %g: %+v", g.Learner.SlowedRate(), v)
	}
}

func TestASmallExamSeesAFallFromTheStartButNotAnExchangeOfQuestions(t *testing.T) {
	solves := func(first, count int) *learner.Grade {
		outcomes := slices.Repeat([]learner.Outcome{{Samples: 1}}, 28)
		for i := range count {
			outcomes[first+i] = learner.Outcome{Samples: 1, Correct: 1, Reward: 1}
		}
		return learner.Average(outcomes)
	}
	for now, harmed := range map[*learner.Grade]bool{solves(0, 3): true, solves(0, 6): false, solves(8, 3): false} {
		if harm := (learner.HeldOut{Before: solves(0, 8), Now: now}).Harm(); (harm.Text != "") != harmed {
			t.Errorf("%v: %+v", now.Rewards, harm)
		}
	}
}

func TestShorterAnswersAreHarmUnlessTheyAreClearlyBetter(t *testing.T) {
	for score, harm := range map[float64]bool{0.3: true, 0.35: true, 0.6: false} {
		g, now := newGuard(), grade(score, score)
		g.Learner.HeldOut.Best, now.Length = g.Learner.HeldOut.Before, 90
		if v := g.see(t, now); v.WentBack != harm || harm && !strings.Contains(v.Text, "from 200 tokens to 90") {
			t.Errorf("at %g: %+v", score, v)
		}
	}
}

func TestShrinkingAnswersBringTheExamForwardOnce(t *testing.T) {
	g := newGuard()
	g.Learner.HeldOut.Now = grade(0.3, 0.3)
	var due []int
	for round, length := range []int{200, 50, 50, 200, 50, 50, 50, 50, 50, 50, 50} {
		answer := sample.Sample{Spans: []sample.Span{{Tokens: make([]int32, length), Trained: true}}}
		if g.Round(learner.Result{Batch: &learner.Batch{Yield: sample.Yield{Own: []sample.Encoded{{Samples: []sample.Sample{answer}}}}}}) {
			due = append(due, round)
		}
	}
	if !slices.Equal(due, []int{8}) {
		t.Errorf("it asks for an exam after rounds %v", due)
	}
}

func TestPeersAreNotBlamedForAFallThatRecursWithoutThem(t *testing.T) {
	g := newGuard()
	g.Trained(0, by(1, "add"))
	if v := g.see(t, grade(0, 0)); !v.WentBack || v.Blames || share(g, 2) != 0 || g.Learner.SlowedRate() != 8 {
		t.Errorf("it should go back and try alone, at the same rate: %+v", v)
	}
	if v := g.see(t, grade(0, 0)); !v.WentBack || v.Blames || share(g, 1) != 1 || g.Learner.SlowedRate() != 4 {
		t.Errorf("it should go back again and slow down, with its peers: %+v", v)
	}
}

func TestThoseWhoTaughtWhatFellLosePlacesUntilTheScoreHolds(t *testing.T) {
	const culprit, bystander, newcomer = 1, 2, 3
	g := newGuard()
	g.Trained(0, by(culprit, "sort"), by(bystander, "add"))
	g.see(t, grade(0.6, 0.2))
	if v := g.see(t, grade(0.6, 0.6)); !v.Blames || !strings.Contains(v.Text, "from "+identity.ID{culprit}.String()+";") {
		t.Fatalf("after a trial that held: %+v", v)
	}
	for _, want := range []float64{0.25, 0.5, 1} {
		for author, want := range map[byte]float64{culprit: want, newcomer: want, bystander: 1} {
			if got := share(g, author); got < want-0.03 || got > want+0.03 {
				t.Errorf("author %d has %v of its places, not %v", author, got, want)
			}
		}
		for range calm {
			g.see(t, grade(0.6, 0.6))
		}
	}
}
