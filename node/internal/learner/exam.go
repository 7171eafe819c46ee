package learner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"starling/node/internal/sample"
	"starling/rollouts/tasks"
)

// Outcome counts how the sampled answers to one question fared.
type Outcome struct {
	Samples int     // answers judged: none if the question does not fit the model, fewer if a reward command skips some
	Correct int     // as [tasks.Question.RightAt] has it
	Lenient int     // correct, or right in some other format
	Reward  float64 // summed; an answer that was cut off counts as the exam's floor

	CutOff  int     // of the samples
	Skipped int     // by the reward command, and so not among the samples
	Floor   float64 // the lowest reward in the whole exam, or 0 if that is lower
	Tokens  int     // in all of the samples
	Scale   Scale
}

// An Exam asks a policy fixed questions with fixed random draws, so that two
// results differ only where the policies do.
type Exam struct {
	ID          string // changes with anything that would make two grades incomparable
	Questions   []tasks.Question
	Samples     int // of each question
	MaxTokens   int
	Temperature float64 // 0 is greedy
	Seed        uint64
	Workers     int                                     // answers scored at once
	Progress    func(done, total int)                   // may be nil
	OnAnswer    func(question int, c sample.Completion) // likewise; it is also told of those that got no reward
}

const (
	examBatch   = 256 // completions asked for at once
	shortAnswer = 32  // tokens; for longer ones, a full batch matters more than a shared prefix
)

// Run returns an Outcome for each question. Answers on which the reward command fails
// are left out, up to a tenth of all; beyond that the error matches [ErrUnmeasured].
func (e Exam) Run(ctx context.Context, model sample.Model) ([]Outcome, error) {
	outcomes := make([]Outcome, len(e.Questions))
	var failures atomic.Int64
	options := sample.Options{MaxTokens: e.MaxTokens, Temperature: e.Temperature}
	s := sample.Sampler{Model: model, Options: options, Workers: e.Workers, GiveUp: func(err error) error {
		if failures.Add(1) <= int64(len(e.Questions)*e.Samples/10) {
			return nil
		}
		return fmt.Errorf("%w: an answer could not be scored: %w", ErrUnmeasured, err)
	}}
	done := 0
	for _, section := range e.sections() {
		for batch := range slices.Chunk(section, max(examBatch/e.Samples, 1)) {
			if err := e.answer(ctx, s, batch, outcomes); err != nil {
				return nil, err
			}
			if done += len(batch); e.Progress != nil {
				e.Progress(done, len(e.Questions))
			}
		}
	}
	floor := 0.0
	for _, o := range outcomes {
		floor = min(floor, o.Floor)
	}
	for i := range outcomes {
		outcomes[i].Floor = floor
		outcomes[i].Reward += floor * float64(outcomes[i].CutOff)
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
func (e Exam) answer(ctx context.Context, s sample.Sampler, batch []int, outcomes []Outcome) error {
	batch = slices.DeleteFunc(slices.Clone(batch), func(i int) bool { return s.Model.Check(e.Questions[i]) != nil })
	var requests []sample.Request
	for _, i := range batch {
		requests = append(requests, sample.NewRequest(e.Questions[i], e.Samples, Stream(e.Seed, "exam", i).Uint64()))
	}
	answers, err := s.Answer(ctx, requests, &sample.Times{})
	for r, completions := range answers {
		for _, c := range completions {
			if outcomes[batch[r]].add(requests[r].Question, c); e.OnAnswer != nil {
				e.OnAnswer(batch[r], c)
			}
		}
	}
	return err
}

// ErrUnmeasured is wrapped by an exam's error when the questions or the reward are at fault, not the policy.
var ErrUnmeasured = errors.New("held-out accuracy was not measured")

func (o *Outcome) add(q tasks.Question, c sample.Completion) {
	if errors.Is(c.Err, tasks.ErrSkip) {
		o.Skipped++
	}
	if c.Err != nil {
		return
	}
	o.Samples, o.Tokens = o.Samples+1, o.Tokens+c.Drawn.Len()
	if o.Reward += c.Reward; !q.GradesGroups() { // whose reward judges cut-offs too, so that they need no floor
		o.Floor = min(o.Floor, c.Reward)
	}
	if !c.Ended {
		o.CutOff++
	}
	judged := c.Ended || q.GradesGroups()
	if judged {
		o.Scale = o.Scale.with(q, c.Grade)
	}
	least, _ := q.RightAt()
	right := judged && c.Reward >= least
	if right {
		o.Correct++
	}
	if right || q.Lenient(c.Text) {
		o.Lenient++
	}
}
