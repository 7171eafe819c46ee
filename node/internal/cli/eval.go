package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"starling/node/internal/cli/internal/accuracy"
	"starling/node/internal/cli/internal/configure"
	"starling/node/internal/cli/internal/terminal"
	"starling/node/internal/home"
	"starling/node/internal/learner"
	"starling/node/internal/model"
	"starling/node/internal/sample"
	"starling/node/internal/settings"
	"starling/rollouts/tasks"
)

// defaultEvalQuestions gives an interval of at most about four points either way.
const defaultEvalQuestions = 540

type evaluation struct {
	*app
	models, homes  []string
	best, newest   bool
	answersPath    string
	answers        *answerFile // nil without answersPath
	compute        settings.Model
	questionConfig tasks.Config
	count, samples int
	split          string
	decoding       model.Decoding

	set       *tasks.Set // opened with the first model, whose defaults it may need
	questions []tasks.Question
	scale     learner.Scale // of the rewards that any of the models has earned
}

func (a *app) evalCommand() *cobra.Command {
	e := evaluation{app: a, samples: 4, split: tasks.Test.String()}
	cmd := &cobra.Command{
		Use:   "eval",
		Short: "Measure held-out accuracy, of one model or of several on the same questions",
		Example: `  starling eval                                    the node at ~/.starling
  starling eval --model starter --samples 16
  starling eval --home a --home b --model openai-community/gpt2`,
		RunE: func(cmd *cobra.Command, _ []string) error { return e.run(cmd.Context(), cmd.Flags()) },
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&e.homes, "home", nil, "the trained model of the node at `DIR` (repeatable; ~/.starling if no model is named)")
	flags.StringArrayVar(&e.models, "model", nil, "a starting `MODEL`: starter, a Hugging Face name or a folder (repeatable)")
	flags.BoolVar(&e.best, "best", false, "use each home's best checkpoint, not its newest")
	flags.BoolVar(&e.newest, "newest", false, "use each home's newest checkpoint even after a collapse, when the best is used")
	flags.Var(settings.Path(&e.answersPath, "FILE"), "answers", "write every answer to this file, as JSON lines")
	flags.Var(settings.Int(&e.count, 1, 1_000_000), "questions", fmt.Sprintf("the most questions to ask (default %d, or all of --eval-data)", defaultEvalQuestions))
	flags.Var(settings.Int(&e.samples, 1, 64), "samples", "answers to each question, and the largest k of pass@k")
	flags.Var(settings.Choice(&e.split, tasks.Test.String(), tasks.Validation.String()), "split", "which held-out questions")
	addDecodingFlags(flags, &e.decoding)
	addFlags(flags, "Question", settings.QuestionRows(&e.questionConfig))
	addFlags(flags, "Device", settings.DeviceRows(&e.compute))
	return cmd
}

func (e *evaluation) run(ctx context.Context, flags *pflag.FlagSet) (err error) {
	if e.decoding.Greedy {
		e.samples = 1
	}
	sources, err := e.sources(flags)
	if err != nil {
		return err
	}
	if e.answersPath != "" {
		if e.answers, err = e.openAnswers(e.answersPath); err != nil {
			return fmt.Errorf("--answers: %w", err)
		}
		defer func() { _ = e.answers.discard() }()
	}
	defer func() {
		if e.set != nil {
			closeInto(&err, e.set)
		}
	}()
	var results []modelResult
	for _, source := range sources {
		result, err := e.measure(ctx, source)
		if err != nil {
			return err
		}
		results = append(results, result)
	}
	// The starting models go first, since the first is the baseline and a gain should read as one.
	homes := len(slices.DeleteFunc(sources, func(s model.Source) bool { return s.Home == "" }))
	results = slices.Concat(results[homes:], results[:homes])
	headline := (len(results) - homes) % len(results) // the first home, if there is one
	for i := range results {
		if len(e.questions) == 0 { // there is only a loss
			break
		}
		if e.summarize(&results[i]); i > 0 && e.scale.KnowsRight() {
			results[i].VsFirst = new(accuracy.Compare(results[i].outcomes, results[0].outcomes))
		}
	}
	var unwritten error // which is no reason to lose the figures too
	if e.answers != nil {
		if err := e.answers.finish(); err != nil {
			unwritten = fmt.Errorf("--answers: %w", err)
		}
	}
	return errors.Join(unwritten, e.report(struct {
		modelResult
		Samples int           `json:"samples"`
		Models  []modelResult `json:"models"`
	}{results[headline], e.samples, results}, e.tables(results)))
}

