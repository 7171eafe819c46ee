package testnet

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// A Limit ends a testnet at whichever of its parts comes first. Zero is no limit.
type Limit struct {
	Rounds   int           // of each node, earlier runs included
	Duration time.Duration // from the first evaluation to the end of the last
}

var (
	starterLimit = Limit{Rounds: 1500, Duration: 40 * time.Second}
	realLimit    = Limit{Duration: 18 * time.Minute}
)

func (c Config) limit() Limit {
	switch {
	case c.Node.Rounds != 0 || c.Node.SupervisedOnly || c.Duration != 0:
		return Limit{c.Node.Rounds, c.Duration}
	case c.allStarters():
		return starterLimit
	}
	return realLimit
}

// Train runs the nodes until the limit is reached or ctx ends. They stay connected afterwards.
// Listeners have nothing more to hear when the others have finished, and finish then too.
func (t *Testnet) Train(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	var making sync.WaitGroup
	making.Add(t.makers)
	for i, n := range t.Nodes {
		group.Go(func() error {
			if i < t.makers {
				defer making.Done()
			}
			if err := n.Run(ctx); err != nil {
				return fmt.Errorf("node %d: %w", i+1, err)
			}
			return nil
		})
	}
	go func() {
		making.Wait()
		t.finish()
	}()
	if t.Limit.Duration > 0 {
		go t.finishWithin(ctx, t.Limit.Duration)
	}
	return group.Wait()
}

// finishWithin leaves as long for the last evaluation as the first one took.
func (t *Testnet) finishWithin(ctx context.Context, duration time.Duration) {
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, duration)
	defer cancel()
	for _, n := range t.Nodes {
		await(ctx, func() bool { return n.Summary().HeldOutBefore != nil || n.Summary().Rounds > 0 })
	}
	select {
	case <-time.After(duration - 2*time.Since(start)):
	case <-ctx.Done():
	}
	t.finish()
}

func (t *Testnet) finish() {
	for _, n := range t.Nodes {
		n.Finish()
	}
}
