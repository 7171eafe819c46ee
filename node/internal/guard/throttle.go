package guard

import (
	"context"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"starling/node/internal/group"
	"starling/node/internal/learner"
	"starling/rollouts/tasks"
)

const (
	// Each fall quarters a suspect's share, and so many evaluations without one double it again.
	penalty, calm = 2, 4
	// mostHalvings leaves a suspect one group in 64, so that its return is never ruled out.
	mostHalvings = 6
	// maxAuthors bounds the authors told apart. Keys are free, so the rest count as newcomers.
	maxAuthors = 256

	// Throttled is the cause under which the groups that are held back are counted.
	Throttled group.Cause = "throttled"
)

// A Throttle holds back some of the groups of authors who seem to do harm. One trial cannot prove that, so it is
// cheap to be wrong with: a suspect loses places and not its standing, and wins them back while the score holds.
type Throttle struct {
	Halvings  map[string]int `json:"halvings,omitempty"`  // of each author's share
	Newcomers int            `json:"newcomers,omitempty"` // likewise, for any other: a suspect may take a new key
	Calm      int            `json:"calm,omitempty"`      // evaluations since a share last changed
}

// Throttles reports whether any author's groups are being held back.
func (s Throttle) Throttles() bool { return s.Newcomers > 0 }

func (s Throttle) halvings(author string) int {
	if n, known := s.Halvings[author]; known {
		return n
	}
	return s.Newcomers
}

// holdsBack reports whether a group is beyond its author's share.
func (g *Guard) holdsBack(offered *group.Group, random *rand.Rand) bool {
	if g.OnTrial == nil && (!g.Throttles() || random.IntN(1<<g.halvings(offered.Author.String())) == 0) {
		return false
	}
	g.Count(Throttled)
	return true
}

func (g *Guard) holdsBackSolution(solved *group.Group) bool {
	return solved.Foreign && g.holdsBack(solved, learner.Stream(g.Learner.Seed, solved.Question.Ref, g.Learner.Round))
}

// Take leaves out the suspects' groups beyond their share.
func (g *Guard) Take(n int, random *rand.Rand) []*group.Group {
	return slices.DeleteFunc(g.Exchange.Take(n, random), func(taken *group.Group) bool { return g.holdsBack(taken, random) })
}

// Solved does likewise.
func (g *Guard) Solved(ctx context.Context, q tasks.Question) *group.Group {
	if solved := g.Exchange.Solved(ctx, q); solved != nil && !g.holdsBackSolution(solved) {
		return solved
	}
	return nil
}

// Taught does likewise. During a trial it keeps its place, so that a teacher who is cleared has lost nothing.
func (g *Guard) Taught(ctx context.Context, after uint64, n int) (groups []*group.Group, next uint64) {
	if g.OnTrial != nil {
		return nil, after
	}
	groups, next = g.Exchange.Taught(ctx, after, n)
	return slices.DeleteFunc(groups, g.holdsBackSolution), next
}

// Publish counts the node's own groups.
func (g *Guard) Publish(round int, own *group.Group) {
	g.own++
	g.Exchange.Publish(round, own)
}

// Trained notes who taught what.
func (g *Guard) Trained(round int, groups ...*group.Group) {
	if g.taught == nil {
		g.taught = map[string][]string{}
	}
	for _, trained := range groups {
		g.foreign++
		author, task := trained.Author.String(), trained.Question.Source.Task
		if taught, known := g.taught[author]; (known || len(g.taught) < maxAuthors) && !slices.Contains(taught, task) {
			g.taught[author] = append(taught, task)
		}
	}
	g.Exchange.Trained(round, groups...)
}

// suspects are the authors who taught the task that fell furthest. If none did, the harm came from other tasks, and all are.
// There are none if peers' groups were so few that the node's own training is the likelier cause.
func (g *Guard) suspects() []string {
	now, best := g.Learner.HeldOut.Now, g.Learner.HeldOut.Best
	if best == nil || 10*g.foreign <= g.own {
		return nil
	}
	worst, furthest := "", math.Inf(-1)
	for _, task := range slices.Sorted(maps.Keys(best.Tasks)) {
		if fall := best.Tasks[task] - now.Tasks[task]; fall > furthest {
			worst, furthest = task, fall
		}
	}
	all := slices.Sorted(maps.Keys(g.taught))
	if some := slices.DeleteFunc(slices.Clone(all), func(author string) bool { return !slices.Contains(g.taught[author], worst) }); len(some) > 0 {
		return some
	}
	return all
}

func (g *Guard) throttle(suspects []string) {
	next := Throttle{Halvings: map[string]int{}, Newcomers: min(g.Newcomers+penalty, mostHalvings)}
	for author := range g.taught {
		next.Halvings[author] = g.halvings(author)
	}
	for _, author := range suspects {
		next.Halvings[author] = min(g.halvings(author)+penalty, mostHalvings)
	}
	g.Throttle = next
}

func (g *Guard) relax() {
	if g.Calm++; g.Calm < calm {
		return
	}
	next := Throttle{Halvings: map[string]int{}, Newcomers: max(g.Newcomers-1, 0)}
	for author, n := range g.Halvings {
		if next.Throttles() {
			next.Halvings[author] = max(n-1, 0)
		}
	}
	g.Throttle = next
}
