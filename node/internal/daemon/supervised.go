package daemon

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"starling/engine"
	"starling/node/internal/health"
	"starling/node/internal/learner"
	"starling/node/internal/report"
	"starling/node/internal/settings"
	"starling/node/internal/setup"
	"starling/rollouts/tasks"
)

// supervisedBatch is how many solutions a supervised step imitates.
const supervisedBatch = 16

// imitate takes a supervised step, and records it.
func (t *trainer) imitate(ctx context.Context) (err error) {
	t.progress.enter(report.Imitating)
	l := t.Learner
	if l.Imitated == 0 && len(t.progress.state.History.HeldOutLosses) == 0 {
		if _, err := t.measureLoss(ctx); err != nil {
			return err
		}
	}
	start := time.Now()
	var result learner.Imitation
	if t.Config.Worked {
		result, err = l.ImitateWhole(ctx, supervisedBatch, l.Rate)
	} else {
		result, err = l.Imitate(ctx, supervisedBatch, l.Rate, tasks.Question.Target)
	}
	if errors.Is(err, engine.ErrNotFinite) {
		return errors.New("a supervised step gave a gradient that is not finite: lower --lr")
	} else if err != nil {
		return err
	}
	line := report.StepOf(result, l.State, l.Rate, start)
	line.PeakMemory = t.Policy.PeakMemory()
	if l.Imitated%t.Config.EvalEvery == 0 || l.Imitated == t.Config.SupervisedSteps {
		line.EvalLoss, err = t.measureLoss(ctx) // the step has been taken, and is recorded even if this is interrupted
	}
	t.health.Check(health.MetricsFailed, t.saver.appendMetrics(line))
	t.report(func(p *progress) {
		p.state.History.AddStep(line)
		p.peakMemory = line.PeakMemory
	})
	if result.LeftOut != nil {
		t.health.Note(health.SkippedQuestions, "supervised steps leave out what they cannot imitate whole, such as %v; "+
			"`starling data check --model MODEL` counts such rows", result.LeftOut)
	}
	if step, steps := l.Imitated, t.Config.SupervisedSteps; step == 1 || step%10 == 0 || step == steps {
		t.log.Info("supervised step", "step", step, "of", steps, "loss", result.Loss, "solutions_left_out", l.Reading.LeftOut)
	}
	return err
}

// measureLoss is the exam of the files that no verifier can judge. It returns 0 if they have no held-out row.
func (t *trainer) measureLoss(ctx context.Context) (float64, error) {
	l := t.Learner
	loss, err := learner.HeldOutLoss(ctx, l.Encoder, t.Set, tasks.Validation, t.Config.EvalQuestions)
	if err != nil || loss.Rows == 0 || math.IsNaN(loss.Loss) || math.IsInf(loss.Loss, 0) { // a checkpoint's JSON has neither
		return 0, err
	}
	t.report(func(p *progress) { p.state.History.AddLoss(report.HeldOutLoss{Step: l.Imitated, Loss: loss}) })
	t.log.Info("held-out loss", "step", l.Imitated, "loss", loss.Loss, "rows", loss.Rows)
	return loss.Loss, nil
}

// checkKnownSolutions refuses supervised steps if no file has a worked solution, and a sample of the questions has no answer.
func checkKnownSolutions(run *setup.Run) error {
	const samples = 256
	if run.Config.Worked && slices.ContainsFunc(run.Set.Files(), func(f tasks.File) bool { return f.WorkedRows > 0 && f.TrainingRows() != nil }) {
		return nil
	}
	var names []string
	advice := ", or add a file of solutions with --data"
	for _, source := range run.Set.AllSources() {
		for seed := range uint64(samples) {
			if q, err := run.Set.Draw(source, seed); err != nil || q.Target(run.Learner.Style) != "" {
				return err
			}
		}
		if names = append(names, source.Task); source.IsData() {
			advice = ", or name a column of solutions with --answer"
		}
	}
	return settings.Invalidf("--supervised-steps copies known solutions, and none is known for %s: give --supervised-steps 0%s",
		strings.Join(slices.Compact(names), ", "), advice)
}
