package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"starling/node/internal/cli/internal/configure"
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
	addFlags(flags, "Arm", armRows(&plan))
	addFlags(flags, "Run", setupRows(&plan.Setup))
	addFlags(flags, "Question", settings.QuestionRows(&plan.Questions))
	addFlags(flags, "Device", settings.DeviceRows(&plan.Model), settings.FittingRows(&plan.Model))
	configure.Own(flags, "dir", "nodes", "model", "rounds", "lr", "eval-every")
	return cmd
}

func armRows(p *sweep.Plan) settings.Table {
	positiveRate := func(target *float64) settings.Value { return settings.Float(target, 1e-12, 1) }
	return settings.Table{
		{Name: "splits", Value: settings.List(&p.Splits, "I/J,...", sweep.ParseSplit), Help: "local/external groups a round; with 0 external the nodes are alone"},
		{Name: "rules", Value: settings.List(&p.Rules, "RULE,...", oneOf(rule.Names()...)), Help: "how peers' groups count: " + strings.Join(rule.Names(), ", ")},
		{Name: "lr", Value: settings.List(&p.Rates, "X,...", settings.Parser(positiveRate)), Help: "learning rates", Default: "suits the model"},
		{Name: "draws", Value: settings.List(&p.Draws, "DRAW,...", oneOf(sweep.Curriculum, sweep.Even)), Help: "how nodes pick their tasks: curriculum, even"},
		{Name: "control", Value: settings.Bool(&p.Control), Help: "add lone nodes that sample an informative group in place of each foreign one"},
		{Name: "baseline", Value: settings.Text(&p.Baseline, "ARM"), Help: "compare with this ARM, such as '4/4 sapo'", Default: "the best lone one"},
		{Name: "seeds", Value: settings.List(&p.Seeds, "SEED,...", settings.Parser(settings.Seed)), Help: "the seeds that each arm is run on"},
	}
}

func setupRows(s *sweep.Setup) settings.Table {
	training := settings.TrainingRows(&s.Config)
	preset := training.Only("rounds", "eval-every", "eval-questions")
	for i := range preset {
		preset[i].Default = "the preset's"
	}
	own := settings.Table{
		{Name: "nodes", Value: settings.Int(&s.Nodes, 1, 256), Help: "how many nodes"},
		{Name: "model", Value: settings.Repeated(&s.Models, "MODEL"), Help: "a " + modelHelp + " (repeatable, dealt out in turn)"},
		{Name: "warm-up", Value: settings.List(&s.WarmUps, "TASKS:STEPS,...", sweep.ParseWarmUp), Help: "the starters' supervised steps, dealt out in turn: add+sort:300,short:100"},
		{Name: "trust", Value: settings.List(&s.Trust, "all|none", oneOf("all", "none")), Help: "whose own words are imitated", Default: "none"},
	}
	return slices.Concat(own, settings.TrustRows(s.Swarm).Only("no-filter"), preset, training.Only("completions", "max-tokens", "temperature", "steps-per-round"))
}

func oneOf(words ...string) func(string) (string, error) {
	return settings.Parser(func(target *string) settings.Value { return settings.Choice(target, words...) })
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
