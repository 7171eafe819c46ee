package train

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"starling/engine"
	"starling/node/internal/curriculum"
	"starling/node/internal/exchange"
	"starling/node/internal/report"
	"starling/node/internal/rule"
	"starling/rollouts/tasks"
)

// Result is a round's figures, and the troubles that it went on through.
type Result struct {
	report.Round
	Unfit       error // why a question was last passed over
	RewardError error // the last failure of the reward command
	NotFinite   bool  // the step was skipped for its gradient
}

// attempt is one of the node's own groups. Completions without a reward are not in it.
type attempt struct {
	Problem
	completions []engine.Completion
	rewards     []float64
}

// Round runs the next round. If it fails or is cancelled, the State and the
// weights are as they were.
func (t *Trainer) Round(ctx context.Context) (Result, error) {
	start := time.Now()
	round := t.State.Round + 1
	result := Result{Round: report.Round{Version: report.RoundVersion, Round: round, LearningRate: t.Rate}}

	t.enter(report.Generating)
	foreign, err := t.borrow(ctx, round)
	if err != nil {
		return result, err
	}
	questions := 0
	if t.Local > 0 {
		questions = t.Local + t.External - len(foreign)
	}
	attempts, err := t.explore(ctx, round, questions, &result)
	if err != nil {
		return result, err
	}
	t.publish(round, attempts)

	t.enter(report.Updating)
	updating := time.Now()
	step, err := t.learn(ctx, append(t.ownLessons(attempts), foreign...))
	if result.NotFinite = errors.Is(err, engine.ErrNotFinite); err != nil && !result.NotFinite {
		return result, err
	}
	if step.Stepped {
		result.Loss, result.GradNorm, result.TrainedTokens = finite(step.Loss), finite(step.GradNorm), step.Tokens
		result.GroupsForeign = len(foreign)
		for _, l := range foreign {
			t.Exchange.Trained(round, l.origin)
		}
	}

	t.State.Round, t.Record = round, noted(t.Record, attempts)
	t.Tokens += summarize(attempts, &result.Round)
	t.TrainedForeign += int64(result.GroupsForeign)
	result.NumTokens, result.Time = t.Tokens, time.Now()
	result.UpdateTime, result.StepTime = time.Since(updating).Seconds(), time.Since(start).Seconds()
	return result, nil
}

// mostRefills ends the search for informative groups by a policy that makes none.
const mostRefills = 16

// explore attempts n questions, then others until t.Informative of those have rewards that differ.
func (t *Trainer) explore(ctx context.Context, round, n int, result *Result) ([]attempt, error) {
	random := Stream(t.Seed, "questions", round)
	attempts, err := t.attempt(ctx, n, random, result)
	for refills, missing := 0, t.Informative; err == nil && missing > 0 && refills < mostRefills; refills++ {
		var more []attempt
		more, err = t.attempt(ctx, missing, random, result)
		for _, a := range more {
			if attempts = append(attempts, a); rule.Informative(a.rewards) {
				missing--
			}
		}
	}
	return attempts, err
}

// attempt draws n questions, samples a group for each and scores it.
func (t *Trainer) attempt(ctx context.Context, n int, random *rand.Rand, result *Result) ([]attempt, error) {
	problems, unfit, err := draw(t.Course, n, random)
	if err != nil || n == 0 {
		return nil, err
	}
	result.Unfit = cmp.Or(unfit, result.Unfit)
	prompts := make([]engine.Prompt, n)
	for i, p := range problems {
		prompts[i] = engine.Prompt{Tokens: p.Prompt, Completions: t.Completions, Seed: random.Uint64()}
	}
	sampling := t.Dialect.Sampling(t.MaxTokens, t.Temperature)
	sampling.IgnoreEnd = t.IgnoreEnd
	start := time.Now()
	groups, err := t.Policy.Generate(ctx, prompts, sampling)
	if err != nil {
		return nil, err
	}
	result.GenerateTime += time.Since(start).Seconds()

	var attempts []attempt
	for i, completions := range groups {
		a := attempt{Problem: problems[i]}
		for _, c := range completions {
			switch reward, err := bounded(t.Course.Reward(ctx, a.Problem, c)); {
			case err == nil:
				a.completions, a.rewards = append(a.completions, c), append(a.rewards, reward)
			case !errors.Is(err, tasks.ErrSkip):
				result.RewardError = err
			}
		}
		if len(a.completions) > 0 {
			attempts = append(attempts, a)
		}
	}
	return attempts, ctx.Err()
}

func (t *Trainer) publish(round int, attempts []attempt) {
	if t.Exchange == nil {
		return
	}
	for _, a := range attempts {
		completions := make([]exchange.Completion, len(a.completions))
		for i, c := range a.completions {
			completions[i] = exchange.Completion{Text: c.Text, Ended: c.Ended, Reward: a.rewards[i], LogProb: logProb(c)}
		}
		t.Exchange.Publish(round, a.Question, completions)
	}
}

// ownLessons keeps the sampled tokens: encoding their text again could give others.
func (t *Trainer) ownLessons(attempts []attempt) []lesson {
	lessons := make([]lesson, len(attempts))
	for i, a := range attempts {
		lessons[i].prompt = a.Prompt
		for j, advantage := range t.Rule.Weigh(rule.Group{Rewards: a.rewards}) {
			lessons[i].samples = append(lessons[i].samples, sample{a.completions[j].Tokens, advantage})
		}
	}
	return slices.DeleteFunc(lessons, lesson.idle)
}

// noted returns a new record, since copies of the State share the old one.
func noted(past curriculum.Record, attempts []attempt) curriculum.Record {
	record := curriculum.Record{}
	maps.Copy(record, past)
	for _, a := range attempts {
		record.Add(a.Source, a.rewards)
	}
	return record
}

// summarize fills in the figures on the node's own groups and returns their tokens.
func summarize(attempts []attempt, r *report.Round) (tokens int64) {
	if len(attempts) == 0 {
		return 0
	}
	var rewards []float64
	byTask := map[string][]float64{}
	for _, a := range attempts {
		rewards = append(rewards, a.rewards...)
		byTask[a.Source.Task] = append(byTask[a.Source.Task], a.rewards...)
		_, deviation := rule.Moments(a.rewards)
		r.RewardStd += deviation
		if !rule.Informative(a.rewards) {
			r.FracRewardZeroStd++
		}
		for _, c := range a.completions {
			tokens += int64(len(a.Prompt) + len(c.Tokens))
			r.GeneratedTokens += len(c.Tokens)
			r.Entropy -= logProb(c)
			if !c.Ended {
				r.ClippedRatio++
			}
		}
	}
	r.GroupsLocal = len(attempts)
	r.Reward, _ = rule.Moments(rewards)
	r.RewardStd /= float64(len(attempts))
	r.FracRewardZeroStd /= float64(len(attempts))
	r.MeanLength = float64(r.GeneratedTokens) / float64(len(rewards))
	r.ClippedRatio /= float64(len(rewards))
	r.Entropy = finite(r.Entropy / float64(max(r.GeneratedTokens, 1)))
	r.RewardByTask = means(byTask)
	return tokens
}

func logProb(c engine.Completion) (sum float64) {
	for _, p := range c.LogProbs {
		sum += float64(p)
	}
	return sum
}
