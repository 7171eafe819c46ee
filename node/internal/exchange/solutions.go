package exchange

import (
	"cmp"
	"context"
	"slices"

	"starling/node/internal/group"
	"starling/node/internal/library"
	"starling/rollouts"
	"starling/rollouts/tasks"
)

// Solved returns one author's solutions to a question: imported or trusted ones if there are any, and
// otherwise the first that came. It never returns those that the node sampled itself, and is nil if there are no others.
func (x *Exchange) Solved(ctx context.Context, q tasks.Question) *group.Group {
	if q.Split != tasks.Train {
		return nil
	}
	held := x.library.Of(q.Ref)
	for _, trusted := range []bool{true, false} {
		for _, e := range held {
			if x.usable(e) && x.trusts(e) == trusted {
				if g, _ := x.lesson(ctx, e, &q); g != nil {
					return g
				}
			}
		}
	}
	return nil
}

// Taught returns up to n groups of solutions that were imported or are by trusted authors, in order of arrival.
// after is zero at first, and then the next that an earlier call returned. One goroutine at a time may call it.
func (x *Exchange) Taught(ctx context.Context, after uint64, n int) (groups []*group.Group, next uint64) {
	if after > x.library.Last() {
		after = 0 // it is another library's
	}
	if nobody := !x.config.Trust.All && len(x.config.Trust.Authors) == 0; n <= 0 || nobody && x.library.Counts().Imported == 0 {
		return nil, after
	}
	// The cursor stops at the last group, so that an author who is trusted later loses as little as may be.
	if x.untaught.after != after {
		x.untaught = stretch{after, after}
	}
	for e := range x.library.After(x.untaught.upTo) {
		cause := none
		if x.usable(e) && x.trusts(e) && x.checker.screenSource(sourceOf(e.Ref)) == none {
			var g *group.Group
			if g, cause = x.lesson(ctx, e, nil); g != nil {
				groups, x.untaught.after = append(groups, g), e.Number
			} else if ctx.Err() != nil {
				break
			}
		}
		// While the user's reward or environment is down, a round must not wait for it on every entry, and pass them all by.
		if x.untaught.upTo = e.Number; len(groups) == n || cause == rewardFailed || cause == environmentFailed {
			break
		}
	}
	x.allowance.grant(n - len(groups))
	return groups, x.untaught.after
}

// A stretch is the entries of a library whose numbers are above after, and up to upTo.
type stretch struct{ after, upTo uint64 }

// A Solver is a kind of author. The later ones are more to be relied on.
type Solver int

// The solvers.
const (
	Nobody Solver = iota
	Stranger
	TrustedPeer
	Self // or its user, by an import
)

// SolvedBy returns the most reliable of those whose solutions to a question the library has.
// In a swarm, one that members will never be offered does not count.
func (x *Exchange) SolvedBy(ref string) (solver Solver) {
	for _, e := range x.library.Of(ref) {
		switch {
		case x.checker.stale(e), x.Swarm() != "" && !x.ofThisSwarm(e):
		case e.Origin != library.FromPeer:
			return Self
		case x.usable(e) && x.trusts(e):
			solver = TrustedPeer
		case x.usable(e):
			solver = max(solver, Stranger)
		}
	}
	return solver
}

// Library returns the library, for its counts and for a lockstep's checkpoints. Only the exchange adds to it.
func (x *Exchange) Library() *library.Library { return x.library }

// usable reports whether an entry is another's, and from an author that today's settings let in.
func (x *Exchange) usable(e *library.Entry) bool {
	return e.Origin == library.Imported || e.Origin == library.FromPeer && x.authors.listed(e.Author) == none
}

// trusts reports whether an entry's own words may be imitated. Trust in all is trust in this
// swarm's members, and never reaches back to the strangers of a swarm that the home was in before.
func (x *Exchange) trusts(e *library.Entry) bool {
	return e.Origin != library.FromPeer || slices.Contains(x.config.Trust.Authors, e.Author) || x.config.Trust.All && x.ofThisSwarm(e)
}

// Lesson returns any entry's solutions as a group, or nil if today's settings rule them out.
func (x *Exchange) Lesson(ctx context.Context, e *library.Entry) *group.Group {
	if e.Origin != library.Sampled && !x.usable(e) {
		return nil
	}
	g, _ := x.lesson(ctx, e, nil)
	return g
}

// Tasks returns the node's questions, or nil for a seed.
func (x *Exchange) Tasks() *tasks.Set { return x.config.Tasks }

// verifier returns what rebuilds questions and scores solutions for the library.
func (x *Exchange) verifier() *checker { return cmp.Or(x.seedChecker, x.checker) }

// solutionsIn returns an entry's group, and its solutions with the rewards that they earned here.
func solutionsIn(e *library.Entry) (stored rollouts.Group, solutions []rollouts.Completion) {
	stored, _ = rollouts.Reread(e.Block) // if it fails, there are no completions
	for _, s := range e.Right {
		if s.Index >= 0 && s.Index < len(stored.Completions) {
			solutions = append(solutions, rollouts.Completion{Text: stored.Completions[s.Index].Text, Ended: true, Reward: s.Reward})
		}
	}
	return stored, solutions
}

// lesson is Lesson, for an entry whose question may be known already. The cause is that of a failure to score it again.
func (x *Exchange) lesson(ctx context.Context, e *library.Entry, known *tasks.Question) (*group.Group, group.Cause) {
	stored, told := solutionsIn(e)
	g := &group.Group{Foreign: e.Origin == library.FromPeer, Trusted: x.trusts(e), Author: e.Author, Model: stored.Model}
	if known != nil {
		g.Question = *known
	} else if q, cause := x.verifier().rebuild(stored.Question); cause == none {
		g.Question = q
	} else {
		return nil, none
	}
	// Only a replay gives an episode its opening, and a new reward has its own view of what is right.
	if len(told) > 0 && (g.Question.Interactive() || e.Grader != x.checker.graderOf(g.Question)) {
		if e.Origin == library.FromPeer && (x.checker.withholds(g.Question) || g.Question.RunsCommand() && !x.ofThisSwarm(e)) {
			return nil, none
		}
		var cause group.Cause
		if g.Question, told, cause = score(ctx, g.Question, told); cause != none {
			return nil, cause
		}
	}
	for _, s := range solutionsAmong(g.Question, told) {
		g.Completions = append(g.Completions, told[s.Index])
	}
	if len(g.Completions) == 0 {
		return nil, none
	}
	return g, none
}