// sources puts homes first, so that the questions default to what was trained on.
func (e *evaluation) sources(flags *pflag.FlagSet) (sources []model.Source, err error) {
	// The file and the environment describe a node: its home, and the model it started from.
	typedModel, typedHome := configure.OnCommandLine(flags, "model"), configure.OnCommandLine(flags, "home")
	switch {
	case typedModel && !typedHome:
		e.homes = nil
	case len(e.homes) == 0:
		e.homes = []string{"~/.starling"}
	}
	e.compute.Progress = e.downloads()
	for _, dir := range e.homes {
		if dir, err = settings.ExpandTilde(dir); err != nil {
			return nil, usagef("--home %w", err)
		}
		if _, err := os.Stat(home.At(dir).Key()); err != nil && len(e.homes) == 1 && len(e.models) > 0 {
			e.log.Warn("no node has run in the home, so only --model is measured", "home", dir)
			continue
		}
		sources = append(sources, model.Source{Model: e.compute, Home: dir, Best: e.best, Newest: e.newest, Log: e.log})
	}
	switch {
	case len(sources) == 0 && e.best:
		return nil, usagef("--best picks among a home's checkpoints; use it with --home")
	case len(sources) > 0 && !typedModel:
		return sources, nil
	}
	for _, name := range e.models {
		source := model.Source{Model: e.compute, Log: e.log}
		source.Model.Name = name
		sources = append(sources, source)
	}
	return sources, nil
}

// measure holds one model in memory at a time.
func (e *evaluation) measure(ctx context.Context, source model.Source) (r modelResult, err error) {
	source.Tasks = e.tasks()
	m, err := model.Open(ctx, source)
	if err != nil {
		return r, err
	}
	defer closeInto(&err, m)
	if e.set == nil {
		if err := e.chooseQuestions(ctx, m); err != nil {
			return r, err
		}
	}
	r = modelResult{Model: m.Name(), Home: source.Home, Round: m.Round(), Tasks: map[string]accuracy.Summary{}}
	if loss, err := learner.HeldOutLoss(ctx, m.Encoder(), e.set, e.heldOutSplit(), e.count); err != nil {
		return r, err
	} else if loss.Rows > 0 {
		r.Loss = &loss
	}
	if len(e.questions) == 0 {
		return r, e.checkMeasured(r)
	}
	exam := m.Exam(e.set, e.questions, e.samples, e.decoding)
	exam.OnAnswer = func(question int, c sample.Completion) { e.note(&r, e.questions[question], c) }
	exam.Progress = func(done, total int) {
		e.stderr.Show(fmt.Sprintf("%s %s %d/%d", terminal.Line(r.label()), terminal.Bar(float64(done)/float64(total), 24), done, total))
	}
	r.outcomes, err = exam.Run(ctx, m.Encoder())
	e.stderr.Show("")
	if err != nil {
		return r, err
	}

	if _, stated := e.questions[0].RightAt(); !stated && !e.questionConfig.OwnReward() && e.questionConfig.Env == "" {
		e.scale = e.scale.Join(m.State().HeldOut.Scale) // training has seen more of this reward
	}
	scored, unjudged := 0, 0
	for _, o := range r.outcomes {
		if e.scale = e.scale.Join(o.Scale); o.Samples > 0 {
			scored, unjudged = scored+1, unjudged+e.samples-o.Samples
		}
	}
	const whyUnscored = "their prompts are past the model's context, or the reward command or environment skipped or failed every answer"
	if scored == 0 {
		return r, fmt.Errorf("%s: no question was scored: %s", r.label(), whyUnscored)
	} else if left := len(e.questions) - scored; left > 0 {
		e.log.Warn(fmt.Sprintf("%d questions are left out: %s", left, whyUnscored), "model", r.label())
	}
	if unjudged > 0 {
		e.log.Warn(fmt.Sprintf("%d answers to the questions that count were skipped or failed by the reward command or environment, "+
			"and are left out of these figures", unjudged), "model", r.label())
	}
	return r, nil
}

