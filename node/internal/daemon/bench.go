package daemon

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	"starling/engine"
	"starling/node/internal/lab"
	"starling/node/internal/settings"
	"starling/node/internal/setup"
)

// BenchConfig sizes the round to time. Its zero value is the standard workload:
// 8 prompts of 96 tokens, each with 8 completions of 32, on SmolLM2-135M's shape.
type BenchConfig struct {
	Model                          ModelConfig
	Prompts, Completions           int
	PromptTokens, CompletionTokens int
	Rounds                         int // timed, after one to warm up; 2 if zero
	Log                            *slog.Logger
	// Ragged times a round of reasoning instead. CompletionTokens, 512 if zero, is then the longest
	// completion; the mean is 200/512 of that, and only every third group has anything to teach.
	Ragged bool
	// CarryOver is as in [TrainingConfig], for a ragged round.
	CarryOver string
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

// RaggedRound holds a ragged round's lengths and rewards by prompt, for another trainer to be given.
type RaggedRound struct {
	Lengths     [][]int `json:"lengths"`
	Informative []bool  `json:"informative"` // if so every other completion earns 1, and otherwise none
}

// Bench times a node's own round code on prompts of which no two begin alike. Unless
// the round is ragged, no completion ends early and every one has an advantage.
func Bench(ctx context.Context, c BenchConfig) (BenchResult, error) {
	if c.Ragged {
		c.CompletionTokens = cmp.Or(c.CompletionTokens, 512)
	}
	w := engine.Workload{
		Prompts: cmp.Or(c.Prompts, 8), Completions: cmp.Or(c.Completions, 8),
		PromptTokens: cmp.Or(c.PromptTokens, 96), CompletionTokens: cmp.Or(c.CompletionTokens, 32),
	}
	if min(w.Prompts, w.PromptTokens, w.CompletionTokens) < 1 || c.Rounds < 0 {
		return BenchResult{}, settings.Invalidf("--prompts, --prompt-tokens, --completion-tokens and --rounds must be 1 or more")
	}
	if w.Completions < 2 {
		return BenchResult{}, settings.Invalidf("--completions must be 2 or more: a lone completion has no advantage to train on")
	}
	c.Model.Name = cmp.Or(c.Model.Name, "random:smollm2-135m")
	log := logOrDiscard(c.Log)
	options := setup.Origin{Log: log}.Options(c.Model)
	options.Workload = w
	policy, err := engine.Load(ctx, options)
	if err != nil {
		return BenchResult{}, err
	}
	defer func() { _ = policy.Close() }()
	info := policy.Info()
	if tokens := w.PromptTokens + w.CompletionTokens; tokens > info.Context {
		return BenchResult{}, fmt.Errorf("a prompt and its completion have %d tokens and the model's context holds %d: lower --prompt-tokens or --completion-tokens", tokens, info.Context)
	}

	round := lab.Round{Workload: w}
	if c.Ragged {
		round.Ragged, round.CarryOver = lab.Ragged(w), c.CarryOver == "on"
	}
	fastest, err := lab.Bench(ctx, policy, round, cmp.Or(c.Rounds, 2), log)
	if err != nil {
		return BenchResult{}, err
	}
	decoding := fastest.Decoding
	result := BenchResult{
		RoundSeconds: fastest.Time.Seconds(), GenerateSeconds: fastest.GenerateTime.Seconds(), UpdateSeconds: fastest.UpdateTime.Seconds(),
		PeakMemoryBytes: policy.PeakMemory(), PlannedMemoryBytes: info.Plan.Bytes, Plan: info.Plan.String(),
		Model: c.Model.Name, Device: info.Device, Hardware: info.Hardware, Precision: info.Precision,
		MeanBatch: float64(decoding.Tokens) / float64(decoding.Steps), LargestBatch: decoding.Largest, Tokens: decoding.Tokens,
	}
	for _, g := range round.Ragged {
		r := cmp.Or(result.Ragged, &RaggedRound{})
		result.Ragged = &RaggedRound{append(r.Lengths, g.Lengths), append(r.Informative, g.Informative)}
	}
	return result, nil
}
