package setup

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"starling/engine"
	"starling/node/internal/home"
	"starling/node/internal/settings"
)

// weightSeed makes the starter's and an adapter's first weights the same on every node.
const weightSeed = 1

// An Origin is where a starting model must fit in. Only Log is needed where there is no home.
type Origin struct {
	Home    home.Dir
	Past    settings.Record
	Trained bool // a checkpoint is to be read, so the model must be trained the same way as before
	Log     *slog.Logger
}

// Options returns the engine's options for a model.
func (o Origin) Options(m settings.Model) engine.Options {
	return engine.Options{
		Model: m.Name, Device: m.Device, Precision: m.Precision, Threads: m.Threads, Seed: weightSeed,
		LoRARank: m.LoRARank, BaseBits: m.BaseBits, MaxMemory: m.MaxMemory, Progress: m.Progress, Log: o.Log,
		SamplingBits: m.SamplingBits,
	}
}

// Load returns the starting model, or refuses one that the home's checkpoints would not fit.
func (o Origin) Load(ctx context.Context, options engine.Options) (*engine.Policy, error) {
	rank := o.Past.LoRARank
	if o.Trained {
		if options.LoRARank != 0 && options.LoRARank != rank {
			return nil, fmt.Errorf("%s was trained %s: leave out --lora-rank, or use another --home", o.Home, Manner(rank))
		}
		bits := cmp.Or(o.Past.BaseBits, 16)
		if options.BaseBits != 0 && options.BaseBits != bits {
			return nil, fmt.Errorf("%s was trained with --base-bits %d: give that, or use another --home", o.Home, bits)
		}
		options.LoRARank, options.BaseBits = rank, bits
	}
	policy, err := engine.Load(ctx, options)
	if err != nil {
		return nil, err
	}
	switch info := policy.Info(); {
	case o.Past.Exists() && o.Past.Fingerprint != info.Fingerprint:
		err = o.Past.OtherModel(options.Model, o.Home.String())
	case o.Trained && info.Plan.LoRARank != rank:
		err = fmt.Errorf("%s was trained %s, which no longer fits in memory: "+
			"raise --max-memory, lower --max-tokens, or use another --home", o.Home, Manner(rank))
	case options.Model == engine.Starter:
		var weights []byte
		if weights, err = o.starterWeights(ctx, options.Threads); err == nil {
			err = policy.Restore(bytes.NewReader(weights))
		}
	}
	if err != nil {
		_ = policy.Close()
		return nil, err
	}
	return policy, nil
}

func (o Origin) hasBase() bool { return len(o.Home.Glob(o.Home.Shelf().Base())) > 0 }

// Manner says in words how a model of this LoRA rank is trained.
func Manner(loraRank int) string {
	if loraRank == 0 {
		return "in full"
	}
	return fmt.Sprintf("with LoRA of rank %d", loraRank)
}

// KeepBase copies the starter's warmed weights into the home of an adapter on it. The
// adapter is tied to their very bits, which differ between processors.
func (o Origin) KeepBase(ctx context.Context, r *Run) error {
	if o.hasBase() || r.Config.Model.Name != engine.Starter || r.Policy.Info().Plan.LoRARank == 0 {
		return nil
	}
	o.Past.WarmUp = r.Record.WarmUp
	weights, err := o.starterWeights(ctx, r.Config.Threads)
	if err != nil {
		return err
	}
	return writeTensors(o.Home, o.Home.Shelf().Base(), weights)
}

func (o Origin) starterWeights(ctx context.Context, threads int) ([]byte, error) {
	switch weights, err := readTensors(o.Home, o.Home.Shelf().Base()); {
	case errors.Is(err, home.ErrDamaged):
		return nil, fmt.Errorf("%w; delete it, and it is made again: the same on this kind of processor, and nearly so on another", err)
	case !errors.Is(err, fs.ErrNotExist):
		return weights, err
	}
	warmUp, known := WarmUps[o.Past.WarmUp]
	if !known {
		return nil, fmt.Errorf("%s began with the warm-up %q, which this version of Starling lacks: upgrade it", o.Home, o.Past.WarmUp)
	}
	return warmUp.Weights(ctx, threads, o.Log)
}
