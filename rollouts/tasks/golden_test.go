package tasks

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"starling/rollouts/tasks/catalog"
)

var update = flag.Bool("update", false, "rewrite testdata/golden.txt")

var builtinTasks = sync.OnceValue(func() map[string]task {
	byName := map[string]task{}
	for _, described := range catalog.List() {
		byName[described.Name] = newBuiltinTask(described, "")
	}
	return byName
})

// builtinQuestion returns the question of a seed, whatever its split.
func builtinQuestion(source Source, seed uint64) Question {
	q, _, _ := builtinTasks()[source.Task].question(source.Level, seed)
	return q
}

// A line pins one level: a digest of 100 questions in every style with their
// splits, then one of them to read.
func TestGeneratorsAreUnchanged(t *testing.T) {
	var got []string
	for _, source := range everyLevel() {
		digest := sha256.New()
		for seed := range uint64(100) {
			q := builtinQuestion(source, seed*0x0123456789abcdef)
			_, _ = fmt.Fprintf(digest, "%s %s %q %q %q %q\n", q.Ref, q.Split, q.Messages(), q.Plain(), q.Compact(), q.Answer)
		}
		q := builtinQuestion(source, 100)
		got = append(got, fmt.Sprintf("%s %.8x %.90q %.40q\n", q.Ref, digest.Sum(nil), q.Text(), q.Answer))
	}
	const path = "testdata/golden.txt"
	if *update {
		if err := os.WriteFile(path, []byte(strings.Join(got, "")), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range got {
		if !strings.Contains(string(want), line) {
			t.Errorf("peers would rebuild other questions; raise the task's Version, then run with -update:\n%s", line)
		}
	}
	if lines := strings.Count(string(want), "\n"); lines != len(got) {
		t.Errorf("%d levels are pinned, and there are %d", lines, len(got))
	}
}
