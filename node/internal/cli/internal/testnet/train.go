package testnet

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"starling/node/internal/daemon"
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

// train runs the nodes, of which the first so many make groups. The rest have
// nothing more to hear when those have finished, and finish then too.
func train(ctx context.Context, nodes []*daemon.Node, makers int, duration time.Duration) error {
	group, ctx := errgroup.WithContext(ctx)
	var making sync.WaitGroup
	making.Add(makers)
	for i, n := range nodes {
		group.Go(func() error {
			if i < makers {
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
		finish(nodes)
	}()
	if duration > 0 {
		go finishWithin(ctx, nodes, duration)
	}
	return group.Wait()
}

// finishWithin leaves as long for the last evaluation as the first one took.
func finishWithin(ctx context.Context, nodes []*daemon.Node, duration time.Duration) {
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, duration)
	defer cancel()
	for _, n := range nodes {
		await(ctx, func() bool { return n.Summary().HeldOutBefore != nil || n.Summary().Rounds > 0 })
	}
	select {
	case <-time.After(duration - 2*time.Since(start)):
	case <-ctx.Done():
	}
	finish(nodes)
}

func finish(nodes []*daemon.Node) {
	for _, n := range nodes {
		n.Finish()
	}
}
