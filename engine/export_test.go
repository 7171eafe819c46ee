package engine

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"starling/engine/internal/fixture"
	"starling/engine/internal/jsonfile"
	"starling/engine/internal/safetensors"
)

// scripts/check_export.py loads the exports in transformers, PEFT and llama.cpp themselves.

var exportGroups = []Group{{
	Prompt:      []int32{5, 200, 17},
	Completions: [][]int32{{9, 256}, {70, 71, 72}},
	Weights:     [][]float32{{1, 1}, {-1, -1, -1}},
}}

// trainedForExport takes two steps, since LoRA's first moves only one of its matrices.
func trainedForExport(t *testing.T, o Options, rate float64) *Policy {
	t.Helper()
	p, err := Load(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close() })
	for range 2 {
		if _, err := p.Update(t.Context(), exportGroups, Step{Rate: rate}); err != nil {
			t.Fatal(err)
		}
	}
	return p
}

func mustExport(t *testing.T, p *Policy, format string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "new", "folder")
	if err := p.Export(format, dir); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestExportedFolderScoresAsThePolicyDoes(t *testing.T) {
	for _, name := range append([]string{Starter}, fixture.Models...) {
		for _, rank := range []int{0, 3} {
			t.Run(fmt.Sprintf("%s/rank %d", name, rank), func(t *testing.T) {
				o := Options{Model: name, Device: "cpu", Precision: "f32", LoRARank: rank}
				if name != Starter {
					o.Model = fixture.LoadModel(t, name).Dir
				}
				p := trainedForExport(t, o, 0.01)
				o.Model, o.LoRARank = mustExport(t, p, "hf"), 0
				again := trainedForExport(t, o, 0)
				want, _ := p.Score(t.Context(), exportGroups, 1)
				got, err := again.Score(t.Context(), exportGroups, 1)
				if gap := largestGap(t, got, want); err != nil || len(want) == 0 || !(gap <= 1e-4) {
					t.Errorf("scores differ by %g, %v", gap, err)
				}
				if again.EndToken() != p.EndToken() {
					t.Errorf("the end token went from %d to %d", p.EndToken(), again.EndToken())
				}
			})
		}
	}
}

func TestExportKeepsUpdatesTooSmallForBF16(t *testing.T) {
	const name = "model.layers.0.mlp.down_proj.weight"
	for _, rank := range []int{0, 3} {
		o := Options{Model: fixture.LoadModel(t, "llama").Dir, Device: "cpu", Precision: "bf16", LoRARank: rank}
		before, _ := fixture.Tensors(t, mustExport(t, trainedForExport(t, o, 0), "hf"))
		after, _ := fixture.Tensors(t, mustExport(t, trainedForExport(t, o, 1e-5), "hf"))
		moved := 0
		for i, x := range before[name] {
			if change := math.Abs(float64(after[name][i] - x)); 0 < change && change < 1e-4 {
				moved++
			}
		}
		if moved < len(before[name])*9/10 {
			t.Errorf("rank %d: %d of %d weights moved a little", rank, moved, len(before[name]))
		}
	}
}

func TestExportedAdapterAddsUpToTheMergedWeights(t *testing.T) {
	const rank, module = 3, "model.layers.1.self_attn.v_proj" // the last of three that are stacked
	p := trainedForExport(t, Options{Model: Starter, Device: "cpu", Precision: "f32", LoRARank: rank}, 0.01)
	dir := mustExport(t, p, "peft")
	var config struct {
		Base  string  `json:"base_model_name_or_path"`
		Rank  float32 `json:"r"`
		Alpha float32 `json:"lora_alpha"`
	}
	if err := jsonfile.Read(filepath.Join(dir, "adapter_config.json"), &config); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(filepath.Join(dir, "adapter_model.safetensors"), filepath.Join(dir, safetensors.SingleFile)); err != nil {
		t.Fatal(err)
	}
	adapter, _ := fixture.Tensors(t, dir)
	base, shapes := fixture.Tensors(t, config.Base)
	merged, _ := fixture.Tensors(t, mustExport(t, p, "hf"))
	in, out := adapter["base_model.model."+module+".lora_A.weight"], adapter["base_model.model."+module+".lora_B.weight"]
	inputs := shapes[module+".weight"][1]
	for i, sum := range base[module+".weight"] {
		for r := range rank {
			sum += config.Alpha / config.Rank * out[i/inputs*rank+r] * in[r*inputs+i%inputs]
		}
		if want := merged[module+".weight"][i]; math.Abs(float64(sum-want)) > 1e-6 {
			t.Fatalf("weight %d is %g, want %g", i, sum, want)
		}
	}
	if slices.Equal(base[module+".weight"], merged[module+".weight"]) {
		t.Error("the adapter changes nothing")
	}
}

func TestExportRefusesClearlyAndReplacesNothing(t *testing.T) {
	p := trainedForExport(t, Options{Model: Starter, Device: "cpu"}, 0)
	dir := fixture.Folder(t, "", map[string]string{"old.gguf": "precious"})
	for _, c := range []struct{ format, path, want string }{
		{"onnx", "new", "choose hf, peft or gguf"},
		{"peft", "new", "--lora-rank"},
		{"hf", ".", "already exists"},
		{"hf", "old.gguf", "already exists"},
		{"gguf", "old.gguf", "already exists"},
	} {
		if err := p.Export(c.format, filepath.Join(dir, c.path)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s to %s: got %v, want %q", c.format, c.path, err, c.want)
		}
	}
	entries, _ := os.ReadDir(dir)
	if old, _ := os.ReadFile(filepath.Join(dir, "old.gguf")); len(entries) != 1 || string(old) != "precious" {
		t.Errorf("the folder holds %v, and the old file %.20q", entries, old)
	}
}

// A frozen BF16 model takes a BF16 checkpoint's matrices as they are stored, unless it lays them out differently.
func TestStoredBF16IsReadExactly(t *testing.T) {
	for _, name := range []string{"llama", "gpt2", "qwen3.5"} {
		folder := filepath.Join(t.TempDir(), "narrow")
		source := onCPU(t, Options{Model: fixture.LoadModel(t, name).Dir, Frozen: true})
		if err := source.ExportWith("hf", folder, ExportOptions{DType: "bf16"}); err != nil {
			t.Fatal(err)
		}
		want, _ := fixture.Tensors(t, folder)
		again := filepath.Join(t.TempDir(), "again")
		if err := onCPU(t, Options{Model: folder, Frozen: true, Precision: "bf16"}).ExportWith("hf", again, ExportOptions{DType: "bf16"}); err != nil {
			t.Fatal(err)
		}
		if got, _ := fixture.Tensors(t, again); !reflect.DeepEqual(got, want) {
			t.Errorf("%s has other weights after loading", name)
		}
	}
}
