package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"starling/engine"
	"starling/node/internal/cli/internal/configure"
	"starling/node/internal/cli/internal/terminal"
	"starling/node/internal/lab"
	"starling/node/internal/settings"
)

func (a *app) benchCommand() *cobra.Command {
	c := lab.Bench{Workload: engine.Workload{Prompts: 8, Completions: 8, PromptTokens: 96, CompletionTokens: 32}, Rounds: 2}
	var model settings.Model
	lengths, carryOver := "fixed", "off"
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Time a training round on this machine",
		Long: `Time the node's own round code, and print the fastest round after a warm-up.
The defaults are the standard workload, on random weights of SmolLM2-135M's shape.
With --lengths ragged, completions average 200 tokens and reach 512, as in reasoning,
and only every third group has anything to teach.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			model.Name, model.Progress = cmp.Or(model.Name, "random:smollm2-135m"), a.downloads()
			c.Model, c.CarryOver = model, carryOver == "on" && lengths == "ragged"
			if c.Ragged = lengths == "ragged"; c.Ragged && !cmd.Flags().Changed("completion-tokens") {
				c.CompletionTokens = 512
			}
			result, err := c.Run(cmd.Context(), a.log)
			if err != nil {
				return err
			}
			return a.report(result, describeBench(c, result))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&model.Name, "model", "", "the "+modelHelp+", or a shape such as random:qwen2.5-0.5b")
	flags.Var(settings.Int(&c.Prompts, 1, 1024), "prompts", "prompts a round")
	flags.Var(settings.Int(&c.Completions, 1, 64), "completions", "completions of each")
	flags.Var(settings.Tokens(&c.PromptTokens), "prompt-tokens", "tokens in a prompt")
	flags.Var(settings.Tokens(&c.CompletionTokens), "completion-tokens", "tokens in a completion, or in the longest (512 if ragged)")
	flags.Var(settings.Choice(&lengths, "fixed", "ragged"), "lengths", "of the completions")
	flags.Var(settings.Int(&c.Rounds, 1, 1<<20), "rounds", "rounds to time")
	flags.Var(settings.Choice(&carryOver, "on", "off"), "carry-over", "let completions outlast a round, so that the batch stays full (default: off)")
	configure.Own(flags, "rounds", "completions")
	addFlags(flags, "Device", settings.DeviceRows(&model), settings.FittingRows(&model))
	return cmd
}

func describeBench(c lab.Bench, r lab.BenchResult) string {
	var t terminal.Table
	t.Row("Model", fmt.Sprintf("%s on %s in %s", r.Model, r.Device, r.Precision))
	lengths := fmt.Sprint(c.CompletionTokens)
	if c.Ragged {
		lengths = "up to " + lengths
	}
	t.Row("Workload", fmt.Sprintf("%d prompts of %d tokens, each with %d completions of %s", c.Prompts, c.PromptTokens, c.Completions, lengths))
	t.Row("Round", fmt.Sprintf("%.3f s", r.RoundSeconds))
	t.Row("  generating", fmt.Sprintf("%.3f s, %.0f tokens a second", r.GenerateSeconds, float64(r.Tokens)/r.GenerateSeconds))
	t.Row("  updating", fmt.Sprintf("%.3f s", r.UpdateSeconds))
	t.Row("Decode batch", fmt.Sprintf("%.1f on average, %d at most", r.MeanBatch, r.LargestBatch))
	t.Row("Peak memory", terminal.Bytes(r.PeakMemoryBytes))
	t.Row("Plan", r.Plan)
	return t.String()
}
