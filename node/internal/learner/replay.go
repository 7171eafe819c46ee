package learner

import (
	"math/rand/v2"
	"slices"

	"starling/identity"
	"starling/node/internal/group"
	"starling/node/internal/rule"
)

// solutionOf picks one of a group's solutions.
func (col collector) solutionOf(g *group.Group, random *rand.Rand) (s Solution, solved bool) {
	solutions := col.Scales.Solutions(g)
	if len(solutions) == 0 {
		return s, false
	}
	c := g.Completions[solutions[random.IntN(len(solutions))]]
	s = Solution{Ref: g.Question.Ref, Source: g.Question.Source.String(), Text: c.Text, Reward: c.Reward, Uses: 1}
	if g.Foreign {
		s.Author = g.Author.String()
	}
	return s, true
}

// example weighs a solution as the rule solved does a group in which every completion is right.
// It is nil for a solution that the policy cannot write, or has no room for.
func (l *Learner) example(p Prompt, text string) *Encoded {
	s, fits := l.sampleOf(p, text, true, rule.SolvedWeight)
	if !fits || s.Size() == 0 {
		return nil
	}
	return &Encoded{Prompt: p.Tokens, Samples: slices.Repeat([]Sample{s}, l.Completions)}
}

// strangersShare is the most solutions that one stranger may add to a round. A stranger
// chooses its questions, and one that filled the round would decide what the node learns.
const strangersShare = 2

// learnSolution adds a peer's solution to the batch, in the peer's words only if it is trusted.
func (col collector) learnSolution(g *group.Group, s Solution, random *rand.Rand) (refused group.Cause) {
	if !g.Trusted {
		// Where the answer is known, a stranger adds only its choice of question. A stronger one
		// chooses those that this node cannot yet learn, and they would hold back the rest.
		s.Once = col.Local > 0 && !g.Searched()
		var ok bool
		switch s.Text, ok = col.canonical(g, s.Text); {
		case col.Local > 0 && (col.batch.from(g.Author) >= strangersShare || col.Memory.outweighs(s.Author)):
			return group.OverShare
		case !ok:
			return group.NoCanonicalForm
		case col.Memory.has(s.Ref) || col.batch.fresh.has(s.Ref) || col.Memory.crowds(s):
			return group.SolutionRepeated
		case s.Once && random.Float64() > col.Record.Of(g.Question.Source).Readiness():
			return group.LittleToLearn
		}
	}
	prompt, refused := col.foreignPrompt(g)
	if refused != "" {
		return refused
	}
	if s.example = col.example(prompt, s.Text); s.example == nil {
		return group.CompletionOverlong
	}
	col.batch.Foreign = append(col.batch.Foreign, Encoded{g, s.example.Prompt, s.example.Samples})
	if !g.Trusted || col.checkedWhole(g) {
		col.batch.keep(s)
	}
	return ""
}

func (b *Batch) from(author identity.ID) (groups int) {
	for _, g := range b.Foreign {
		if g.Author == author {
			groups++
		}
	}
	return groups
}

func (b *Batch) keep(s Solution) {
	if !b.fresh.has(s.Ref) {
		b.fresh = append(b.fresh, s)
	}
}

// checkedWhole reports whether a reward vouches for all of a solution. Where a policy writes steps, only
// their last line is checked. A right one may then be luck, and imitating it would teach the policy to guess.
func (col collector) checkedWhole(g *group.Group) bool {
	q := g.Question
	switch {
	case q.AsksForSteps(col.Style) || col.Thinks(q):
		return false
	case q.Interactive() || g.Searched():
		return isGame(q) || !q.Interactive()
	}
	length := 0.0
	for _, c := range g.Completions {
		length += float64(len(c.Text)) / float64(len(g.Completions))
	}
	return !writesSteps(length, q.Target(col.Style))
}

// writesSteps reports whether completions of this mean length are much longer than a bare answer.
func writesSteps(length float64, answer string) bool {
	const slack = 16 // bytes, for "The answer is" and the like
	return length > float64(2*len(answer)+slack)
}

// replay imitates the round's own solutions in place of their groups, where they were checked
// whole, and tops the batch up with earlier ones. Other groups keep their advantages.
func (col collector) replay() {
	random := Stream(col.Seed, "replay", col.batch.Round)
	for _, own := range col.batch.Own {
		s, solved := col.solutionOf(own.Group, random)
		if !solved || !col.checkedWhole(own.Group) {
			continue
		}
		if text, ok := col.canonical(own.Group, s.Text); ok && (own.Searched() || isGame(own.Question)) {
			s.Text = text // so that its own solutions and its peers' teach one form
		}
		if s.example = col.example(Prompt{Question: own.Question, Tokens: own.Prompt}, s.Text); s.example != nil {
			for i := range own.Samples {
				own.Samples[i].Advantage = 0
			}
			col.batch.Replayed = append(col.batch.Replayed, *s.example)
			if !col.common(own.Group) {
				col.batch.keep(s)
			}
		}
	}
	missing := 2*(col.Local+col.StandIns) - len(col.batch.Replayed) - col.relief()
	picked, next := col.Memory.rehearse(col.batch.fresh, missing, random)
	for _, s := range picked {
		col.batch.Replayed = append(col.batch.Replayed, *s.example)
	}
	col.batch.memory = next
}

// common reports whether an own group's solution is not worth keeping. In a search most are soon of that kind, and
// they would crowd the rare ones out of the memory. Each is still imitated once, or the node would lose its easy questions.
func (col collector) common(g *group.Group) bool {
	return g.Searched() && rule.Common(len(col.Scales.Solutions(g)), len(g.Completions), col.Record.Of(g.Question.Source).Reward)
}

// recall encodes restored solutions again. It drops those on questions that the
// node no longer has or now holds out, and its own on tasks that it has left.
func (l *Learner) recall(saved Memory) (memory Memory) {
	for _, s := range saved {
		if p, err := l.Questions.Rebuild(s.Ref); err == nil && (s.foreign() || l.Questions.Asks(p.Source)) {
			if s.example = l.example(p, s.Text); s.example != nil {
				memory = append(memory, s)
			}
		}
	}
	return memory
}

// ForgetPeers drops peers' solutions from the memory, and stops counting on more.
func (l *Learner) ForgetPeers() {
	l.Memory, l.Supply = l.Memory.without(Solution.foreign), 0
}
