package setup

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"starling/rollouts/tasks"
)

func TestUncheckedDataTakesABenchmarksOnlySplit(t *testing.T) {
	cache, commit := t.TempDir(), strings.Repeat("a", 40)
	t.Setenv("HF_HUB_CACHE", cache)
	t.Setenv("HF_HUB_OFFLINE", "1")
	for name, content := range map[string]string{
		"listing.json": `{"sha": "` + commit + `", "siblings": [{"rfilename": "default/test/0000.parquet"}]}`,
		"snapshots/" + commit + "/default/test/0000.parquet": `{"question": "2 + 2?", "answer": 4}`, // a file's content decides its format
	} {
		path := filepath.Join(cache, "datasets--owner--set", name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, unchecked := range []bool{false, true} {
		var log strings.Builder
		c := tasks.Config{Data: []string{"owner/set"}, DataUnchecked: unchecked}
		_, err := Questions(t.Context(), c, slog.New(slog.NewTextHandler(&log, nil)), nil)
		if (err == nil) != unchecked || strings.Contains(log.String(), "only a test or validation split") != unchecked {
			t.Errorf("unchecked %t: %v, and the log says %s", unchecked, err, &log)
		}
	}
}
