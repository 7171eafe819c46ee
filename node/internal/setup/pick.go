package setup

import (
	"context"
	"errors"
	"log/slog"

	"starling/engine"
	"starling/node/internal/invite"
	"starling/node/internal/settings"
)

// mostCPUParameters keeps a CPU from a model that fits its memory but would take hours a round.
const mostCPUParameters = 1e9

// PickModel returns the first suggestion that suits this machine, or nothing for the device's default.
// It downloads no weights.
func PickModel(ctx context.Context, suggested []string, m settings.Model, log *slog.Logger) string {
	for _, m.Name = range suggested {
		if !invite.IsModelName(m.Name) {
			continue
		}
		info, err := engine.Inspect(ctx, Origin{}.Options(m))
		if err == nil && info.Device == "cpu" && info.Parameters > mostCPUParameters {
			err = errors.New("it is too slow on a CPU; --model takes it all the same")
		}
		if err == nil {
			log.Info("taking a suggested model, which is downloaded unless it is cached", "model", m.Name, "parameters", info.Parameters)
			return m.Name
		}
		log.Warn("passing over a suggested model", "model", m.Name, "why", err)
	}
	return ""
}
