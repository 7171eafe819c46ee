package main

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"starling/cmd/starling/internal/settings"
	"starling/identity"
	"starling/node"
)

func (a *app) nodeCommand() *cobra.Command {
	var d daemon
	cmd := &cobra.Command{
		Use:   "node",
		Short: "Train a model, alone or in a swarm",
		Long: `Train a model, alone or in a swarm, until --rounds is reached or a signal comes.
Starting the same home again resumes it. With no swarm flag the node trains alone,
and touches no network but to download its model.`,
		Example: `  starling node --tasks basic_arithmetic
  starling node --swarm lab --listen 0.0.0.0:4001
  starling node --swarm lab --join ADDR --data questions.csv`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.runDaemon(cmd, &d, node.Open) },
	}
	flags := cmd.Flags()
	flags.StringVar(&d.config.Model.Name, "model", "", "the "+modelHelp+" (default: the home's, else one that suits the device)")
	addQuestionFlags(flags, &d.config.Questions)
	addTrainingFlags(flags, &d.config)
	addDeviceFlags(flags, &d.config.Model)
	addLoRAFlag(flags, &d.config.Model)
	d.addFlags(flags)
	addTrustFlags(flags, &d.swarm)
	return cmd
}

// addTrustFlags adds the flags that say what a training node gives to its swarm and takes from it.
func addTrustFlags(flags *pflag.FlagSet, s *node.SwarmConfig) {
	defer section(flags, "Swarm")()
	flags.BoolVar(&s.ShareData, "share-data", false, "publish groups on your --data even in a swarm with no key")
	flags.BoolVar(&s.PeerQuestions, "peer-questions", false, "in a private swarm, also train on peers' data that this node lacks")
	flags.BoolVar(&s.RewardPeers, "reward-peers", false, "show peers' text to --reward-command even in a swarm with no key")
	flags.Var(settings.List(&s.Allow, "ID", parseAuthor), "allow", "take groups only from this author (repeatable)")
	flags.Var(settings.List(&s.Block, "ID", parseAuthor), "block", "take no groups from this author (repeatable)")
	addFilterFlag(flags, s)
}

func addFilterFlag(flags *pflag.FlagSet, s *node.SwarmConfig) {
	defer section(flags, "Swarm")()
	flags.BoolVar(&s.NoFilter, "no-filter", false, "keep peers' completions that this model finds wildly unlikely")
}

func parseAuthor(text string) (identity.ID, error) {
	id, err := identity.ParseID(text)
	if err != nil {
		return id, errors.New("must be a node's ID, as `starling key show` prints it")
	}
	return id, nil
}
