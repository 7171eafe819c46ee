package exchange

import (
	"context"
	"math"

	"starling/node/internal/group"
	"starling/node/internal/library"
	"starling/rollouts"
	"starling/rollouts/tasks"
)

const (
	// unverified is the Grader of an entry that a seed took on its author's word.
	unverified = 0
	// unverifiedEntries is how many strangers' a seed keeps for one row. They never stand in the way of a verified one.
	unverifiedEntries = 3
)

// newSeedChecker returns what verifies solutions for a seed. That takes no model: any set of tasks can
// rebuild a built-in question, and a row with a plain answer proves itself by its hash.
func newSeedChecker() (*checker, error) {
	set, err := tasks.Open(context.Background(), tasks.Config{Tasks: []string{"add"}})
	if err != nil {
		return nil, err
	}
	return newChecker(Config{Tasks: set, PeerQuestions: true}), nil
}

// seedsEntry verifies a group if a seed can. What it cannot, it takes on the word of a trusted author or,
// for a row, of anyone: members check everything again, and read only the rows that they have.
func (x *Exchange) seedsEntry(ctx context.Context, signed *rollouts.Signed) (*library.Entry, group.Cause) {
	v, cause := x.verify(ctx, signed, true)
	isRow := sourceOf(signed.Question.Ref) == rowSource
	e := x.entryFor(signed, v.right)
	switch {
	case cause == none && len(v.right) > 0:
		e.Grader = tagVersion
	// A row's verifier may depend on the other rows of its file, which are not here.
	case isRow && (cause == none || cause == absentData), cause == unknownTask && x.config.Trust.covers(signed.Author):
		e.Grader, e.Right = unverified, claimedBest(signed.Completions)
	case cause != none:
		return nil, cause
	}
	return e, none
}

// claimedBest returns the completions to which their author gives its highest reward.
func claimedBest(completions []rollouts.Completion) []library.Solution {
	best := math.SmallestNonzeroFloat64
	for _, c := range completions {
		if c.Ended {
			best = max(best, c.Reward)
		}
	}
	return reaching(best, 0, completions)
}
