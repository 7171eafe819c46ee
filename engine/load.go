package engine

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"

	"starling/engine/internal/device"
	"starling/engine/internal/model"
)

// Options say which model to load, where, and for what.
type Options struct {
	// Model is Starter, a Hugging Face name or a folder. For benchmarks,
	// "random:smollm2-135m", "random:qwen2.5-0.5b" and "random:qwen2.5-1.5b" are
	// random weights in those shapes.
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
}

const mostLoRARank = 1024

// Load finds or downloads a model, plans its memory and puts it on a device.
func Load(ctx context.Context, o Options) (*Policy, error) {
	return load(ctx, o, openDevice)
}

func load(ctx context.Context, o Options, open func(Options) (device.Device, error)) (_ *Policy, err error) {
	if o.LoRARank < 0 || o.LoRARank > mostLoRARank {
		return nil, fmt.Errorf("the LoRA rank is %d, and must be from 0 to %d", o.LoRARank, mostLoRARank)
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

	p := &Policy{source: src, log: o.Log, device: d}
	failure := d.Run(func() {
		if p.model, err = model.New(d, src.config, plan); err != nil {
			return
		}
		p.model.InitializeAdapters(o.Seed)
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

	info := d.Info()
	p.info = Info{
		Model: o.Model, Fingerprint: src.fingerprint, Family: src.config.Family,
		Parameters: plan.Parameters, Context: plan.Longest, Chat: src.template != nil,
		Device: info.Name, Hardware: info.Hardware, Precision: precisionNames[info.Operand],
		Plan: publicPlan(p.model.Plan(), info),
	}
	return p, nil
}
