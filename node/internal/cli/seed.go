package cli

import (
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"starling/node/internal/daemon"
	"starling/node/internal/settings"
)

// seedMemory is the garbage collector's target. Left alone it would double what
// a busy seed uses, and with the program's own pages that is over 100 MB.
const seedMemory = 52 << 20

func (a *app) seedCommand() *cobra.Command {
	var d service
	d.config.Swarm = &d.swarm
	cmd := &cobra.Command{
		Use:   "seed",
		Short: "Be a swarm's meeting point and relay, with no model",
		Long: `Be a swarm's meeting point and relay, with no model, until a signal comes.
Run it where others can reach its TCP and UDP port. It introduces members to each
other, helps those behind NAT to connect, and forwards groups between those who
cannot. Members that have met carry on without it. It keeps the swarm's solutions
for newcomers, even when no trainer is left. The question flags say what its
invitation names, and it serves the data files of an invitation that it joins with.`,
		Example: `  starling seed --swarm lab
  starling seed --swarm lab --listen 0.0.0.0:4001 --advertise seed.example.org:4001`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if os.Getenv("GOMEMLIMIT") == "" {
				defer debug.SetMemoryLimit(debug.SetMemoryLimit(seedMemory))
			}
			return a.runDaemon(cmd, &d, daemon.OpenSeed)
		},
	}
	d.addFlags(cmd.Flags())
	addFlags(cmd.Flags(), "Question", settings.QuestionRows(&d.config.Questions))
	addFlags(cmd.Flags(), "Library", settings.TrainingRows(&d.config).Only("max-library"))
	return cmd
}
