package tasks

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"starling/rollouts/tasks/kind"
)

// dataFile writes a file of rows, and returns it as a Config's Data.
func dataFile(t testing.TB, name, rows string) []string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(rows), 0o600); err != nil {
		t.Fatal(err)
	}
	return []string{path}
}

func TestAQuestionSaysWhatKindItIs(t *testing.T) {
	capitals := []string{"testdata/capitals.csv"}
	classes := "text,label\n"
	for i := range 12 {
		classes += strings.Repeat("very ", i) + []string{"good,happy\n", "bad,sad\n"}[i%2]
	}
	for name, c := range map[string]struct {
		config Config
		kind   kind.Kind
		choice bool
	}{
		"a sum":       {Config{Tasks: []string{"add"}}, kind.Known, false},
		"a maze":      {Config{Tasks: []string{"maze"}}, kind.Search, false},
		"a game":      {Config{Tasks: []string{"calculator"}}, kind.Game, false},
		"a text":      {Config{Data: capitals}, kind.Known, false},
		"a reward":    {Config{Data: capitals, RewardCommand: "cat"}, kind.Judged, false},
		"a class":     {Config{Data: dataFile(t, "a.csv", classes)}, kind.Known, true},
		"an option":   {Config{Data: dataFile(t, "a.csv", "question,answer\nWhich? A) tin B) wax,B\n")}, kind.Known, true},
		"a row's sum": {Config{Data: dataFile(t, "a.jsonl", `{"nums": [2, 3], "target": 6}`)}, kind.Search, false},
	} {
		s := open(t, c.config)
		if q := draw(t, s, s.Sources()[0], 1); q.Kind() != c.kind || q.IsChoice() != c.choice {
			t.Errorf("%s is of kind %d, and IsChoice is %v", name, q.Kind(), q.IsChoice())
		}
	}
}
