package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"starling/engine/internal/device"
	"starling/engine/internal/model"
	"starling/engine/internal/tokenizer"
)

// Starter names a tiny Llama over bytes that needs no download. Its weights are
// random, drawn from Options.Seed: it knows nothing until it is trained.
const Starter = "starter"

const randomPrefix = "random:"

// shapes are the models that are built in. Saved states depend on them, so one that is released never changes.
var shapes = map[string]model.Config{
	Starter: {
		Family: "llama", Vocabulary: 257, Width: 64, Hidden: 192, Layers: 3, Context: 1024,
		Heads: device.Heads{Query: 4, KV: 4, Size: 16},
	},
	randomPrefix + "smollm2-135m": {
		Family: "llama", Vocabulary: 49152, Width: 576, Hidden: 1536, Layers: 30, Context: 8192,
		Heads: device.Heads{Query: 9, KV: 3, Size: 64},
	},
	randomPrefix + "qwen2.5-0.5b": {
		Family: "qwen2", Vocabulary: 151936, Width: 896, Hidden: 4864, Layers: 24, Context: 32768,
		Heads: device.Heads{Query: 14, KV: 2, Size: 64}, QKVBias: true,
	},
	randomPrefix + "qwen2.5-1.5b": {
		Family: "qwen2", Vocabulary: 151936, Width: 1536, Hidden: 8960, Layers: 28, Context: 32768,
		Heads: device.Heads{Query: 12, KV: 2, Size: 128}, QKVBias: true,
	},
}

func isBuiltIn(name string) bool { return name == Starter || strings.HasPrefix(name, randomPrefix) }

func builtIn(name string, seed uint64) (source, error) {
	config, ok := shapes[name]
	if !ok {
		return source{}, fmt.Errorf("there is no built-in model %q; there are %s", name, strings.Join(slices.Sorted(maps.Keys(shapes)), ", "))
	}
	config.Tied, config.Epsilon, config.RopeTheta, config.Activation = true, 1e-6, 10000, device.SwiGLU
	return source{
		config: config, tokenizer: tokenizer.Bytes(), fingerprint: fmt.Sprintf("%s/%d", name, seed),
		narrow: name != Starter, // as the checkpoints that they stand for are
	}, nil
}
