package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"starling/identity"
	"starling/node/internal/cli/internal/settings"
	"starling/node/internal/daemon"
)

func (a *app) nodeCommand() *cobra.Command {
	var d service
	var alone bool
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
		RunE: func(cmd *cobra.Command, _ []string) error {
			flags := cmd.Flags()
			joining := typedJoiningFlag(flags) // it beats an "alone" from the file or the environment
			if alone && joining != "" && settings.OnCommandLine(flags, "alone") {
				return usagef("--alone leaves the swarm and --%s joins one: give one of them", joining)
			}
			if !alone || joining != "" {
				d.config.Swarm, d.config.Rejoin = &d.swarm, true
			}
			if err := keepToGivenFlags(flags, &d.config); err != nil {
				return err
			}
			return a.runDaemon(cmd, &d, func(ctx context.Context, c daemon.Config) (*daemon.Node, error) {
				return openConfigured(ctx, flags, c)
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&d.config.Model.Name, "model", "", "the "+modelHelp+" (default: the home's, else one that suits the device)")
	addQuestionFlags(flags, &d.config.Questions)
	addTrainingFlags(flags, &d.config)
	addDeviceFlags(flags, &d.config.Model)
	addLoRAFlag(flags, &d.config.Model)
	addBitsFlags(flags, &d.config.Model)
	d.addFlags(flags)
	addForgetFlag(flags, &d.config)
	addTrustFlags(flags, &d.swarm)
	defer section(flags, "Swarm")()
	flags.BoolVar(&alone, "alone", false, "leave the swarm that the home remembers")
	return cmd
}

// typedJoiningFlag names a flag on the command line that puts a node in a swarm, if there is one.
func typedJoiningFlag(flags *pflag.FlagSet) string {
	for _, name := range []string{"swarm", "join", "listen", "advertise", "bootstrap", "swarm-key", "lan", "public"} {
		if settings.OnCommandLine(flags, name) && flags.Lookup(name).Value.String() != "false" {
			return name
		}
	}
	return ""
}

// addTrustFlags adds the flags that say what a training node gives to its swarm and takes from it.
func addTrustFlags(flags *pflag.FlagSet, s *daemon.SwarmConfig) {
	defer section(flags, "Swarm")()
	flags.BoolVar(&s.PeerQuestions, "peer-questions", false, "in a private swarm, also train on peers' data that this node lacks")
	flags.BoolVar(&s.RewardPeers, "reward-peers", false, "show peers' text to --reward-command even in a swarm with no key")
	flags.Var(settings.List(&s.Allow, "ID", parseAuthor), "allow", "take groups only from this author (repeatable)")
	flags.Var(settings.List(&s.Block, "ID", parseAuthor), "block", "take no groups from this author (repeatable)")
	addFilterFlag(flags, s)
}

func addFilterFlag(flags *pflag.FlagSet, s *daemon.SwarmConfig) {
	defer section(flags, "Swarm")()
	flags.BoolVar(&s.NoFilter, "no-filter", false, "keep peers' completions that this model finds wildly unlikely")
	flags.StringSliceVar(&s.Trust, "trust", nil, "imitate the own words of `ID|all|none` (repeatable; default: a private swarm, and --allow)")
}

func parseAuthor(text string) (identity.ID, error) {
	id, err := identity.ParseID(text)
	if err != nil {
		return id, errors.New("must be a node's ID, as `starling key show` prints it")
	}
	return id, nil
}
