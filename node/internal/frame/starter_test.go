package frame

import (
	"testing"

	"starling/rollouts/tasks"
)

func TestACopiedQuestionReachesTheStarterAsInTraining(t *testing.T) {
	set, err := tasks.Open(t.Context(), tasks.Config{Tasks: []string{"countdown", "order", "maze", "base_conversion", "basic_arithmetic", "calculator"}})
	if err != nil {
		t.Fatal(err)
	}
	for _, source := range set.AllSources() {
		for seed := range uint64(10) {
			q, err := set.Draw(source, seed)
			if err != nil {
				t.Fatal(err)
			}
			for _, typed := range []string{q.Text(), q.Compact()} {
				if got := forStarter(typed); got != q.Compact() {
					t.Errorf("%s: %q became %q, want %q", source, typed, got, q.Compact())
				}
			}
		}
	}
}
