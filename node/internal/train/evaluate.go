package train

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"starling/engine"
	"starling/node/internal/report"
	"starling/node/internal/rule"
	"starling/rollouts/tasks"
)

// Outcome counts how the sampled answers to one question fared.
type Outcome struct {
	Samples int     // answers judged: none if the question does not fit the model, fewer if a reward command skips some
	Correct int     // with a reward of 1 or more
	Lenient int     // correct, or right in some other format
	Reward  float64 // summed
}

// An Exam asks a policy fixed questions with fixed random draws, so that two
// results differ only where the policies do.
type Exam struct {
	Questions   []tasks.Question
	Samples     int // of each question
	MaxTokens   int
	Temperature float64 // 0 is greedy
	Seed        uint64
	Progress    func(done, total int) // may be nil
}

const (
	examBatch   = 256 // completions asked for at once
	shortAnswer = 32  // tokens; for longer ones, a full batch matters more than a shared prefix
)

// Sit returns an Outcome for each question. Answers on which the reward command fails
// are left out, up to a tenth of all; beyond that the error is [ErrReward].
func (e Exam) Sit(ctx context.Context, d Dialect) ([]Outcome, error) {
	outcomes := make([]Outcome, len(e.Questions))
	pardons, done := len(e.Questions)*e.Samples/10, 0
	for _, section := range e.sections() {
		for batch := range slices.Chunk(section, max(examBatch/e.Samples, 1)) {
			if err := e.answer(ctx, d, batch, outcomes, &pardons); err != nil {
				return nil, err
			}
			if done += len(batch); e.Progress != nil {
				e.Progress(done, len(e.Questions))
			}
		}
	}
	return outcomes, nil
}

// sections lists the questions that may be asked together. Where answers are short, most
// of the work is the instruction and examples, which a batch from one source computes once.
func (e Exam) sections() (sections [][]int) {
	places := map[tasks.Source]int{}
	for i, q := range e.Questions {
		var source tasks.Source
		if e.MaxTokens <= shortAnswer {
			source = q.Source
		}
		if _, known := places[source]; !known {
			places[source], sections = len(sections), append(sections, nil)
		}
		sections[places[source]] = append(sections[places[source]], i)
	}
	return sections
}

// answer fills in the outcomes of the questions in a batch.
func (e Exam) answer(ctx context.Context, d Dialect, batch []int, outcomes []Outcome, pardons *int) error {
	var prompts []engine.Prompt
	var asked []int
	for _, i := range batch {
		tokens, err := d.Prompt(e.Questions[i])
		if err != nil {
			continue // unfit for this model
		}
		prompts = append(prompts, engine.Prompt{Tokens: tokens, Completions: e.Samples, Seed: Stream(e.Seed, "exam", i).Uint64()})
		asked = append(asked, i)
	}
	if len(prompts) == 0 {
		return nil
	}
	groups, err := d.Policy.Generate(ctx, prompts, d.Sampling(e.MaxTokens, e.Temperature))
	if err != nil {
		return err
	}
	for g, i := range asked {
		for _, c := range groups[g] {
			if err := outcomes[i].judge(ctx, e.Questions[i], c); errors.Is(err, ErrReward) && *pardons > 0 {
				*pardons--
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// ErrReward is wrapped by an exam's error when the reward command failed.
var ErrReward = errors.New("an answer could not be scored")

func (o *Outcome) judge(ctx context.Context, q tasks.Question, c engine.Completion) error {
	reward, err := bounded(q.Score(ctx, c.Text, c.Ended))
	switch {
	case errors.Is(err, tasks.ErrSkip):
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return fmt.Errorf("%w: %w", ErrReward, err)
	}
	o.Samples++
	o.Reward += reward
	if reward >= 1 {
		o.Correct++
	}
	if reward >= 1 || q.Lenient(c.Text) {
		o.Lenient++
	}
	return nil
}

// Grade averages outcomes, overall and by task. It reports false if no answer was judged.
func (e Exam) Grade(outcomes []Outcome) (report.Evaluation, bool) {
	var correct, lenient []float64
	byTask := map[string][]float64{}
	for i, o := range outcomes {
		if o.Samples > 0 {
			task, accuracy := e.Questions[i].Source.Task, float64(o.Correct)/float64(o.Samples)
			correct, byTask[task] = append(correct, accuracy), append(byTask[task], accuracy)
			lenient = append(lenient, float64(o.Lenient)/float64(o.Samples))
		}
	}
	grade := report.Evaluation{Tasks: means(byTask)}
	grade.Accuracy, _ = rule.Moments(correct)
	grade.Lenient, _ = rule.Moments(lenient)
	return grade, len(correct) > 0
}

func means(byTask map[string][]float64) map[string]float64 {
	result := make(map[string]float64, len(byTask))
	for task, values := range byTask {
		result[task], _ = rule.Moments(values)
	}
	return result
}
