package node

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"

	"starling/engine"
	"starling/node/internal/rule"
	"starling/node/internal/train"
)

// BenchConfig sizes the round to time. Its zero value is the standard workload:
// 8 prompts of 96 tokens, each with 8 completions of 32, on SmolLM2-135M's shape.
type BenchConfig struct {
	Model                          ModelConfig
	Prompts, Completions           int
	PromptTokens, CompletionTokens int
	Rounds                         int // timed, after one to warm up; 2 if zero
	Log                            *slog.Logger
}

// BenchResult describes the fastest round.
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
}

// Bench times a node's own round code on a workload that spares it nothing: no two
// prompts begin alike, no completion ends early, and every one has an advantage.
func Bench(ctx context.Context, c BenchConfig) (BenchResult, error) {
	w := engine.Workload{
		Prompts: cmp.Or(c.Prompts, 8), Completions: cmp.Or(c.Completions, 8),
		PromptTokens: cmp.Or(c.PromptTokens, 96), CompletionTokens: cmp.Or(c.CompletionTokens, 32),
	}
	if min(w.Prompts, w.PromptTokens, w.CompletionTokens) < 1 || c.Rounds < 0 {
		return BenchResult{}, configErrorf("--prompts, --prompt-tokens, --completion-tokens and --rounds must be 1 or more")
	}
	if w.Completions < 2 {
		return BenchResult{}, configErrorf("--completions must be 2 or more: a lone completion has no advantage to train on")
	}
	c.Model.Name = cmp.Or(c.Model.Name, "random:smollm2-135m")
	log := logOrDiscard(c.Log)
	options := c.Model.options(log)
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

	trainer := benchTrainer(policy, w)
	var fastest Round
	for i := range 1 + cmp.Or(c.Rounds, 2) {
		result, err := trainer.Round(ctx)
		if err != nil {
			return BenchResult{}, err
		}
		if result.NotFinite {
			return BenchResult{}, engine.ErrNotFinite
		}
		log.Info("round", "warm_up", i == 0, "seconds", result.StepTime, "generated_tokens", result.GeneratedTokens, "trained_tokens", result.TrainedTokens)
		if i <= 1 || result.StepTime < fastest.StepTime {
			fastest = result.Round
		}
	}
	return BenchResult{
		RoundSeconds: fastest.StepTime, GenerateSeconds: fastest.GenerateTime, UpdateSeconds: fastest.UpdateTime,
		PeakMemoryBytes: policy.PeakMemory(), PlannedMemoryBytes: info.Plan.Bytes, Plan: info.Plan.String(),
		Model: c.Model.Name, Device: info.Device, Hardware: info.Hardware, Precision: info.Precision,
	}, nil
}

func benchTrainer(policy *engine.Policy, w engine.Workload) *train.Trainer {
	course := &benchCourse{length: w.PromptTokens}
	for c := '!'; c <= '~'; c++ {
		course.alphabet = append(course.alphabet, policy.EncodeCompletion(string(c))[0])
	}
	sapo, _ := rule.Named("sapo")
	return &train.Trainer{
		Policy: policy, Dialect: train.Dialect{Policy: policy}, Course: course, Rule: sapo,
		Settings: train.Settings{
			Local: w.Prompts, Completions: w.Completions, MaxTokens: w.CompletionTokens,
			Temperature: 1, Rate: 1e-6, Steps: 1, IgnoreEnd: true,
		},
	}
}

// benchCourse asks random tokens, and rewards every other completion.
type benchCourse struct {
	alphabet       []int32
	length         int
	drawn, rewards int
}

func (b *benchCourse) Draw(random *rand.Rand) (train.Problem, error) {
	prompt := make([]int32, b.length)
	for i := range prompt {
		prompt[i] = b.alphabet[random.IntN(len(b.alphabet))]
	}
	prompt[0] = b.alphabet[b.drawn%len(b.alphabet)]
	b.drawn++
	return train.Problem{Prompt: prompt}, nil
}

func (b *benchCourse) Reward(context.Context, train.Problem, engine.Completion) (float64, error) {
	b.rewards++
	return float64(b.rewards % 2), nil
}
