package engine

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"

	"starling/engine/internal/device"
	"starling/engine/internal/hub"
	"starling/engine/internal/model"
)

// Options say which model to load, where, and for what.
type Options struct {
	// Model is Starter, a Hugging Face name, or a folder that holds a model or a PEFT adapter. For
	// benchmarks, "random:" and then smollm2-135m, qwen2.5-0.5b, qwen2.5-1.5b, qwen3-4b, qwen3-8b,
	// qwen3.5-0.8b or gemma-3-270m is random weights in that shape.
	Model     string
	Device    string // "auto" (or empty), "cpu", "cuda" or "cuda:N"
	Precision string // "auto" (or empty), "f32" or "bf16"
	Threads   int    // zero for all; policies at work in one process share the cores
	Seed      uint64 // for random weights and adapters

	Frozen    bool  // only generate and score, which takes far less memory
	LoRARank  int   // zero trains every weight, unless only LoRA fits
	MaxMemory int64 // in bytes, on the host and on the card; zero for what is free
	Workload  Workload

	Progress func(file string, done, total int64) // of downloads
	Log      *slog.Logger

	// BaseBits is how the weights under LoRA's adapters are held: in 16 bits (or as they were, if that is more),
	// or quantized to 8 or 4, which implies LoRA. With zero, the plan quantizes only what would not fit otherwise.
	BaseBits int
	// SamplingBits is 8 to plan for the copy of the weights that [Sampling.Rounded] reads, or 16 for none. With
	// zero there is one where it is faster. Only a CPU keeps one, of weights that are not quantized, in memory to spare.
	SamplingBits int
}

const mostLoRARank = 1024

func (o Options) check() error {
	if !slices.Contains([]int{0, 16, 8, 4}, o.BaseBits) {
		return fmt.Errorf("--base-bits is %d, and must be 16, 8 or 4", o.BaseBits)
	}
	if !slices.Contains([]int{0, 16, 8}, o.SamplingBits) {
		return fmt.Errorf("--sampling-bits is %d, and must be 16 or 8", o.SamplingBits)
	}
	return model.InRange("LoRA rank", o.LoRARank, 0, mostLoRARank)
}

// Load finds or downloads a model, plans its memory and puts it on a device.
func Load(ctx context.Context, o Options) (*Policy, error) {
	return load(ctx, o, openDevice)
}

func load(ctx context.Context, o Options, open func(Options) (device.Device, error)) (_ *Policy, err error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	d, err := open(o)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = d.Close()
		}
	}()
	src, weights, err := openSource(ctx, o)
	if err != nil {
		return nil, err
	}
	if weights != nil {
		defer func() { _ = weights.Close() }()
	}
	plan, err := choosePlan(d, src, o)
	if err != nil {
		return nil, err
	}

	if o.SamplingBits == 8 && !plan.Rounded {
		o.Log.Warn("--sampling-bits 8 does nothing: it needs a CPU, weights that are not quantized, and memory to spare")
	}

	p := &Policy{source: src, log: o.Log, queue: &queue{}, device: d, limit: allowed(d.Info().Free, o)}
	failure := d.Run(func() {
		if p.model, err = model.New(d, src.config.Config, plan); err != nil {
			return
		}
		p.model.InitializeAdapters(o.Seed)
		if src.adapter != nil {
			p.model.LoadAdapters(src.adapter.matrices)
			src.adapter.matrices = nil
		}
		if weights == nil {
			p.model.Initialize(o.Seed)
		} else {
			err = p.model.Load(weights)
		}
	})
	if err := cmp.Or(failure, err); err != nil {
		return nil, fmt.Errorf("loading %s: %w", o.Model, err)
	}
	if plan.LargestTensor > 1<<20 {
		debug.FreeOSMemory() // the weights' staging copies would otherwise count against the first round
	}

	p.info = src.info(o.Model, p.model.Plan(), d.Info())
	return p, nil
}

// Inspect says what Load would give, but for the fingerprint, without fetching or reading a model's weights.
// If the model is supported but does not fit, it returns the leanest plan along with the error.
func Inspect(ctx context.Context, o Options) (Info, error) {
	if err := o.check(); err != nil {
		return Info{}, err
	}
	src, err := describeSource(o.Model, o.Seed, func(model string) (string, error) { return hub.Describe(ctx, model) })
	if err != nil {
		return Info{}, err
	}
	src.narrow = src.narrow || src.config.IsBF16()
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	d, err := openDevice(o)
	if err != nil {
		return Info{}, err
	}
	plan, err := choosePlan(d, src, o)
	return src.info(o.Model, plan, d.Info()), cmp.Or(err, d.Close())
}

func (s source) info(name string, plan model.Plan, d device.Info) Info {
	return Info{
		Model: name, Fingerprint: s.fingerprint, Family: s.config.Family,
		Parameters: plan.Parameters, Vocabulary: s.config.Vocabulary, Context: plan.Longest, Chat: s.template != nil,
		Device: d.Name, Hardware: d.Hardware, Precision: precisionNames[d.Operand], Plan: publicPlan(plan, d),
	}
}
