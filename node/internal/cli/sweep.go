package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"starling/node/internal/cli/internal/sweep"
	"starling/node/internal/cli/internal/terminal"
	"starling/node/internal/rule"
	"starling/node/internal/settings"
)

func (a *app) sweepCommand() *cobra.Command {
	var plan sweep.Plan
	plan.Swarm = &settings.Swarm{}
	preset, options := "small", sweep.Options{Dir: "sweep"}
	cmd := &cobra.Command{
		Use:   "sweep",
		Short: "Measure what sharing is worth, over splits, rules and seeds",
		Long: `Train a swarm in lockstep for each split, rule and seed, and compare each with training alone.
It prints a table, and writes CSV files and SVG plots into --dir. Run it again to resume, or to add arms or seeds.`,
		Example: `  starling sweep
  starling sweep --splits 8/0,6/2,4/4,2/6 --rules sapo,positive --control
  starling sweep --preset paper --dir paper`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.runSweep(cmd.Context(), plan.WithPreset(preset), options)
		},
	}
	flags := cmd.Flags()
	flags.Var(settings.Choice(&preset, sweep.Presets()...), "preset", "the experiment that other flags amend")
	flags.Var(settings.Path(&options.Dir, "DIR"), "dir", "keep the runs and results here")
	flags.Var(settings.Duration(&plan.CheckpointEvery), "checkpoint-every", "time between checkpoints of a run (default 10m)")
	addArmFlags(flags, &plan)
	addSetupFlags(flags, &plan.Setup)
	addFlags(flags, "Question", settings.QuestionRows(&plan.Questions))
	addFlags(flags, "Device", settings.DeviceRows(&plan.Model), settings.FittingRows(&plan.Model))
	settings.Own(flags, "dir", "nodes", "model", "rounds", "lr", "eval-every")
	return cmd
}

func addArmFlags(flags *pflag.FlagSet, p *sweep.Plan) {
	defer section(flags, "Arm")()
	oneRule := func(target *string) settings.Value { return settings.Choice(target, rule.Names()...) }
	draw := func(target *string) settings.Value { return settings.Choice(target, sweep.Curriculum, sweep.Even) }
	positiveRate := func(target *float64) settings.Value { return settings.Float(target, 1e-12, 1) }
	flags.Var(settings.List(&p.Splits, "I/J,...", sweep.ParseSplit), "splits", "local/external groups a round; with 0 external the nodes are alone")
	flags.Var(settings.List(&p.Rules, "RULE,...", parsing(oneRule)), "rules", "how peers' groups count: "+strings.Join(rule.Names(), ", "))
	flags.Var(settings.List(&p.Rates, "X,...", parsing(positiveRate)), "lr", "learning rates (default: suits the model)")
	flags.Var(settings.List(&p.Draws, "DRAW,...", parsing(draw)), "draws", "how nodes pick their tasks: curriculum, even")
	flags.BoolVar(&p.Control, "control", false, "add lone nodes that sample an informative group in place of each foreign one")
	flags.StringVar(&p.Baseline, "baseline", "", "compare with this `ARM`, such as '4/4 sapo' (default: the best lone one)")
	flags.Var(settings.List(&p.Seeds, "SEED,...", parsing(settings.Seed)), "seeds", "the seeds that each arm is run on")
}

func addSetupFlags(flags *pflag.FlagSet, s *sweep.Setup) {
	defer section(flags, "Run")()
	allOrNone := func(target *string) settings.Value { return settings.Choice(target, "all", "none") }
	flags.Var(settings.Int(&s.Nodes, 1, 256), "nodes", "how many nodes")
	flags.StringArrayVar(&s.Models, "model", nil, "a "+modelHelp+" (repeatable, dealt out in turn)")
	flags.Var(settings.List(&s.WarmUps, "TASKS:STEPS,...", sweep.ParseWarmUp), "warm-up", "the starters' supervised steps, dealt out in turn: add+sort:300,short:100")
	for _, row := range settings.TrainingRows(&s.Config).Only("rounds", "eval-every", "eval-questions") {
		row.Default = "the preset's"
		settings.Table{row}.AddFlags(flags)
	}
	settings.TrainingRows(&s.Config).Only("completions", "max-tokens", "temperature", "steps-per-round").AddFlags(flags)
	settings.TrustRows(s.Swarm).Only("no-filter").AddFlags(flags)
	flags.Var(settings.List(&s.Trust, "all|none", parsing(allOrNone)), "trust", "whose own words are imitated (default: none)")
}

// parsing reads the items of a list as a flag of that kind would read one.
func parsing[T any](flag func(*T) settings.Value) func(string) (T, error) {
	return func(text string) (item T, err error) {
		err = flag(&item).Set(text)
		return item, err
	}
}

func (a *app) runSweep(ctx context.Context, plan sweep.Plan, o sweep.Options) error {
	o.Log, plan.Model.Progress, o.OnRound = a.log, a.downloads(), a.showSweep()
	summary, err := sweep.Run(ctx, plan, o)
	a.stderr.Show("")
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted; the same command resumes the sweep")
	}
	if err != nil {
		return err
	}
	a.notef("CSV files and plots are in %s", o.Dir)
	return a.report(summary, summary.String())
}

// showSweep returns a function that shows progress: in place on a terminal, and else in the log.
func (a *app) showSweep() func(sweep.Progress) {
	shown := time.Now()
	return func(p sweep.Progress) {
		switch since := time.Since(shown); {
		case a.stderr.Live() && since >= redrawEvery:
			done := (float64(p.Run-1) + float64(p.Round)/float64(p.Rounds)) / float64(p.Runs)
			a.stderr.Show(fmt.Sprintf("%s  %s, seed %d, round %d of %d", terminal.Bar(done, 30), p.Arm, p.Seed, p.Round, p.Rounds))
		case since >= time.Minute:
			a.log.Info("progress", "run", p.Run, "round", p.Round, "of", p.Rounds)
		default:
			return
		}
		shown = time.Now()
	}
}
