package tasks

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAFrameHoldsRowsOnlyIfAsked(t *testing.T) {
	for kind, answer := range map[string]func(row int) string{
		"classes": func(row int) string { return []string{"cat", "dog", "PRIVATE"}[row%2+2*(1-min(row, 1))] },
		"texts":   func(row int) string { return fmt.Sprint("PRIVATE ", strings.Repeat("x", row)) },
		"numbers": func(row int) string { return fmt.Sprint(row) },
	} {
		rows := "question,answer\n"
		for row := range 40 {
			rows += fmt.Sprintf("PRIVATE %d,%s\n", row, answer(row))
		}
		path := filepath.Join(t.TempDir(), "d.csv")
		if err := os.WriteFile(path, []byte(rows), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, examples := range []int{0, 2} {
			set, err := Open(t.Context(), Config{Data: []string{path}, Examples: examples})
			if err != nil {
				t.Fatal(err)
			}
			f := set.Frames()[0]
			if f.Rows() != examples || strings.Contains(fmt.Sprint(f), "PRIVATE") != (examples > 0) || len(f.Examples) == 0 {
				t.Errorf("%s with %d examples: %+v", kind, examples, f)
			}
		}
	}
}
