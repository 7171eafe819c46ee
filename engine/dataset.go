package engine

import (
	"context"
	"iter"

	"starling/engine/internal/hub"
)

// ErrBenchmark says that the split "train" was wanted of a data set that has only a test or validation split.
var ErrBenchmark = hub.ErrBenchmark

// FetchDataset yields the Parquet files of a Hugging Face data set, in order. One that the cache lacks is downloaded
// when its turn comes. The name is OWNER/NAME[:CONFIGURATION][:SPLIT]. If it gives no split and the data set has
// several, split is taken. progress may be nil.
func FetchDataset(ctx context.Context, name, split string, progress func(file string, done, total int64)) iter.Seq2[string, error] {
	return hub.Dataset(ctx, name, split, progress)
}
