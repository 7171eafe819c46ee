package learner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"starling/node/internal/rule"
	"starling/node/internal/sample"
	"starling/rollouts/tasks"
)

// Outcome counts how the sampled answers to one question fared.
type Outcome struct {
	Samples int     // answers judged: none if the question does not fit the model, fewer if a reward command skips some
	Correct int     // with a reward of 1 or more
	Lenient int     // correct, or right in some other format
	Reward  float64 // summed; an answer that was cut off counts as the exam's floor

	CutOff  int     // of the samples
	Skipped int     // by the reward command, and so not among the samples
	Floor   float64 // the lowest reward in the whole exam, or 0 if that is lower
	Episode string  // the first answer, if the question is interactive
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
	Workers     int                   // answers scored at once
	Progress    func(done, total int) // may be nil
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
			outcomes[batch[r]].add(requests[r].Question, c)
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
	if q.Interactive() {
		o.Episode = cmp.Or(o.Episode, c.Text)
	}
	o.Samples++
	if o.Reward += c.Reward; !q.GradesGroups() { // whose reward judges cut-offs too, so that they need no floor
		o.Floor = min(o.Floor, c.Reward)
	}
	if !c.Ended {
		o.CutOff++
	}
	if c.Reward >= 1 {
		o.Correct++
	}
	if c.Reward >= 1 || q.Lenient(c.Text) {
		o.Lenient++
	}
}

// A Grade is the result of an exam, as means over its questions. It goes into checkpoints.
type Grade struct {
	Round    int                `json:"round"`
	Time     time.Time          `json:"time"`
	Accuracy float64            `json:"accuracy"`
	Lenient  float64            `json:"lenient"`
	Tasks    map[string]float64 `json:"tasks"`

	Reward    *float64 `json:"reward,omitempty"`    // nil in the first release's checkpoints
	Deviation float64  `json:"deviation,omitempty"` // of the questions' mean rewards
	Floor     float64  `json:"floor,omitempty"`     // what an answer that was cut off counts as in Reward
	CutOff    float64  `json:"cut_off,omitempty"`   // the share of such answers
	Skipped   float64  `json:"skipped,omitempty"`   // the share of finished answers that the reward command skipped
}

// RewardAt returns the mean reward if cut-off answers count as no more than floor. It is nil if g or its reward is.
func (g *Grade) RewardAt(floor float64) *float64 {
	if g == nil || g.Reward == nil {
		return nil
	}
	return new(*g.Reward + g.CutOff*(min(floor, g.Floor)-g.Floor))
}

// Beats reports whether g has a higher mean reward than other, which may be nil. Where the
// other has only an accuracy, g needs a higher one, or the same and rewards that it does not show.
func (g *Grade) Beats(other *Grade) bool {
	switch {
	case other == nil:
		return true
	case g.Reward == nil || other.Reward == nil:
		return g.Accuracy > other.Accuracy || g.Accuracy == other.Accuracy && g.Reward != nil && *g.Reward != g.Accuracy
	}
	return *g.RewardAt(other.Floor) > *other.RewardAt(g.Floor)
}

// Grade runs the exam and averages its outcomes, overall and by task.
func (e Exam) Grade(ctx context.Context, model sample.Model) (*Grade, error) {
	outcomes, err := e.Run(ctx, model)
	if err != nil {
		return nil, err
	}
	var judged []Outcome
	byTask, skipped, finished := map[string][]float64{}, 0, 0
	for i, o := range outcomes {
		skipped, finished = skipped+o.Skipped, finished+o.Skipped+o.Samples-o.CutOff
		if task := e.Questions[i].Source.Task; o.Samples > 0 {
			judged, byTask[task] = append(judged, o), append(byTask[task], float64(o.Correct)/float64(o.Samples))
		}
	}
	switch {
	case len(e.Questions) == 0:
		return nil, fmt.Errorf("%w: there is no held-out question; about one row in twenty is held out, "+
			"so give --data more rows, or give --valid-data", ErrUnmeasured)
	case skipped > 0 && skipped == finished:
		return nil, fmt.Errorf("%w: the reward skipped all %d answers, with null, None or no verdict; "+
			"give a wrong answer a low reward, such as 0", ErrUnmeasured, skipped)
	case len(judged) == 0:
		return nil, fmt.Errorf("%w: every question is too long for the model, or refused by its chat template", ErrUnmeasured)
	}
	mean := func(total func(Outcome) float64) (sum float64) {
		for _, o := range judged {
			sum += total(o) / float64(o.Samples)
		}
		return sum / float64(len(judged))
	}
	var rewards []float64
	for _, o := range judged {
		rewards = append(rewards, o.Reward/float64(o.Samples))
	}
	reward, deviation := rule.Moments(rewards)
	return &Grade{
		Time: time.Now(), Tasks: rule.Means(byTask), Floor: judged[0].Floor,
		Accuracy: mean(func(o Outcome) float64 { return float64(o.Correct) }),
		Lenient:  mean(func(o Outcome) float64 { return float64(o.Lenient) }),
		Reward:   &reward, Deviation: deviation,
		CutOff:  mean(func(o Outcome) float64 { return float64(o.CutOff) }),
		Skipped: float64(skipped) / float64(max(finished, 1)),
	}, nil
}
