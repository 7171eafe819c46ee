package learner

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"starling/engine"
	"starling/node/internal/group"
	"starling/rollouts"
	"starling/rollouts/tasks"
)

const (
	// mostLookups bounds a round's questions to the library, where nearly all are solved and remembered already.
	mostLookups = 64
	// longestGap is how many unsolved questions in a row a node that samples nothing takes for the end of the swarm's work.
	longestGap = 128
)

// read adds the library's solutions to a batch, and draws the questions that are left for the node to sample.
func (l *Learner) read(ctx context.Context, b *Batch, random *rand.Rand) error {
	plan, admitted := b.plan, len(b.plan.Foreign)
	open := func() bool { return l.exchange != nil && plan.Imitates() && plan.Room() > 0 }
	solutionTo := func(q tasks.Question) *group.Group {
		if q.RunsCommand() { // it has no solution that is checked whole, and looking one up would replay it in the user's environment
			return nil
		}
		return l.exchange.Solved(ctx, q)
	}
	inherit := func(solved *group.Group) bool { return solved != nil && plan.Inherit(solved) }
	if open() {
		var taught []*group.Group
		taught, plan.Bookmark.Taught = l.exchange.Taught(ctx, plan.Bookmark.Taught, plan.Room())
		for _, g := range taught {
			if len(g.Completions) > 1 && plan.Reasoned(g) {
				if err := b.pupil.likeliestFirst(ctx, g); err != nil {
					return err
				}
			}
			plan.Heed(g)
		}
	}

	lookups, from := 0, l.Questions
	for len(b.unsolved) < plan.Questions(len(b.Foreign)+len(plan.Foreign)-admitted) {
		drawn, unfit, err := l.draw(from, plan, 1, random)
		if err != nil {
			return err
		}
		b.Unfit = cmp.Or(unfit, b.Unfit)
		lookups++
		from = l.Questions
		switch q := drawn[0]; {
		case open() && lookups <= mostLookups && inherit(solutionTo(q)):
		case plan.Tries(q.Source, random):
			b.unsolved = append(b.unsolved, q)
		default:
			// More questions are left to others where the node is weak. That task must not lose its turn by it.
			from = l.Questions.only(q.Source)
		}
	}
	// A node that samples nothing passes over what is unsolved. It reads past a solution that it cannot use, as past any other.
	for sources := slices.Clone(l.Questions.Sources); l.Local == 0 && open() && len(sources) > 0 && lookups < mostLookups; lookups++ {
		i := random.IntN(len(sources))
		if !plan.Seek(sources[i], longestGap, random, func(seed uint64) bool {
			q, err := l.Questions.Set.Draw(sources[i], seed)
			if err != nil {
				return false
			}
			solved := solutionTo(q)
			inherit(solved)
			return solved != nil
		}) {
			sources = slices.Delete(sources, i, i+1)
		}
	}

	b.Foreign = append(b.Foreign, b.pupil.encode(plan.Foreign[admitted:])...)
	for _, cause := range plan.Refused {
		l.count(cause)
	}
	return nil
}

// likeliestFirst orders a teacher's lines of reasoning by how likely this policy finds each token of them.
// A pupil learns faster from a solution within its reach than from one that it would never have written.
func (p pupil) likeliestFirst(ctx context.Context, g *group.Group) error {
	asked := p.question(g.Question)
	if asked.refused != "" {
		return nil // which the rule finds too, and counts
	}
	surprise := map[string]float64{}
	for _, c := range g.Completions {
		s, fits := p.sampleOf(g.Question, c.Text, true)
		if surprise[c.Text] = surpriseLimit; !fits || s.Len() == 0 {
			continue
		}
		scored := engine.Group{Prompt: asked.prompt}
		addSample(&scored, s, 1)
		logProbs, err := p.Policy.Score(ctx, []engine.Group{scored}, 1)
		if err != nil {
			return err
		}
		surprise[c.Text] = 0
		for _, logProb := range written(s, logProbs[0][0]) {
			surprise[c.Text] -= float64(logProb) / float64(s.Len())
		}
	}
	g.Completions = slices.SortedStableFunc(slices.Values(g.Completions), func(a, b rollouts.Completion) int {
		return cmp.Compare(surprise[a.Text], surprise[b.Text])
	})
	return nil
}
