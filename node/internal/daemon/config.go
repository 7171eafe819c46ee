package daemon

import (
	"log/slog"

	"starling/node/internal/settings"
)

// The settings, under the names that package node gives them.
type (
	Config         = settings.Config
	ModelConfig    = settings.Model
	TrainingConfig = settings.Training
	SwarmConfig    = settings.Swarm
)

// ErrConfig matches errors about a value that no node could accept.
var ErrConfig = settings.ErrInvalid

func logOrDiscard(log *slog.Logger) *slog.Logger {
	if log == nil {
		return slog.New(slog.DiscardHandler)
	}
	return log
}
