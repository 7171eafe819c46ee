package model

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"starling/engine"
	"starling/node/internal/learner"
	"starling/node/internal/sample"
	"starling/rollouts/tasks"
)

// Rounding is what a narrower type does to a model's greedy answers to held-out questions.
type Rounding struct {
	Questions       int      `json:"questions"`
	Changed         int      `json:"answers_changed"`
	Accuracy        *float64 `json:"accuracy"` // nil unless the rewards say what is right
	RoundedAccuracy *float64 `json:"rounded_accuracy"`
	Reward          float64  `json:"reward"` // the mean
	RoundedReward   float64  `json:"rounded_reward"`
	// The mean change, either way, in the log-probability of a token of the model's own answers.
	LogProbChange float64 `json:"logprob_change"`
}

// Rounding measures the weights of an export against the model's own, on up to so many test questions of its
// home. It needs room for the weights in float32, in memory and on the disk that holds the export.
func (m *Model) Rounding(ctx context.Context, format, path, dtype string, questions int) (r Rounding, err error) {
	set, err := m.openQuestions(ctx, tasks.Config{}, quiet) // training has reported on them
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, set.Close()) }()
	heldOut, err := set.HeldOut(ctx, tasks.Test, questions)
	if err != nil {
		return r, err
	}
	rounded, err := m.policy.Rounded(ctx, format, path, dtype, m.source.Model.Threads)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, rounded.Close()) }()

	exam := m.Exam(set, heldOut, 1, Decoding{Greedy: true})
	if len(exam.Questions) == 0 {
		return r, errors.New("no question is held out; train with more rows, or with --eval-data")
	}
	sit := func(policy *engine.Policy) (answers []sample.Completion, grade *learner.Grade, err error) {
		exam.OnAnswer = func(_ int, c sample.Completion) { answers = append(answers, c) }
		grade, err = exam.Grade(ctx, sample.Encoder{Policy: policy, Style: m.encoder.Style})
		return answers, grade, err
	}
	own, before, ownErr := sit(m.policy)
	theirs, after, err := sit(rounded)
	if err := cmp.Or(ownErr, err); err != nil {
		return r, err
	}
	r = Rounding{Questions: len(own), Reward: *before.RewardAt(after.Floor), RoundedReward: *after.RewardAt(before.Floor)}
	if m.state.HeldOut.Scale.Join(before.Scale).Join(after.Scale).KnowsRight() {
		r.Accuracy, r.RoundedAccuracy = &before.Accuracy, &after.Accuracy
	}
	for i := range own {
		if own[i].Text != theirs[i].Text {
			r.Changed++
		}
	}
	r.LogProbChange, err = logProbChange(ctx, rounded, own)
	return r, err
}

// logProbChange scores the first turn of each answer under another policy.
func logProbChange(ctx context.Context, other *engine.Policy, answers []sample.Completion) (float64, error) {
	answers = slices.DeleteFunc(answers, func(c sample.Completion) bool { return len(c.Drawn.Spans) == 0 })
	groups := make([]engine.Group, len(answers))
	for i, c := range answers {
		groups[i] = engine.Group{Prompt: c.Prompt, Completions: [][]int32{c.Drawn.Spans[0].Tokens}}
	}
	scores, err := other.Score(ctx, groups, 1)
	var sum, tokens float64
	for i, group := range scores {
		for t, logProb := range group[0] {
			sum, tokens = sum+math.Abs(float64(logProb-answers[i].Drawn.Spans[0].LogProbs[t])), tokens+1
		}
	}
	return sum / max(tokens, 1), err
}
