package tasks

import (
	"context"

	"starling/rollouts/tasks/catalog"
	"starling/rollouts/tasks/internal/dataset"
)

// read reads a file, or all the shards of a data set as one.
func (c Config) read(ctx context.Context, name string, use Split, o dataset.Options) (*dataset.File, error) {
	if o.Published = c.Fetch != nil && catalog.IsHubName(name); !o.Published {
		return dataset.Read(ctx, dataset.Path(name), o)
	}
	return dataset.Read(ctx, c.Fetch(ctx, name, use.String()), o)
}
