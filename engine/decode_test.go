package engine

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"starling/engine/internal/cpu"
	"starling/engine/internal/cuda"
	"starling/engine/internal/cuda/emulator"
	"starling/engine/internal/device"
	"starling/engine/internal/fixture"
)

// queued is the CPU, driven as a card is.
type queued struct{ device.Device }

func (q queued) Info() device.Info {
	info := q.Device.Info()
	info.Queued, info.DecodeBatches = true, []int{1, 2, 4, 8, 16}
	return info
}

func openQueued(Options) (device.Device, error) {
	d, err := cpu.Open(cpu.Options{Operand: device.F32})
	return queued{d}, err
}

// The batch is too small for the prompts, so newcomers take the cache rows and states of sequences
// that have a step in flight. Those end by a token or at their limit.
func TestQueuingAStepAheadChangesNoCompletion(t *testing.T) {
	for _, name := range []string{"llama", "qwen3.5"} {
		o := Options{Model: fixture.Folder(t, fixture.LoadModel(t, name).Dir, map[string]string{
			"generation_config.json": `{"eos_token_id": [256, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20]}`,
		})}
		ahead, _, err := loadLogged(t, o, openQueued)
		if err != nil {
			t.Fatal(err)
		}
		plain := onCPU(t, o)
		for _, limit := range []int{1, 2, 16} {
			prompts, sampling := raggedPrompts(1, 12, 3), Sampling{MaxTokens: limit, Temperature: 2}
			got := slices.Concat(must(ahead.Generate(t.Context(), prompts, sampling))...)
			for i, want := range slices.Concat(must(plain.Generate(t.Context(), prompts, sampling))...) {
				if !reflect.DeepEqual(got[i].Tokens, want.Tokens) {
					t.Fatalf("%s, up to %d tokens: completion %d is %v, want %v", name, limit, i, got[i].Tokens, want.Tokens)
				}
				wantClose(t, "log-probabilities", got[i].LogProbs, want.LogProbs, 1e-4)
			}
		}
	}
}

// decodeSteps samples four tokens on the emulator, and returns the names of what the card did in each step but the first.
func decodeSteps(t *testing.T, o Options) (steps [][]string, layers int) {
	p, _, err := loadLogged(t, o, openUnchecked("bf16"))
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, e := range emulator.Trace(t, func() {
		must(p.Generate(t.Context(), []Prompt{{Tokens: []int32{1}, Completions: 2}}, Sampling{MaxTokens: 4, Temperature: 1, IgnoreEnd: true}))
	}) {
		if names = append(names, e.Name); e.Name == "download" {
			steps, names = append(steps, names), nil
		}
	}
	if len(steps) != 4 {
		t.Fatalf("four tokens took %d steps", len(steps))
	}
	return steps[1:], len(p.model.Layers)
}

func TestADecodeStepOnTheEmulatorIsFewLaunchesAndNeverWaits(t *testing.T) {
	emulator.Install(t, 86)
	emulator.SkipChecks(t)
	for name, want := range map[string]float64{
		"llama": 8, "qwen2": 8, "qwen3": 8, "mistral": 8, "phi3": 8, "smollm3": 8,
		"gemma3": 10, "granite": 10, "olmo2": 10, "gpt2": 11,
		"lfm2": (10 + 8 + 10) / 3.0, "qwen3.5": (13 + 9 + 13) / 3.0, // attention between two recurrent layers
	} {
		t.Run(name, func(t *testing.T) {
			if name != "llama" && name != "qwen2" {
				emulator.Thorough(t)
			}
			steps, layers := decodeSteps(t, Options{Model: fixture.LoadModel(t, name).Dir, Frozen: true})
			for _, step := range steps {
				if step[0] != "upload" || slices.Contains(step[1:], "upload") || slices.Contains(step, "idle") {
					t.Fatalf("a step is %v; want one upload, and a card that is never idle", step)
				}
				// The layers lie between the first norm and the final one.
				head := slices.Index(step, "sample") - 1
				for step[head] != "add_norm" {
					head--
				}
				inLayers := step[slices.Index(step, "add_norm"):head]
				if got := float64(len(inLayers)) / float64(layers); got != want {
					t.Fatalf("%g launches a layer, want %g: %v", got, want, inLayers)
				}
			}
		})
	}
}

func TestADecodeStepOnTheEmulatorIsSevenLaunchesFromSM90(t *testing.T) {
	emulator.Install(t, 90)
	emulator.SetMultiprocessors(t, 132)
	config := must(shapeOf("thin", selfCheckSizes+`"model_type": "qwen2", "hidden_size": 128, "intermediate_size": 192`))
	var names []string
	for _, e := range emulator.Trace(t, func() { must(compareWithCPU(must(openUnchecked("bf16")(Options{})), config)) }) {
		names = append(names, e.Name)
	}
	want := []string{
		"feed", "embed_bf16", "add_norm",
		"thin_product", "attend_cached", "thin_product", "add_parts_norm", "thin_product", "thin_product", "add_parts_norm",
		"gemm",
	}
	if step := names[slices.Index(names, "feed"):slices.Index(names, "sample")]; !slices.Equal(step, want) {
		t.Errorf("a step of one layer is %v", step)
	}
}

func TestAMissingWaitForCUBLASIsFoundOnTheEmulator(t *testing.T) {
	emulator.Thorough(t)
	emulator.Install(t, 90)
	emulator.Plant(t, "await_earlier_kernels();\n    head.prepare", "head.prepare")
	_, err := selfCheck(cuda.Options{})
	if err == nil || !strings.Contains(err.Error(), "with heads of 64") || !strings.Contains(err.Error(), "a race on global memory in attend_cached") {
		t.Errorf("got %v", err)
	}
}

// A pause leaves a step in flight, whose tokens are drawn again.
func TestPausingOnTheEmulatorChangesNoCompletion(t *testing.T) {
	emulator.Thorough(t)
	emulator.Install(t, 75)
	emulator.SkipChecks(t)
	for _, name := range []string{"qwen2", "qwen3.5"} {
		p, _, err := loadLogged(t, Options{Model: fixture.LoadModel(t, name).Dir}, openUnchecked("f32"))
		if err != nil {
			t.Fatal(err)
		}
		checkPausing(t, p)
	}
}
