package setup

import (
	"log/slog"
	"testing"

	"starling/engine"
	"starling/node/internal/settings"
)

func TestSuggestionThatIsMissingOrDoesNotFitIsPassedOver(t *testing.T) {
	t.Setenv("HF_HUB_OFFLINE", "1")
	t.Setenv("HF_HOME", t.TempDir())
	suggested, log := []string{"nobody/nothing", engine.Starter}, slog.New(slog.DiscardHandler)
	for memory, want := range map[int64]string{0: engine.Starter, 1000: ""} {
		if got := PickModel(t.Context(), suggested, settings.Model{Device: "cpu", MaxMemory: memory}, log); got != want {
			t.Errorf("with --max-memory %d it picks %q, want %q", memory, got, want)
		}
	}
}
