package engine

import (
	"bytes"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"starling/engine/internal/cuda"
	"starling/engine/internal/cuda/emulator"
	"starling/engine/internal/device"
	"starling/engine/internal/fixture"
)

// onGPUs runs a test in each precision: on the real card if STARLING_TEST_GPU is set, and otherwise on the emulator.
func onGPUs(t *testing.T, test func(t *testing.T, precision string)) {
	for _, card := range []struct {
		precision    string
		architecture int
	}{{"f32", 75}, {"bf16", 90}} {
		t.Run(card.precision, func(t *testing.T) {
			if os.Getenv("STARLING_TEST_GPU") == "" {
				emulator.Install(t, card.architecture)
			} else if s := cuda.Find(); s.Problem == nil && s.Cards[0].Architecture < 80 && card.precision == "bf16" {
				t.Skip("the card has no bf16")
			}
			test(t, card.precision)
		})
	}
}

func openUnchecked(precision string) func(Options) (device.Device, error) {
	return func(Options) (device.Device, error) { return cuda.Open(cuda.Options{Precision: precision}) }
}

func TestGPUAgreesWithTransformers(t *testing.T) {
	emulator.Thorough(t)
	emulator.SkipChecks(t) // the next tests run these models with them
	onGPUs(t, func(t *testing.T, precision string) {
		checkAgainstTransformers(t, fixture.Models, openUnchecked(precision))
	})
}

func TestGPUPassesItsSelfCheck(t *testing.T) {
	onGPUs(t, func(t *testing.T, precision string) {
		difference, err := selfCheck(cuda.Options{Precision: precision})
		if t.Logf("the largest difference is %.2g", difference); err != nil {
			t.Fatal(err)
		}
	})
}

// loadLogged returns the log too.
func loadLogged(t *testing.T, o Options, open func(Options) (device.Device, error)) (*Policy, *bytes.Buffer, error) {
	log := new(bytes.Buffer)
	o.Log, o.Workload = slog.New(slog.NewTextHandler(log, nil)), Workload{2, 2, 40, 8}
	p, err := load(t.Context(), o, open)
	if err == nil {
		t.Cleanup(func() {
			if err := p.Close(); err != nil {
				t.Error(err)
			}
		})
	}
	return p, log, err
}

// A gpuRound is what came of sampling some groups and learning from them.
type gpuRound struct {
	sampled, scored []float32
	report          Report
}

func runGPURound(t *testing.T, p *Policy) (r gpuRound) {
	t.Helper()
	groups, sampled, err := trialGroups(p)
	if err != nil {
		t.Fatal(err)
	}
	scores, err := p.Score(t.Context(), groups, 1)
	if err != nil {
		t.Fatal(err)
	}
	r.sampled, r.scored = sampled, slices.Concat(slices.Concat(scores...)...)
	if r.report, err = p.Update(t.Context(), groups, Step{Rate: 1e-3}); err != nil || !r.report.Stepped {
		t.Fatalf("Update gave %+v, %v", r.report, err)
	}
	return r
}

// The second round replays graphs that were recorded before the update.
func TestGPUSamplesFromTheWeightsThatItTrains(t *testing.T) {
	emulator.Thorough(t)
	onGPUs(t, func(t *testing.T, precision string) {
		for _, name := range append([]string{"lora"}, fixture.Models...) {
			o := Options{Model: Starter, LoRARank: 2}
			if name != "lora" {
				o = Options{Model: fixture.LoadModel(t, name).Dir}
			}
			p, _, err := loadLogged(t, o, openUnchecked(precision))
			if err != nil {
				t.Fatal(err)
			}
			peak := p.PeakMemory()
			for round := range 2 {
				r := runGPURound(t, p)
				gap := largestGap(t, [][][]float32{{r.sampled}}, [][][]float32{{r.scored}})
				if !(gap <= referenceBounds[p.device.Info().Operand].logProb) {
					t.Errorf("%s, round %d: sampling and scoring differ by %.2g", name, round, gap)
				}
			}
			if p.PeakMemory() != peak {
				t.Errorf("%s: memory grew from %d to %d bytes", name, peak, p.PeakMemory())
			}
		}
	})
}

