package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"starling/node/internal/cli/internal/doctor"
	"starling/node/internal/cli/internal/terminal"
)

func (a *app) doctorCommand() *cobra.Command {
	var home, model string
	var peers []string
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Show what this machine can run and reach",
		Long: `Show the processor, the CUDA libraries that were found and how each card fares in its self-check,
how models of some usual sizes would fit, and whether the model hub answers. A line marked "!" names
a problem and its fix. The exit status is 0 either way.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			report := struct {
				build
				Checks []doctor.Check `json:"checks"`
			}{readBuild(), doctor.Examine(cmd.Context(), home, model, peers)}
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			text := fmt.Sprintf("  %-13s %s, %s\n", "Starling", report.Version, report.Platform)
			for _, check := range report.Checks {
				mark := " "
				if check.Problem {
					mark = "!"
				}
				text += fmt.Sprintf("%s %-13s %s\n", mark, check.Subject, terminal.Line(check.Detail))
			}
			return a.report(report, text)
		},
	}
	addHomeFlag(cmd.Flags(), &home)
	cmd.Flags().StringVar(&model, "model", "", "also say whether this `MODEL` would load and fit, without fetching its weights")
	cmd.Flags().StringArrayVar(&peers, "join", nil, "also try to reach the peer at this `ADDR` (repeatable)")
	return cmd
}
