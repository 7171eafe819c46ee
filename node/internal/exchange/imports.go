package exchange

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"starling/node/internal/group"
	"starling/node/internal/library"
	"starling/rollouts"
	"starling/rollouts/tasks"
)

// Why Import leaves a solution out.
var (
	ErrHeld   = errors.New("the library has it already")
	ErrEnough = fmt.Errorf("its question has %d imported solutions already", importedEntries)
	ErrWrong  = errors.New("it is not right")
	// ErrCannotKeep holds for any other solution too.
	ErrCannotKeep = errors.New("the library cannot keep it")
)

// importedModel stands where a group names its model.
const importedModel = "imported"

// Question returns the training question that a reference names, as it would be rebuilt for a peer.
func (x *Exchange) Question(claimed rollouts.Question) (tasks.Question, error) {
	q, cause := x.verifier().rebuild(claimed)
	switch {
	case cause == heldOut:
		return q, errors.New("its question is held out")
	case cause != none || x.checker.screenSource(sourceOf(q.Ref)) != none:
		return q, errors.New("its question is none of this home's")
	}
	return q, nil
}

// Import verifies the user's solution to what Question returned, and keeps it as the user's own. An episode's
// text is its transcript, with the reward that it earned here. Nothing is sure to last until SaveImports returns.
func (x *Exchange) Import(ctx context.Context, q tasks.Question, solution rollouts.Completion) error {
	if _, stated := q.RightAt(); !stated {
		return fmt.Errorf("%w: under your own reward, only --right-at says what is right", ErrCannotKeep)
	}
	g := &group.Group{Question: q, Completions: []rollouts.Completion{solution}}
	if !q.Interactive() {
		var err error
		if g.Completions[0].Reward, err = q.Score(ctx, solution.Text, solution.Ended); err != nil {
			return fmt.Errorf("it could not be scored: %w", err)
		}
	}
	right := solutionsAmong(q, g.Completions)
	if len(right) == 0 {
		return ErrWrong
	}
	whole := x.toSign(0, g)
	whole.Model = importedModel
	e, err := x.ownEntry(whole, g, right)
	if err != nil {
		return err
	}
	e.Origin, e.Rank, e.Withheld = library.Imported, importedRank, x.auditor.unrepeatable(g)
	return x.placeImported(e, solution.Text)
}

func (x *Exchange) placeImported(e *library.Entry, text string) (refusal error) {
	for {
		if x.library.Crowded() {
			return fmt.Errorf("%w: it is full of your own and trusted solutions, so raise --max-library", ErrCannotKeep)
		}
		added, err := x.library.Add(e, func(held []*library.Entry) bool {
			refusal = x.refuseImport(text, held)
			return refusal == nil
		})
		if added {
			signal(x.arrived)
		}
		if !errors.Is(err, library.ErrBacklog) {
			return refusal
		}
		if err := x.library.Flush(); err != nil {
			return fmt.Errorf("%w: %w", ErrCannotKeep, err)
		}
	}
}

func (x *Exchange) refuseImport(text string, held []*library.Entry) error {
	imported := 0
	for _, e := range held {
		if !x.ofThisSwarm(e) || x.checker.stale(e) || !x.trusts(e) || e.Origin == library.FromPeer && !x.usable(e) {
			continue
		}
		if _, told := solutionsIn(e); slices.ContainsFunc(told, func(c rollouts.Completion) bool { return c.Text == text }) {
			return ErrHeld
		}
		if e.Origin == library.Imported {
			imported++
		}
	}
	if imported >= importedEntries {
		return ErrEnough
	}
	return nil
}

// SaveImports returns once all that was imported is on the disk.
func (x *Exchange) SaveImports() error { return errors.Join(x.unopened, x.library.Settle()) }