func TestGPUAnswersFromACachedPrefixAsItScores(t *testing.T) {
	emulator.Thorough(t)
	onGPUs(t, func(t *testing.T, precision string) {
		p, _, err := loadLogged(t, Options{Model: fixture.LoadModel(t, "mistral").Dir, Frozen: true}, openUnchecked(precision))
		if err != nil {
			t.Fatal(err)
		}
		random := rand.New(rand.NewPCG(1, 0))
		instruction := randomTokens(random, 21)
		var groups []Group
		var drawn [][][]float32
		for _, shared := range []int{21, 21, 13} {
			r := Request{Prompt: Prompt{slices.Concat(instruction[:shared], randomTokens(random, 4)), 1, 1}, MaxTokens: 3, Temperature: 1, LogProbs: true}
			c := answered(t, p, r)[0]
			groups, drawn = append(groups, Group{Prompt: r.Tokens, Completions: [][]int32{c.Tokens}}), append(drawn, [][]float32{c.LogProbs})
		}
		bound := referenceBounds[p.device.Info().Operand].logProb
		if gap := largestGap(t, drawn, must(p.Score(t.Context(), groups, 1))); !(gap <= bound) {
			t.Errorf("answering and scoring differ by %.2g", gap)
		}
		var echoed []float32
		for _, piece := range must(p.ScorePrompt(instruction, 0))[1:] {
			echoed = append(echoed, piece.Token.LogProb)
		}
		scored := must(p.Score(t.Context(), []Group{{Prompt: instruction[:1], Completions: [][]int32{instruction[1:]}}}, 1))
		if gap := largestGap(t, [][][]float32{{echoed}}, scored); !(gap <= bound) {
			t.Errorf("a prompt's log-probabilities differ by %.2g", gap)
		}
	})
}

func TestAutoTakesASoundGPU(t *testing.T) {
	emulator.Install(t, 86, 75)
	emulator.SkipChecks(t) // TestGPUPassesItsSelfCheck has them
	for choice, want := range map[string]string{"auto": "cuda:0 bf16", "cuda:1": "cuda:1 f32", "cpu": "cpu"} {
		p, log, err := loadLogged(t, Options{Model: Starter, Device: choice}, openDevice)
		if err != nil {
			t.Fatal(err)
		}
		if got := p.Info().Device + " " + p.Info().Precision; !strings.HasPrefix(got, want) || log.Len() > 0 {
			t.Errorf("--device %s took %s and logged %q; want %s", choice, got, log, want)
		}
	}
	if cards := countGPUs(); cards != 2 {
		t.Errorf("%d cards count as usable, want 2", cards)
	}
	if card, err := InspectGPU(1); err != nil || card.Memory != 1<<30 || card.Free < 1<<29 || card.Free >= card.Memory || card.Sequences != 4 {
		t.Errorf("InspectGPU gave %+v, %v", card, err)
	}
}

// hideLibraries leaves the emulator's driver, without NVRTC or cuBLAS.
func hideLibraries(t *testing.T) {
	folder := t.TempDir()
	if err := os.Symlink(filepath.Join(os.Getenv("STARLING_CUDA_PATH"), "libcuda.so.1"), filepath.Join(folder, "libcuda.so.1")); err != nil {
		t.Fatal(err)
	}
	t.Setenv("STARLING_CUDA_PATH", folder)
}

func TestAutoWarnsOfABadGPUAndCUDAFails(t *testing.T) {
	plant := func(text, replacement string) func(*testing.T) {
		return func(t *testing.T) {
			emulator.Thorough(t)
			emulator.Plant(t, text, replacement)
		}
	}
	for _, c := range []struct {
		name  string
		spoil func(*testing.T)
		cause string
	}{
		{"no libraries", hideLibraries, "pip install"},
		{"an old driver", func(t *testing.T) { emulator.SetDriver(t, 11080) }, "update it"},
		{"a full card", func(t *testing.T) { emulator.SetMemory(t, 1<<20) }, "out of device memory"},
		{"a wrong forward pass", plant("b * cos + a * sin", "b * cos - a * sin"), "scoring differs"},
		{"a wrong backward pass", plant("d_p -= mean[j]", "d_p += mean[j]"), "the gradient of"},
		{"wrong decoding", plant("values[slot].store(i, value)", "values[slot].store(i, value + key)"), "decoding differs"},
		{"a wrong step", plant("weight = weight - stride", "weight = weight + stride"), "after a step differs"},
	} {
		t.Run(c.name, func(t *testing.T) {
			emulator.Install(t, 86)
			c.spoil(t)
			p, log, err := loadLogged(t, Options{Model: Starter}, openDevice)
			if err != nil {
				t.Fatal(err)
			}
			if p.Info().Device != "cpu" || !strings.Contains(log.String(), "WARN") || !strings.Contains(log.String(), c.cause) {
				t.Errorf("auto took %s and logged %q; want the CPU, and a warning about %q", p.Info().Device, log, c.cause)
			}
			if _, _, err := loadLogged(t, Options{Model: Starter, Device: "cuda"}, openDevice); err == nil || !strings.Contains(err.Error(), c.cause) {
				t.Errorf("--device cuda gave %v; want an error about %q", err, c.cause)
			}
			if cards := countGPUs(); cards != 0 {
				t.Errorf("%d cards count as usable", cards)
			}
			if !slices.ContainsFunc(Diagnose(), func(f Finding) bool { return f.Problem && strings.Contains(f.Detail, c.cause) }) {
				t.Errorf("Diagnose gave %+v; want a problem about %q", Diagnose(), c.cause)
			}
		})
	}
}

