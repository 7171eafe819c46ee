package rule

import (
	"math/rand/v2"
	"slices"

	"starling/node/internal/group"
	"starling/rollouts/tasks"
)

// memorySize bounds the solutions kept. The oldest make way.
const memorySize = 1024

// A Solution is a right completion that was checked whole.
type Solution struct {
	Ref    string `json:"ref"`
	Source string `json:"source"`
	Text   string `json:"text"`
	Author string `json:"author,omitempty"` // of a peer's
	Uses   int    `json:"uses"`

	question *tasks.Question // rebuilt after a restart
}

func newSolution(g *group.Group, text string) Solution {
	s := Solution{Ref: g.Question.Ref, Source: g.Question.Source.String(), Text: text, Uses: 1, question: new(g.Question)}
	if g.Foreign {
		s.Author = g.Author.String()
	}
	return s
}

func (s Solution) foreign() bool { return s.Author != "" }

// A Memory holds at most one solution to a question, oldest first. Its methods leave it unchanged.
type Memory []Solution

func (m Memory) has(ref string) bool {
	return slices.ContainsFunc(m, func(s Solution) bool { return s.Ref == ref })
}

func (m Memory) without(unwanted func(Solution) bool) Memory {
	return slices.DeleteFunc(slices.Clone(m), unwanted)
}

// rehearse picks up to n solutions at random, other than those that the fresh ones replace. It
// returns them, and the memory once they and the fresh ones have been used.
func (m Memory) rehearse(fresh Memory, n, mostUses int, random *rand.Rand) (picked []Solution, next Memory) {
	next = m.without(func(s Solution) bool { return fresh.has(s.Ref) })
	for _, i := range random.Perm(len(next))[:min(max(n, 0), len(next))] {
		next[i].Uses++
		picked = append(picked, next[i])
	}
	next = append(slices.DeleteFunc(next, func(s Solution) bool { return s.Uses >= mostUses }), fresh...)
	return picked, next[max(0, len(next)-memorySize):]
}

const (
	fewAlike  = 4 // solutions of one text that a source may always have...
	mostAlike = 5 // ...beyond which they may be one in so many
)

// crowds reports whether one more solution would give its text too large a share of those on its
// source. A stranger may solve only the questions that one answer solves.
func (m Memory) crowds(added Solution) bool {
	alike, all := 0, 0
	for _, s := range m {
		if s.Source == added.Source {
			if all++; s.Text == added.Text {
				alike++
			}
		}
	}
	return alike >= max(fewAlike, all/mostAlike)
}
