package rule

import (
	"math/rand/v2"
	"slices"

	"starling/node/internal/group"
	"starling/rollouts"
)

// Admit adds to Foreign what peers' whole groups teach by contrast. A stranger's words are never
// among it: only its solutions count, in their canonical form.
func (r *Round) Admit(groups []*group.Group, random *rand.Rand) error {
	for _, g := range groups {
		switch {
		case !g.Trusted && !r.Pupil.Asks(g.Question.Source):
			r.Refused = append(r.Refused, group.NotOwnTask)
		case !r.Imitates() || len(solutionsOf(g)) == 0: // or else they come through the library
			if err := r.admitContrast(thin(g, r.Completions, random)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Round) admitContrast(g *group.Group) error {
	advantages, err := r.contrast(g)
	if err != nil {
		return err
	}
	e := Example{Group: g}
	for i, c := range g.Completions {
		advantage, known := advantages[i], true
		switch {
		case !g.Trusted && (advantage <= 0 || !c.Ended):
			continue
		case !g.Trusted:
			c.Text, known = r.checkedWhole(g, c.Text)
		case advantage < 0:
			advantage *= r.PeerMistakes
		}
		if known {
			e.Targets = append(e.Targets, Target{c.Text, c.Ended, advantage})
		} else {
			r.Refused = append(r.Refused, group.NoCanonicalForm)
		}
	}
	if slices.ContainsFunc(e.Targets, func(t Target) bool { return t.Advantage != 0 }) {
		r.Foreign = append(r.Foreign, e)
	}
	return nil
}

// Heed imitates the first of a trusted author's solutions that shows its steps, in that author's words. One that was checked
// whole counts as a group, and may be remembered. A line of reasoning counts as one completion, in this round alone.
func (r *Round) Heed(g *group.Group) {
	shown := slices.IndexFunc(g.Completions, func(c rollouts.Completion) bool { return !r.skipsSteps(g, c.Text, 0) })
	switch {
	case shown < 0:
		r.Refused = append(r.Refused, group.SkipsSteps)
	case !r.remembers(g.Question):
		text := g.Completions[shown].Text
		_, whole := r.checkedWhole(g, text)
		r.imitateForeign(g, text, whole)
	}
}

// Reasoned reports whether any of a trusted author's solutions has steps that its check does not cover.
func (r *Round) Reasoned(g *group.Group) bool {
	return slices.ContainsFunc(g.Completions, func(c rollouts.Completion) bool {
		_, whole := r.checkedWhole(g, c.Text)
		return !whole
	})
}

// Inherit takes a peer's solution to a question that the node has drawn, and reports whether that spares it sampling the question.
// Only a solution that was checked whole does. This is the only way in for a stranger's: whatever it chooses
// to solve, and under however many keys, the node trains only on questions that it drew itself.
func (r *Round) Inherit(g *group.Group) (solved bool) {
	written := g.Completions[0].Text
	text, whole := r.checkedWhole(g, written)
	switch {
	case !whole && !g.Trusted:
		r.Refused = append(r.Refused, group.NoCanonicalForm)
		return false
	case !whole || r.remembers(g.Question):
		return whole
	case g.Trusted:
		text = written
	case r.Memory.crowds(newSolution(g, text)):
		r.Refused = append(r.Refused, group.SolutionRepeated)
		return false
	}
	return r.imitateForeign(g, text, true)
}

func (r *Round) imitateForeign(g *group.Group, text string, whole bool) (fits bool) {
	if refused := r.Pupil.Refuses(g.Question, text); refused != "" {
		r.Refused = append(r.Refused, refused)
		return false
	}
	copies := 1
	if whole {
		copies = r.Completions
	}
	// Only the author knows how hard a solution was to find, and may lie. So it counts as being as easy as the node's usual one.
	if usual := r.Record.Of(g.Question.Source).Reward; whole && usual*usual <= r.Easy {
		r.remember(newSolution(g, text))
	}
	r.Foreign = append(r.Foreign, r.imitation(g, text, copies))
	return true
}
