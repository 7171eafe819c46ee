package cli

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"starling/node/internal/cli/internal/configure"
	"starling/node/internal/daemon"
	"starling/node/internal/settings"
)

func (a *app) nodeCommand() *cobra.Command {
	var d service
	cmd := &cobra.Command{
		Use:   "node",
		Short: "Train a model, alone or in a swarm",
		Long: `Train a model, alone or in a swarm, until --rounds is reached or a signal comes.
The home remembers the whole run, swarm included: starting it again goes on with that,
and a flag changes only its own setting. A new home with no swarm flag trains alone,
and touches no network but to download its model.`,
		Example: `  starling node --tasks basic_arithmetic
  starling node --swarm lab --listen 0.0.0.0:4001
  starling node --join INVITE`,
	}
	flags := cmd.Flags()
	addFlags(flags, "Home", settings.RunRows(&d.config))
	addFlags(flags, "Question", settings.QuestionRows(&d.config.Questions))
	addFlags(flags, "Training", settings.TrainingRows(&d.config))
	addFlags(flags, "Device", settings.DeviceRows(&d.config.Model), settings.FittingRows(&d.config.Model))
	d.addFlags(flags)
	addFlags(flags, "Swarm", settings.TrustRows(&d.swarm))
	a.runRemembered(cmd, &d)
	fileUnder(flags, mainFlags, "model", "home", "tasks", "data", "reward", "reward-command", "rounds", "max-tokens", "lr", "device", "max-memory", "swarm", "join")
	return cmd
}

// runRemembered has a command run a node whose home remembers its flags, and adds --alone to them.
func (a *app) runRemembered(cmd *cobra.Command, d *service) {
	var alone bool
	flags := cmd.Flags()
	flags.BoolVar(&alone, "alone", false, "leave the swarm that the home remembers")
	fileUnder(flags, "Home", "alone")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		joining := typedJoiningFlag(flags, &d.swarm) // it beats an "alone" from the file or the environment
		if alone && joining != "" && configure.OnCommandLine(flags, "alone") {
			return usagef("--alone leaves the swarm and --%s joins one: give one of them", joining)
		}
		if !alone || joining != "" {
			d.config.Swarm, d.config.Rejoin = &d.swarm, true
		}
		if err := keepToGivenFlags(flags, &d.config); err != nil {
			return err
		}
		return a.runDaemon(cmd, d, func(ctx context.Context, c settings.Config) (*daemon.Node, error) {
			return openConfigured(ctx, flags, c)
		})
	}
}

// typedJoiningFlag names a flag on the command line that puts a node in a swarm, if there is one.
func typedJoiningFlag(flags *pflag.FlagSet, s *settings.Swarm) string {
	for _, name := range settings.SwarmRows(s).With(settings.Joins).Given().Names() {
		if configure.OnCommandLine(flags, name) {
			return name
		}
	}
	return ""
}
