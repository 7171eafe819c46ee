package exchange

import (
	"context"
	"time"
)

// usualGroup is the number of completions in most groups. Peers' groups get only as many turns
// as keep the reward workers busy, so that the round's own never queue behind many.
const usualGroup = 8

// awaitTurn waits for a turn with the reward command, for a quarter of the time that is left.
// A group that waited longer would run out of time half scored, and waste its turn.
func (c *checker) awaitTurn(ctx context.Context) bool {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/4)
		defer cancel()
	}
	select {
	case c.commandTurns <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}
