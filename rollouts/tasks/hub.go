package tasks

import (
	"context"
	"os"
	"regexp"

	"starling/rollouts/tasks/internal/dataset"
)

var (
	hubName  = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*(?::[^:/]+){0,2}$`)
	fileName = regexp.MustCompile(`(?i)\.(?:jsonl?|ndjson|[ct]sv|txt|parquet|arrow|xlsx?|gz)$`)
)

// IsHubName reports whether an entry of Data, EvalData or ValidData names a Hugging Face
// data set, as OWNER/NAME[:CONFIGURATION][:SPLIT]. What exists here, or ends as a data
// file's name does, is a path.
func IsHubName(name string) bool {
	_, err := os.Lstat(name)
	return err != nil && hubName.MatchString(name) && !fileName.MatchString(name)
}

// read reads a file, or all the shards of a data set as one.
func (c Config) read(ctx context.Context, name string, use Split, o dataset.Options) (*dataset.File, error) {
	if o.Published = c.Fetch != nil && IsHubName(name); !o.Published {
		return dataset.Read(ctx, dataset.Path(name), o)
	}
	return dataset.Read(ctx, c.Fetch(ctx, name, use.String()), o)
}
