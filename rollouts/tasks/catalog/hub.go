package catalog

import (
	"os"
	"regexp"
)

var (
	hubName  = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*(?::[^:/]+){0,2}$`)
	fileName = regexp.MustCompile(`(?i)\.(?:jsonl?|ndjson|[ct]sv|txt|parquet|arrow|xlsx?|gz)$`)
)

// IsHubName reports whether the argument of --data names a Hugging Face
// data set, as OWNER/NAME[:CONFIGURATION][:SPLIT]. What exists here, or ends as a data
// file's name does, is a path.
func IsHubName(name string) bool {
	_, err := os.Lstat(name)
	return err != nil && hubName.MatchString(name) && !fileName.MatchString(name)
}