func TestAutoIsQuietWithoutACard(t *testing.T) {
	emulator.Install(t)
	p, log, err := loadLogged(t, Options{Model: Starter}, openDevice)
	if err != nil || p.Info().Device != "cpu" || log.Len() > 0 {
		t.Errorf("got %v, and the log %q", err, log)
	}
	if slices.ContainsFunc(Diagnose(), func(f Finding) bool { return f.Problem }) {
		t.Errorf("Diagnose found a problem: %+v", Diagnose())
	}
}

// Another program fills the card just before each kind of work, which must come out as it does with room.
func TestRunningOutOfGPUMemoryLosesNothing(t *testing.T) {
	emulator.Thorough(t)
	emulator.Install(t, 75)
	round := func(squeezed string) (groups []Group, report Report) {
		emulator.SetMemory(t, 1<<30)
		log := new(bytes.Buffer)
		p, err := load(t.Context(), Options{Model: Starter, Log: slog.New(slog.NewTextHandler(log, nil))}, openUnchecked("f32"))
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = p.Close() }()
		squeeze := func(before string) {
			if before == squeezed {
				emulator.SetMemory(t, p.PeakMemory()-1)
			}
		}
		squeeze("Generate")
		if groups, _, err = trialGroups(p); err != nil {
			t.Fatal(err)
		}
		squeeze("Update")
		if report, err = p.Update(t.Context(), groups, Step{Rate: 1e-3}); err != nil {
			t.Fatal(err)
		}
		if retried := strings.Contains(log.String(), "smaller pieces"); retried != (squeezed != "") {
			t.Errorf("squeezed before %q, the log is %q", squeezed, log)
		}
		return groups, report
	}
	wantGroups, want := round("")
	for _, squeezed := range []string{"Generate", "Update"} {
		groups, got := round(squeezed)
		for i := range groups {
			if !slices.EqualFunc(groups[i].Completions, wantGroups[i].Completions, slices.Equal) {
				t.Errorf("squeezed before %s, it sampled %v, not %v", squeezed, groups[i].Completions, wantGroups[i].Completions)
			}
		}
		if !got.Stepped || !(math.Abs(got.GradNorm-want.GradNorm) <= 1e-5*want.GradNorm) {
			t.Errorf("squeezed before %s, the update gave %+v, not %+v", squeezed, got, want)
		}
	}
}

// Kernels truly overlap only on a card, and only in a model that fills it. A race there would change a repeat.
func TestGPUDecodesAFullSizeModelRepeatablyAndAsItScores(t *testing.T) {
	if os.Getenv("STARLING_TEST_GPU") == "" || os.Getenv("STARLING_TEST_REHEARSAL") != "" {
		t.Skip("needs a card: set STARLING_TEST_GPU=1")
	}
	for _, shape := range []string{"smollm2-135m", "qwen2.5-0.5b"} {
		p := must(load(t.Context(), Options{Model: randomPrefix + shape, Frozen: true, Workload: Workload{32, 8, 96, 200}}, openUnchecked("auto")))
		for _, count := range []int{1, 4, 8, 16, 32} {
			prompts, sampling := raggedPrompts(1, count, 8), Sampling{MaxTokens: 200, Temperature: 1, IgnoreEnd: true}
			completions := must(p.Generate(t.Context(), prompts, sampling))
			if !reflect.DeepEqual(completions, must(p.Generate(t.Context(), prompts, sampling))) {
				t.Errorf("%s, %d prompts: a repeat differs", shape, count)
			}
			groups, sampled := make([]Group, count), measurement{}
			for i, group := range completions {
				groups[i].Prompt = prompts[i].Tokens
				for _, c := range group {
					groups[i].Completions, sampled.values = append(groups[i].Completions, c.Tokens), append(sampled.values, c.LogProbs...)
				}
			}
			scored := measurement{values: slices.Concat(slices.Concat(must(p.Score(t.Context(), groups, 1))...)...)}
			difference := sampled.differenceFrom(scored)
			t.Logf("%s, %d prompts: sampling and scoring differ by %.2g", shape, count, difference)
			if !(difference <= selfCheckTolerance[p.device.Info().Operand]) {
				t.Fail()
			}
		}
		if err := p.Close(); err != nil {
			t.Error(err)
		}
	}
}
