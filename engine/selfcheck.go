package engine

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"

	"starling/engine/internal/cpu"
	"starling/engine/internal/cuda"
	"starling/engine/internal/device"
	"starling/engine/internal/family"
	"starling/engine/internal/model"
	"starling/engine/internal/tokenizer"
)

// selfCheckModels have between them each size of head, each kind of layer, and widths that make thin products.
var selfCheckModels = []struct {
	has, fields string
	crowded     bool
}{
	{"heads of 64", `"model_type": "qwen3", "head_dim": 64, "attention_bias": true,
		"hidden_size": 64, "intermediate_size": 128`, false},
	{"prompts that are read once for a group", `"model_type": "qwen3", "head_dim": 64`, true},
	{"heads of 16 and a recurrent layer", `"model_type": "qwen3_5_text", "head_dim": 16, "num_hidden_layers": 2,
		"full_attention_interval": 2, "linear_num_key_heads": 1, "linear_num_value_heads": 2,
		"linear_key_head_dim": 4, "linear_value_head_dim": 8`, false},
	{"heads of 128", `"model_type": "qwen3", "head_dim": 128, "attention_bias": true`, false},
	{"heads of 256 and a window", `"model_type": "gemma3_text", "head_dim": 256, "sliding_window": 20`, false},
}

const selfCheckSizes = `"vocab_size": 257, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1,
	"num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 128, `

// selfCheckTolerance is several times what rounding gives on the emulator, and far below what a wrong kernel does.
var selfCheckTolerance = map[device.Type]float64{device.F32: 1e-3, device.BF16: 0.06}

// selfCheck returns the largest relative difference between a card and the CPU.
// Each model has a device of its own, so that nothing is left on the card.
func selfCheck(card cuda.Options) (worst float64, err error) {
	for _, m := range selfCheckModels {
		config, err := shapeOf(m.has, selfCheckSizes+m.fields)
		if err != nil {
			return 0, err
		}
		card.Crowded = m.crowded
		gpu, err := cuda.Open(card)
		if err != nil {
			return 0, err
		}
		if checkHeads(gpu.Info(), config.Config) != nil { // such a model is refused when it is loaded
			return worst, gpu.Close()
		}
		difference, err := compareWithCPU(gpu, config)
		if err != nil {
			return difference, fmt.Errorf("with %s, %w", m.has, err)
		}
		worst = max(worst, difference)
	}
	return worst, nil
}

// compareWithCPU runs a round on gpu and the same round in float32 on the CPU, closes
// gpu, and returns the largest relative difference between them.
func compareWithCPU(gpu device.Device, config *family.Model) (worst float64, err error) {
	tolerance := selfCheckTolerance[gpu.Info().Operand]
	var groups []Group
	var sampled []float32
	got, err := trial(gpu, config, func(p *Policy) ([]Group, error) {
		groups, sampled, err = trialGroups(p)
		return groups, err
	})
	if err != nil {
		return 0, err
	}
	host, err := cpu.Open(cpu.Options{Threads: 1, Operand: device.F32})
	if err != nil {
		return 0, err
	}
	want, err := trial(host, config, func(*Policy) ([]Group, error) { return groups, nil })
	if err != nil {
		return 0, err
	}

	// Decoding must give the log-probabilities that the CPU gives the same tokens.
	got, want = append(got, measurement{"decoding", sampled}), append(want, want[0])
	for i := range want {
		difference := got[i].differenceFrom(want[i])
		if !(difference <= tolerance) {
			return difference, fmt.Errorf("%s differs from the CPU's by %.2g of its size", got[i].name, difference)
		}
		worst = max(worst, difference)
	}
	return worst, nil
}

// trialGroups samples from prompts that share a prefix, for long enough that a decode step is replayed.
func trialGroups(p *Policy) (groups []Group, logProbs []float32, err error) {
	var prompts []Prompt
	for i, question := range []string{"1 + 1?", "the colour of a starling in the winter sun, seen from below?"} {
		prompts = append(prompts, Prompt{Tokens: p.EncodePrompt("Answer briefly. What is " + question), Completions: 2, Seed: uint64(i)})
	}
	completions, err := p.Generate(context.Background(), prompts, Sampling{MaxTokens: 5, Temperature: 1, IgnoreEnd: true})
	for i := range completions {
		group := Group{Prompt: prompts[i].Tokens}
		for j, c := range completions[i] {
			group.Completions = append(group.Completions, c.Tokens)
			group.Weights = append(group.Weights, slices.Repeat([]float32{1 - 1.5*float32(j)}, len(c.Tokens)))
			logProbs = append(logProbs, c.LogProbs...)
		}
		groups = append(groups, group)
	}
	return groups, logProbs, err
}

type measurement struct {
	name   string
	values []float32
}

// differenceFrom is relative to the spread of want's values, since a new model's log-probabilities are all alike.
func (got measurement) differenceFrom(want measurement) float64 {
	var mean, distance, spread float64
	for _, x := range want.values {
		mean += float64(x) / float64(len(want.values))
	}
	for i, x := range want.values {
		distance, spread = math.Hypot(distance, float64(got.values[i]-x)), math.Hypot(spread, float64(x)-mean)
	}
	return distance / spread
}

// trial scores some groups, takes their gradient and a step, and scores them again. It closes d.
func trial(d device.Device, config *family.Model, choose func(*Policy) ([]Group, error)) (measured []measurement, err error) {
	defer func() { err = cmp.Or(err, d.Close()) }()
	p := &Policy{source: source{config: config, tokenizer: tokenizer.Bytes()}, device: d, log: slog.New(slog.DiscardHandler)}
	workload := model.Workload{Prompts: 2, Completions: 2, PromptTokens: 96, CompletionTokens: 5}
	// The room is the same on both devices, and ample, so that both train in the same way.
	plan, _ := model.Choose(d, config.Config, model.Mode{}, workload, 1<<30, func(model.Plan) int64 { return 0 })
	failure := d.Run(func() {
		if p.model, err = model.New(d, config.Config, plan); err == nil {
			p.model.Initialize(1)
		}
	})
	if err := cmp.Or(failure, err); err != nil {
		return nil, err
	}
	groups, err := choose(p)
	if err != nil {
		return nil, err
	}

	ctx := context.Background()
	score := func(name string) error {
		scores, err := p.model.Score(ctx, modelGroups(groups), 1)
		measured = append(measured, measurement{name, slices.Concat(slices.Concat(scores...)...)})
		return err
	}
	err = p.run(func() error {
		if err := score("scoring"); err != nil {
			return err
		}
		if _, _, err := p.model.Gradient(ctx, modelGroups(groups), 1); err != nil {
			return err
		}
		for _, w := range p.model.Parameters {
			measured = append(measured, measurement{"the gradient of " + w.Parts[0].Name, device.DownloadFloats(d, w.Grad)})
		}
		measured = append(measured, measurement{"the gradient's norm", []float32{0, float32(p.model.GradientNorm(1))}})
		p.model.Descend(1e-3, 1, 1)
		return score("scoring after a step")
	})
	return measured, err
}
