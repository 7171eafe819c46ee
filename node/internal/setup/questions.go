package setup

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"log/slog"

	"starling/engine"
	"starling/rollouts/tasks"
)

// Questions opens a set of questions, fetching any that are on the Hub.
func Questions(ctx context.Context, c tasks.Config, log *slog.Logger, progress func(string, int64, int64)) (*tasks.Set, error) {
	c.Log = cmp.Or(c.Log, log, slog.New(slog.DiscardHandler))
	if c.Fetch == nil {
		c.Fetch = fetcher(c, progress)
	}
	return tasks.Open(ctx, c)
}

// fetcher fetches data sets from the Hub. Under --data-unchecked it takes a benchmark's only split, with a warning.
func fetcher(c tasks.Config, progress func(string, int64, int64)) func(context.Context, string, string) iter.Seq2[string, error] {
	return func(ctx context.Context, name, split string) iter.Seq2[string, error] {
		return func(yield func(string, error) bool) {
			for path, err := range engine.FetchDataset(ctx, name, split, progress) {
				if c.DataUnchecked && errors.Is(err, engine.ErrBenchmark) {
					c.Log.Warn("this data set has only a test or validation split, which is trained on: a score on it says nothing", "file", name)
					engine.FetchDataset(ctx, name, "", progress)(yield)
					return
				}
				if !yield(path, err) {
					return
				}
			}
		}
	}
}
