package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"starling/engine"
	"starling/node/internal/learner"
	"starling/node/internal/rule"
	"starling/node/internal/sample"
	"starling/node/internal/settings"
	"starling/node/internal/setup"
	"starling/rollouts/tasks"
)

// A Bench is a round to time. No two of its prompts begin alike.
type Bench struct {
	Model settings.Model
	engine.Workload
	Rounds int // timed, after one to warm up
	// Ragged times a round of reasoning, in which CompletionTokens is the longest completion.
	// Otherwise no completion ends early, and every one has an advantage.
	Ragged    bool
	CarryOver bool
}

// BenchResult describes the fastest round or, if completions were carried over, the mean one.
type BenchResult struct {
	RoundSeconds       float64 `json:"round_seconds"`
	GenerateSeconds    float64 `json:"generate_seconds"`
	UpdateSeconds      float64 `json:"update_seconds"`
	PeakMemoryBytes    int64   `json:"peak_memory_bytes"` // as the device's allocator counts it
	PlannedMemoryBytes int64   `json:"planned_memory_bytes"`
	Plan               string  `json:"plan"`
	Model              string  `json:"model"`
	Device             string  `json:"device"`
	Hardware           string  `json:"hardware"`
	Precision          string  `json:"precision"`

	MeanBatch    float64 `json:"mean_decode_batch"` // completions in a decode step
	LargestBatch int     `json:"largest_decode_batch"`
	Tokens       int     `json:"sampled_tokens"`

	Ragged *RaggedRound `json:"ragged,omitempty"`
}

// Run loads the model, and times a node's own round code on it.
func (b Bench) Run(ctx context.Context, log *slog.Logger) (r BenchResult, err error) {
	if b.Completions < 2 {
		return r, settings.Invalidf("--completions must be 2 or more: a lone completion has no advantage to train on")
	}
	options := setup.Origin{Log: log}.Options(b.Model)
	options.Workload = b.Workload
	policy, err := engine.Load(ctx, options)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, policy.Close()) }()
	info := policy.Info()
	if tokens := b.PromptTokens + b.CompletionTokens; tokens > info.Context {
		return r, fmt.Errorf("a prompt and its completion have %d tokens and the model's context holds %d: "+
			"lower --prompt-tokens or --completion-tokens", tokens, info.Context)
	}
	r = BenchResult{
		PlannedMemoryBytes: info.Plan.Bytes, Plan: info.Plan.String(),
		Model: b.Model.Name, Device: info.Device, Hardware: info.Hardware, Precision: info.Precision,
	}
	if b.Ragged {
		r.Ragged = ragged(b.Workload)
	}
	timed, err := b.time(ctx, newScripted(policy, b.PromptTokens, r.Ragged), log)
	if err != nil {
		return r, err
	}
	if !b.CarryOver { // then all rounds do the same work
		timed = []timing{slices.MinFunc(timed, func(a, b timing) int { return cmp.Compare(a.Time, b.Time) })}
	}
	r.average(timed)
	r.PeakMemoryBytes = policy.PeakMemory()
	return r, nil
}

type timing struct {
	learner.Result
	decoding
}

// time takes rounds under the paper's rule, which trains on the same completions as other trainers do.
func (b Bench) time(ctx context.Context, policy *scripted, log *slog.Logger) (timed []timing, err error) {
	set, err := tasks.Open(ctx, tasks.Config{Generators: []tasks.Generator{scriptedTask{}}})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, set.Close()) }()
	l := learner.Learner{
		Encoder:   sample.Encoder{Policy: policy, Style: tasks.Compact},
		Questions: learner.Questions{Set: set, Sources: set.Sources()},
		Settings: learner.Settings{
			Size:      rule.Size{Local: b.Prompts, Completions: b.Completions},
			MaxTokens: b.CompletionTokens, Temperature: 1, Rate: 1e-6, Steps: 1, CarryOver: b.CarryOver,
		},
	}
	l.Rule, _ = rule.Named("sapo")
	for len(timed) <= b.Rounds {
		result, err := round(ctx, &l)
		if result.NotFinite {
			err = engine.ErrNotFinite
		}
		if err != nil {
			return nil, err
		}
		log.Info("round", "warm_up", timed == nil, "seconds", result.Time.Seconds(), "trained_tokens", result.Step.Tokens)
		timed = append(timed, timing{result, policy.decoding})
	}
	return timed[1:], nil
}

func (r *BenchResult) average(rounds []timing) {
	mean := func(d time.Duration) float64 { return d.Seconds() / float64(len(rounds)) }
	steps := 0
	for _, t := range rounds {
		r.RoundSeconds += mean(t.Time)
		r.GenerateSeconds += mean(t.GenerateTime)
		r.UpdateSeconds += mean(t.UpdateTime)
		steps, r.Tokens, r.LargestBatch = steps+t.steps, r.Tokens+t.tokens, max(r.LargestBatch, t.largest)
	}
	r.MeanBatch, r.Tokens = float64(r.Tokens)/float64(steps), r.Tokens/len(rounds)
}