// summarize waits until all models are measured, since the rewards of one may show that those of another are no accuracy.
func (e *evaluation) summarize(r *modelResult) {
	r.Summary = accuracy.Summarize(r.outcomes, e.samples, e.scale)
	byTask := map[string][]learner.Outcome{}
	for i, q := range e.questions {
		byTask[e.taskName(q.Source)] = append(byTask[e.taskName(q.Source)], r.outcomes[i])
	}
	for task, outcomes := range byTask {
		r.Tasks[task] = accuracy.Summarize(outcomes, e.samples, e.scale)
	}
}

// tasks names the built-in tasks that are asked: those given, or else the first model's.
func (e *evaluation) tasks() (names []string) {
	if e.set == nil {
		return e.questionConfig.Tasks
	}
	for _, source := range e.set.Sources() {
		if !source.IsData() {
			names = append(names, source.String())
		}
	}
	return names
}

// openQuestions words a lone --eval-data as the home's own data was worded:
// another instruction or other examples would understate what it has learnt.
func (e *evaluation) openQuestions(ctx context.Context, m *model.Model) (*tasks.Set, error) {
	c := e.questionConfig
	c.Log = e.log
	if e.onlyEvalData() {
		trained := c
		trained.EvalData = nil
		if trained = m.Questions(trained); len(trained.Data) > 0 {
			trained.Tasks, trained.EvalData = nil, c.EvalData
			trained.Env, trained.EnvReset, trained.EnvUnchecked = "", "", false
			set, err := m.OpenQuestions(ctx, trained)
			if err == nil {
				return set, nil
			}
			e.log.Warn("--eval-data is read and worded by itself, not as in training", "cause", err)
		}
	}
	return m.OpenQuestions(ctx, c)
}

func (e *evaluation) onlyEvalData() bool {
	return len(e.questionConfig.EvalData) > 0 && len(e.questionConfig.Tasks)+len(e.questionConfig.Data)+len(e.questionConfig.Env) == 0
}

func (e *evaluation) chooseQuestions(ctx context.Context, m *model.Model) (err error) {
	if e.set, err = e.openQuestions(ctx, m); err != nil {
		return err
	}
	if err := e.set.Check(ctx); err != nil {
		return err
	}
	if e.count == 0 {
		c := m.Questions(e.questionConfig)
		if e.count = defaultEvalQuestions; len(c.EvalData) > 0 && len(c.Tasks) == 0 {
			e.count = math.MaxInt
		}
	}
	e.questions, err = e.set.HeldOut(ctx, e.heldOutSplit(), e.count)
	return err
}

func (e *evaluation) heldOutSplit() tasks.Split {
	if e.split == tasks.Validation.String() {
		return tasks.Validation
	}
	return tasks.Test
}

// checkMeasured explains a result that has no question.
func (e *evaluation) checkMeasured(r modelResult) error {
	if r.Loss == nil {
		return errors.New("no row is held out for " + e.split + ": about 1 in 20 is; to ask every row of a file, give it as --eval-data")
	}
	return nil
}

// taskName gives the level only where the task is asked at several.
func (e *evaluation) taskName(source tasks.Source) string {
	if slices.ContainsFunc(e.set.Sources(), func(s tasks.Source) bool { return s.Task == source.Task && s != source }) {
		return source.String()
	}
	return source.Task
}

func (r modelResult) label() string {
	if r.Home == "" {
		return r.Model
	}
	return fmt.Sprintf("%s (round %d)", r.Home, r.Round)
}
