package dataset

import (
	"cmp"
	"context"
	"iter"
	"runtime"
)

// inOrder does work on the items on several cores, and hands the results to take, one at a time and in order.
// So of several errors it returns the one that comes first in the file. Only a few batches are in memory at once.
func inOrder[In, Out any](ctx context.Context, items iter.Seq2[In, error], size func(In) int, work func(In) Out, take func(Out) error) error {
	const batchItems, batchBytes, mostBatches = 1024, 256 << 10, 8
	var running []chan []Out
	defer func() {
		for _, done := range running {
			<-done
		}
	}()
	// step starts a batch, and then takes results until only so many batches are running.
	step := func(batch []In, keep int) error {
		done := make(chan []Out, 1)
		running = append(running, done)
		go func() {
			results := make([]Out, len(batch))
			for i, item := range batch {
				results[i] = work(item)
			}
			done <- results
		}()
		for len(running) > keep {
			results := <-running[0]
			running = running[1:]
			for _, result := range results {
				if err := take(result); err != nil {
					return err
				}
			}
		}
		return ctx.Err()
	}

	batch, bytes := make([]In, 0, batchItems), 0
	for item, err := range items {
		if err != nil {
			return cmp.Or(step(batch, 0), err)
		}
		if batch, bytes = append(batch, item), bytes+size(item); len(batch) == batchItems || bytes >= batchBytes {
			if err := step(batch, min(2*runtime.GOMAXPROCS(0), mostBatches)); err != nil {
				return err
			}
			batch, bytes = make([]In, 0, len(batch)), 0
		}
	}
	return step(batch, 0)
}
