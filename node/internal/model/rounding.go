package model

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"starling/engine"
	"starling/node/internal/frame"
	"starling/node/internal/learner"
	"starling/node/internal/sample"
	"starling/node/internal/settings"
	"starling/rollouts/tasks"
)

// Rounding is what a narrower type does to a model's greedy answers to held-out questions.
type Rounding struct {
	Questions       int     `json:"questions"`
	Changed         int     `json:"answers_changed"`
	Accuracy        float64 `json:"accuracy"`
	RoundedAccuracy float64 `json:"rounded_accuracy"`
	// The mean change, either way, in the log-probability of a token of the model's own answers.
	LogProbChange float64 `json:"logprob_change"`
}

// Rounding measures the weights of an export against the model's own, on up to so many test questions of its
// home. It needs room for the weights in float32, in memory and on the disk that holds the export.
func (m *Model) Rounding(ctx context.Context, format, path, dtype string, questions int) (r Rounding, err error) {
	c, err := m.questions(tasks.Config{})
	if err != nil {
		return r, err
	}
	set, err := m.openQuietly(ctx, c)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, set.Close()) }()
	rounded, err := m.policy.Rounded(ctx, format, path, dtype, m.source.Model.Threads)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, rounded.Close()) }()

	var asked []tasks.Question
	var prompts []engine.Prompt
	for _, q := range set.HeldOut(tasks.Test, questions) {
		if tokens, err := m.encoder.Prompt(q); err == nil {
			asked, prompts = append(asked, q), append(prompts, engine.Prompt{Tokens: tokens, Completions: 1})
		}
	}
	if r.Questions = len(asked); r.Questions == 0 {
		return r, errors.New("no question is held out; train with more rows, or with --eval-data")
	}
	maxTokens := cmp.Or(m.origin.Past.AnswerTokens, m.past.MaxTokens, settings.AnswerTokens(m.name, set, set.Sources(), false))
	greedy := m.encoder.Sampling(maxTokens, 0)
	own, err := m.policy.Generate(ctx, prompts, greedy)
	if err != nil {
		return r, err
	}
	theirs, err := rounded.Generate(ctx, prompts, greedy)
	if err != nil {
		return r, err
	}
	for i := range asked {
		if !slices.Equal(own[i][0].Tokens, theirs[i][0].Tokens) {
			r.Changed++
		}
	}
	var errs [3]error
	r.Accuracy, errs[0] = m.shareRight(ctx, m.policy, asked, own, maxTokens)
	r.RoundedAccuracy, errs[1] = m.shareRight(ctx, rounded, asked, theirs, maxTokens)
	r.LogProbChange, errs[2] = logProbChange(ctx, rounded, prompts, own)
	return r, cmp.Or(errs[:]...)
}

// shareRight counts an answer that the reward skips as wrong. The answer to an interactive
// question is only a first turn, so the policy plays those in full.
func (m *Model) shareRight(
	ctx context.Context, policy *engine.Policy, questions []tasks.Question, answers [][]engine.Completion, maxTokens int,
) (float64, error) {
	framed, right := frame.Model{Policy: m.policy, Style: m.encoder.Style}, 0
	episodes := learner.Exam{Samples: 1, MaxTokens: maxTokens}
	for i, q := range questions {
		if q.Interactive() {
			episodes.Questions = append(episodes.Questions, q)
			continue
		}
		prompt, err := framed.Prompt(q.Messages(), q.TemplateOptions(), q.Tools())
		if err != nil {
			return 0, err
		}
		reward, err := q.Score(ctx, prompt.OpenThought+answers[i][0].Text, answers[i][0].Ended)
		if err != nil && !errors.Is(err, tasks.ErrSkip) {
			return 0, err
		}
		if reward >= 1 {
			right++
		}
	}
	outcomes, err := episodes.Run(ctx, sample.Encoder{Policy: policy, Style: m.encoder.Style})
	for _, o := range outcomes {
		right += o.Correct
	}
	return float64(right) / float64(len(questions)), err
}

func logProbChange(
	ctx context.Context, other *engine.Policy, prompts []engine.Prompt, answers [][]engine.Completion,
) (float64, error) {
	groups := make([]engine.Group, len(prompts))
	for i, prompt := range prompts {
		groups[i] = engine.Group{Prompt: prompt.Tokens, Completions: [][]int32{answers[i][0].Tokens}}
	}
	scores, err := other.Score(ctx, groups, 1)
	var sum, tokens float64
	for i, group := range scores {
		for t, logProb := range group[0] {
			sum, tokens = sum+math.Abs(float64(logProb-answers[i][0].LogProbs[t])), tokens+1
		}
	}
	return sum / max(tokens, 1), err
}
