package rule

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"starling/node/internal/group"
	"starling/rollouts/tasks"
	"starling/rollouts/tasks/kind"
)

// A Pupil is what a rule must know of the policy that it teaches. Its methods are pure.
type Pupil interface {
	// Asks reports whether the node draws questions from a source itself.
	Asks(tasks.Source) bool
	// Canonical writes a right completion's solution in the pupil's own form, with nothing else.
	// There is none where the pupil is asked to reason, or to think first.
	Canonical(q tasks.Question, completion string) (string, bool)
	// Refuses says why the pupil could not have written a text, or returns "".
	Refuses(q tasks.Question, text string) group.Cause
}

// An Example is what to train on for one group's question, beyond the tokens that the policy sampled itself.
type Example struct {
	*group.Group
	Targets []Target
	// Copies is how many times the target counts, if it is a solution to imitate. It is 0 in a contrast.
	Copies int
}

// A Target is a text that the policy moves towards or, if its advantage is negative, away from.
type Target struct {
	Text      string
	Ended     bool
	Advantage float64
}

// A Round works out what one round learns from. Call Admit with the peers' whole groups, and Heed with trusted solutions.
// Then draw so many Questions, sample those whose solution it cannot Inherit, and call Finish with the node's own groups.
type Round struct {
	Rule
	Size
	State
	Pupil     Pupil
	Swarm     string // its ID; empty for a lone node
	OwnReward bool   // the user's own program scores some of the questions

	Foreign  []Example     // from peers' groups
	Replayed []Example     // the node's own solutions, and remembered ones
	Refused  []group.Cause // why peers' groups, or completions, were left out

	fresh Memory // the solutions that this round found or was sent
}

// Finish returns the advantages of the node's own completions, and the state once the round has been learnt from.
// Solutions that were checked whole are imitated in place of their groups, and remembered ones top the round up.
func (r *Round) Finish(own []*group.Group, random *rand.Rand) (advantages [][]float64, next State, err error) {
	for _, g := range own {
		weights := make([]float64, len(g.Completions))
		if !r.replays() || !r.imitateOwn(g, random) {
			if weights, err = r.contrast(g); err != nil {
				return nil, next, err
			}
		}
		advantages = append(advantages, weights)
	}
	next = State{Record: r.Record.With(own), Bookmark: r.Bookmark}
	if r.replays() {
		var picked []Solution
		picked, next.Memory = r.Memory.rehearse(r.fresh, 2*(r.Local+r.Extra)-len(r.Replayed)-len(r.Foreign), r.Uses, random)
		for _, s := range picked {
			r.Replayed = append(r.Replayed, r.imitation(&group.Group{Question: *s.question, Foreign: s.Author != ""}, s.Text, r.Completions))
		}
	}
	return advantages, next, nil
}

// contrast checks what it returns, since that may be an embedder's.
func (r *Round) contrast(g *group.Group) ([]float64, error) {
	if r.weigh == nil {
		advantages := Advantages(g.Rewards())
		return mostTelling(advantages, r.Telling, r.preference(g, advantages)), nil
	}
	advantages := r.weigh(g)
	notFinite := func(x float64) bool { return math.IsNaN(x) || math.IsInf(x, 0) }
	if len(advantages) != len(g.Completions) || slices.ContainsFunc(advantages, notFinite) {
		return nil, fmt.Errorf("the learning rule must give a finite advantage for each of %d completions, and gave %v",
			len(g.Completions), advantages)
	}
	return advantages, nil
}

// preference says which of two completions with equal rewards is the better one to train on. Usually neither is.
// But a model that is seldom right earns as much by guessing as by working, and drifts towards short answers. Once they have
// shrunk, it learns from its longest right completion and its shortest wrong one. The reward still decides which is which.
func (r *Round) preference(g *group.Group, advantages []float64) func(a, b int) int {
	if !r.Record.Of(g.Question.Source).shrunk() {
		return func(int, int) int { return 0 }
	}
	worth := func(i int) float64 { return advantages[i] * float64(len(g.Completions[i].Text)) }
	return func(a, b int) int { return cmp.Compare(worth(b), worth(a)) }
}

// imitateOwn imitates one of a group's solutions, if that was checked whole.
func (r *Round) imitateOwn(g *group.Group, random *rand.Rand) (imitated bool) {
	solutions := solutionsOf(g)
	if len(solutions) == 0 {
		return false
	}
	written := solutions[random.IntN(len(solutions))]
	text, whole := r.checkedWhole(g, written)
	if g.Question.Kind() == kind.Known {
		text = written // in a search the canonical form is kept, so that the node's solutions and its peers' teach one form
	}
	if !whole || r.Pupil.Refuses(g.Question, text) != "" {
		return false
	}
	r.Replayed = append(r.Replayed, r.imitation(g, text, r.Completions))
	// In a search most solutions are soon easy, and they would crowd the rare ones out of the memory.
	if g.Question.Kind() != kind.Search || ease(len(solutions), len(g.Completions), r.Record.Of(g.Question.Source).Reward) <= r.Easy {
		r.remember(newSolution(g, text))
	}
	return true
}

// solutionsOf lists the texts that one of Starling's own verifiers found right. The
// user's own reward has no such mark, so its groups always teach by contrast.
func solutionsOf(g *group.Group) (texts []string) {
	for _, c := range g.Completions {
		if c.Ended && c.Reward >= 1 && !g.Question.RunsCommand() {
			texts = append(texts, c.Text)
		}
	}
	return texts
}

// checkedWhole returns a right completion in its canonical form, and whether that leaves out no
// steps: neither the completion's own, nor those that the policy usually writes.
func (r *Round) checkedWhole(g *group.Group, completion string) (text string, whole bool) {
	text, ok := r.Pupil.Canonical(g.Question, completion)
	if g.Foreign && !g.Trusted { // a stranger's steps are never learnt anyway
		return text, ok && !r.skipsSteps(g, text, 0)
	}
	return text, ok && !r.skipsSteps(g, text, float64(len(completion)))
}

// skipsSteps reports whether a text is much shorter than a given length, or than the answers that are usual on its question.
func (r *Round) skipsSteps(g *group.Group, text string, length float64) bool {
	q := g.Question
	if q.Interactive() { // its length is in its turns, not in their words
		return false
	}
	length = max(length, r.Record.Of(q.Source).Length)
	if !g.Foreign || g.Trusted {
		length = max(length, group.StepsLength(q, g.Completions))
	}
	return float64(len(text)) < r.Brevity*length
}

// imitation returns the example that teaches one solution to a group's question.
func (r *Round) imitation(g *group.Group, text string, copies int) Example {
	return Example{g, []Target{{text, true, r.Imitation}}, copies}
}

func (r *Round) remembers(q tasks.Question) bool { return r.fresh.has(q.Ref) || r.Memory.has(q.Ref) }

func (r *Round) remember(s Solution) {
	if !r.fresh.has(s.Ref) {
		r.fresh = append(r.fresh, s)
	}
}

// Recall rebuilds the questions of a restored memory. It drops the solutions that the node would not keep now.
func (r *Round) Recall(rebuild func(ref string) (tasks.Question, error)) (memory Memory) {
	for _, s := range r.Memory {
		q, err := rebuild(s.Ref)
		if err != nil || !s.foreign() && !r.Pupil.Asks(q.Source) {
			continue
		}
		if _, whole := r.Pupil.Canonical(q, s.Text); whole && r.Pupil.Refuses(q, s.Text) == "" {
			s.question = &q
			memory = append(memory, s)
		}
	}
	return memory
}
