package rule

import (
	"math/rand/v2"
	"slices"

	"starling/node/internal/group"
	"starling/rollouts/tasks/kind"
)

// Admit adds to Foreign what peers' groups have to teach. A stranger's words are never
// among it: only its solutions count, in their canonical form.
func (r *Round) Admit(groups []*group.Group, random *rand.Rand) error {
	for _, g := range groups {
		var refused group.Cause
		switch solutions := solutionsOf(g); {
		case !g.Trusted && !r.Pupil.Asks(g.Question.Source):
			refused = group.NotOwnTask
		case !r.imitates() || len(solutions) == 0:
			if err := r.admitContrast(thin(g, r.Completions, random)); err != nil {
				return err
			}
		case g.Trusted:
			refused = r.imitateTrusted(g, solutions, random)
		default:
			refused = r.imitateStranger(g, solutions[random.IntN(len(solutions))], random)
		}
		if refused != "" {
			r.Refused = append(r.Refused, refused)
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

// imitateTrusted imitates a solution in its author's own words. One that was checked whole counts
// as a group, and is remembered. A line of reasoning counts as one completion, in this round alone.
func (r *Round) imitateTrusted(g *group.Group, solutions []string, random *rand.Rand) (refused group.Cause) {
	solutions = slices.DeleteFunc(solutions, func(text string) bool { return r.skipsSteps(g, text, 0) })
	if len(solutions) == 0 {
		return group.SkipsSteps
	}
	text, copies := solutions[random.IntN(len(solutions))], 1
	if refused = r.Pupil.Refuses(g.Question, text); refused != "" {
		return refused
	}
	if _, whole := r.checkedWhole(g, text); whole {
		copies = r.Completions
		r.remember(newSolution(g, text))
	}
	r.Foreign = append(r.Foreign, r.imitation(g, text, copies))
	return ""
}

// A stranger chooses which questions it solves. These limits keep it from deciding what a node learns.
const (
	strangersShare = 2  // solutions that one may add to a round
	strangersLead  = 16 // how many more of the remembered solutions may be one stranger's than the node's own
	fewAlike       = 4  // solutions of one text that a source may always have...
	mostAlike      = 5  // ...beyond which they may be one in so many
)

func (r *Round) imitateStranger(g *group.Group, completion string, random *rand.Rand) (refused group.Cause) {
	text, whole := r.checkedWhole(g, completion)
	s, samples := newSolution(g, text), r.Local > 0
	// Where the answer is known, a stranger adds only its choice of question. A stronger one
	// chooses those that this node cannot yet learn, and they would hold back the rest.
	s.Once = samples && g.Question.Kind() != kind.Search
	switch {
	case samples && (r.from(s.Author) >= strangersShare || r.Memory.lead(s.Author) >= strangersLead):
		return group.OverShare
	case !whole:
		return group.NoCanonicalForm
	case r.Memory.has(s.Ref) || r.fresh.has(s.Ref) || r.Memory.crowds(s):
		return group.SolutionRepeated
	case s.Once && random.Float64() > r.Record.Of(g.Question.Source).Readiness():
		return group.LittleToLearn
	}
	if refused = r.Pupil.Refuses(g.Question, text); refused == "" {
		r.Foreign = append(r.Foreign, r.imitation(g, text, r.Completions))
		r.remember(s)
	}
	return refused
}

// from counts an author's examples in this round.
func (r *Round) from(author string) (examples int) {
	for _, e := range r.Foreign {
		if e.Author.String() == author {
			examples++
		}
	}
	return examples
}
