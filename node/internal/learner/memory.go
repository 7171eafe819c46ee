package learner

import (
	"math/rand/v2"
	"slices"
)

const (
	// memorySize bounds the solutions kept. The oldest make way.
	memorySize = 1024
	// mostUses ends the replay of a node that finds nothing new. It is high because a node that
	// seldom succeeds needs full batches: at 8, the starter did not learn the search tasks.
	mostUses = 64
)

// A Solution is a right completion that the learner imitates.
type Solution struct {
	Ref    string  `json:"ref"`
	Source string  `json:"source"`
	Text   string  `json:"text"`
	Reward float64 `json:"reward"`
	Author string  `json:"author,omitempty"` // of a peer's
	Uses   int     `json:"uses"`
	Once   bool    `json:"once,omitempty"` // never replayed: it counts against its author's share, for mostUses rounds

	example *Encoded // made again after a restart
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
func (m Memory) rehearse(fresh Memory, n int, random *rand.Rand) (picked []Solution, next Memory) {
	next = m.without(func(s Solution) bool { return fresh.has(s.Ref) })
	for _, i := range random.Perm(len(next)) {
		if next[i].Once {
			next[i].Uses++
		} else if len(picked) < n {
			next[i].Uses++
			picked = append(picked, next[i])
		}
	}
	next = append(slices.DeleteFunc(next, func(s Solution) bool { return s.Uses >= mostUses }), fresh...)
	return picked, next[max(0, len(next)-memorySize):]
}

// crowds reports whether one more solution would give its text over a fifth of those on its
// source. A stranger chooses its questions, and may choose only those that one answer solves.
func (m Memory) crowds(added Solution) bool {
	const few = 4
	alike, all := 0, 0
	for _, s := range m {
		if s.Source == added.Source {
			if all++; s.Text == added.Text {
				alike++
			}
		}
	}
	return alike >= max(few, all/5)
}

// outweighs reports whether an author has as much of the memory as the node itself. No stranger gets
// more, a few aside: those let a node that finds nothing take its first steps.
func (m Memory) outweighs(author string) bool {
	const few = 16
	lead := 0
	for _, s := range m {
		switch s.Author {
		case author:
			lead++
		case "":
			lead--
		}
	}
	return lead >= few
}
