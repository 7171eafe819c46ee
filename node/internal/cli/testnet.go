package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"starling/engine"
	"starling/node/internal/cli/internal/testnet"
	"starling/node/internal/serve"
	"starling/node/internal/settings"
)

func (a *app) testnetCommand() *cobra.Command {
	c := testnet.Config{Nodes: 4}
	var api serve.Config
	var stay bool
	cmd := &cobra.Command{
		Use:   "testnet",
		Short: "Run a small private swarm on this machine",
		Long: `Run a private swarm on loopback, over real libp2p, and end with a table of what each node learnt.
With no --model it uses the built-in starter, needs no network, and takes under a minute.`,
		Example: `  starling testnet
  starling testnet --stay --dir swarm
  starling testnet --nodes 2 --model HuggingFaceTB/SmolLM2-135M-Instruct --model openai-community/gpt2`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := keepToGivenFlags(cmd.Flags(), &c.Node); err != nil {
				return err
			}
			return a.runTestnet(cmd, c, api, stay)
		},
	}
	flags := cmd.Flags()
	flags.Var(settings.Int(&c.Nodes, 1, 256), "nodes", "how many nodes")
	flags.StringArrayVar(&c.Models, "model", nil, "a "+modelHelp+" (repeatable, dealt out in turn; default: starter)")
	flags.Var(settings.Path(&c.Dir, "DIR"), "dir", "keep the nodes' homes here, to resume, evaluate or export them (default: keep nothing)")
	flags.Var(settings.Int(&c.Listeners, 0, 255), "listeners", "the last so many nodes learn from peers alone")
	flags.Var(settings.Duration(&c.Duration), "duration", "stop after this long (default, without --rounds: suits the models)")
	flags.BoolVar(&stay, "stay", false, "keep the dashboard up afterwards, until a signal")
	settings.RunRows(&c.Node).Only("forget").AddFlags(flags)
	addFlags(flags, "Question", settings.QuestionRows(&c.Node.Questions))
	addFlags(flags, "Training", settings.TrainingRows(&c.Node))
	addFlags(flags, "Swarm", settings.TrustRows(&c.Swarm).Only("trust", "no-filter"))
	addFlags(flags, "Device", settings.DeviceRows(&c.Node.Model), settings.FittingRows(&c.Node.Model))
	addAPIFlags(flags, &api)
	return cmd
}

func (a *app) runTestnet(cmd *cobra.Command, c testnet.Config, apiConfig serve.Config, stay bool) (err error) {
	outliveLog()
	c.Node.Log, c.Node.Model.Progress = a.log, a.downloads()
	apiConfig.Home, apiConfig.Log = c.Home(0), a.log
	api, err := serve.Listen(apiConfig)
	if err != nil {
		return err
	}
	net, err := testnet.Open(cmd.Context(), c)
	if err != nil {
		return errors.Join(err, api.Close())
	}
	// The API goes first, so that the dashboard never shows the nodes leaving.
	defer closeInto(&err, net)
	defer closeInto(&err, api)
	nodes := make([]serve.Node, len(net.Nodes))
	for i, n := range net.Nodes {
		nodes[i] = n
	}
	api.Serve(nodes...)
	a.notef("Dashboard: %s", api.URL())
	if c.Dir == "" && slices.ContainsFunc(c.Models, func(model string) bool { return model != engine.Starter }) {
		a.notef("The trained models will not be kept. To keep them, give --dir.")
	}

	if err := a.trainAndWatch(cmd.Context(), net); err != nil {
		return err
	}
	if err := a.report(map[string]any{"nodes": net.Summaries()}, summaryTable(net.Summaries())); err != nil {
		return err
	}
	if stay && cmd.Context().Err() == nil {
		a.notef("The dashboard stays at %s until Ctrl-C.", api.URL())
		<-cmd.Context().Done()
	}
	return nil
}
