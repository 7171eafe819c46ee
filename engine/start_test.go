package engine

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"starling/engine/internal/fixture"
	"starling/engine/internal/safetensors"
)

func flatScores(t *testing.T, p *Policy) []float32 {
	t.Helper()
	return slices.Concat(slices.Concat(must(p.Score(t.Context(), raggedGroups(11, 3), 1))...)...)
}

func wantRefusal(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want it to name %s", err, want)
	}
}

func encodeTensors(values map[string][]float32, shapes map[string][]int) string {
	var tensors []safetensors.Tensor
	for name, shape := range shapes {
		tensors = append(tensors, safetensors.Tensor{Name: name, Shape: shape, Values: func() ([]float32, error) { return values[name], nil }})
	}
	var file bytes.Buffer
	must(0, safetensors.Write(&file, tensors))
	return file.String()
}

func TestEveryFamilyResumesExactly(t *testing.T) {
	for _, name := range fixture.Models {
		dir := fixture.LoadModel(t, name).Dir
		for _, o := range []Options{{Model: dir}, {Model: dir, LoRARank: 3}, {Model: dir, BaseBits: 4}} {
			first, second := onCPU(t, o), onCPU(t, o)
			must(first.Update(t.Context(), raggedGroups(1, 2), Step{Rate: 1e-3}))
			must(0, second.Restore(bytes.NewReader(savedState(t, first, true))))
			for _, p := range []*Policy{first, second} {
				must(p.Update(t.Context(), raggedGroups(2, 2), Step{Rate: 1e-3}))
			}
			if !bytes.Equal(savedState(t, first, true), savedState(t, second, true)) {
				t.Errorf("%s, %v: the restored policy took another step", name, first.Info().Plan)
			}
		}
	}
}

func TestQuantizedPolicySamplesTrainsAndExportsTheSameWeights(t *testing.T) {
	for _, name := range []string{"qwen2", "gpt2", "qwen3.5"} {
		gaps := map[int]float64{}
		for _, bits := range []int{8, 4} {
			o := Options{Model: fixture.LoadModel(t, name).Dir, Device: "cpu", Precision: "f32", BaseBits: bits}
			p := trainedForExport(t, o, 0.01)
			prompt := raggedPrompts(1, 1, 1)
			c := must(p.Generate(t.Context(), prompt, Sampling{MaxTokens: 9, Temperature: 1}))[0][0]
			scored := must(p.Score(t.Context(), []Group{{Prompt: prompt[0].Tokens, Completions: [][]int32{c.Tokens}}}, 1))
			wantClose(t, "sampled log-probabilities", c.LogProbs, scored[0][0], 1e-4)
			wantClose(t, "the export's", flatScores(t, onCPU(t, Options{Model: mustExport(t, p, "hf")})), flatScores(t, p), 1e-4)

			var err error
			if gaps[bits], _, err = p.gapTo(mustExport(t, p, "peft")); err != nil {
				t.Fatal(err)
			}
			o.BaseBits, o.LoRARank = 16, p.Info().Plan.LoRARank
			wantRefusal(t, onCPU(t, o).Restore(bytes.NewReader(savedState(t, p, true))), fmt.Sprint("--base-bits ", bits))
		}
		if !(0 < gaps[8] && gaps[8] < gaps[4]/4) {
			t.Errorf("%s: by bits, its adapters are %v away on the original weights", name, gaps)
		}
	}
}

func TestExportedAdapterIsAModelToStartFrom(t *testing.T) {
	for _, name := range []string{"gpt2", "phi3", "lfm2", "qwen3.5"} {
		p := trainedForExport(t, Options{Model: fixture.LoadModel(t, name).Dir, Device: "cpu", Precision: "f32", LoRARank: 3}, 0.01)
		again := onCPU(t, Options{Model: mustExport(t, p, "peft")})
		wantClose(t, name, flatScores(t, again), flatScores(t, p), 1e-5)
		if info := again.Info(); info.Plan.LoRARank != 3 || info.Fingerprint == p.Info().Fingerprint {
			t.Errorf("%s: got %+v", name, info)
		}
	}
}

// PEFT gives each projection an A of its own, and need not adapt them all.
func TestForeignAdapterAddsItsScaledProducts(t *testing.T) {
	const rank, scale = 2, 3
	base, random := fixture.LoadModel(t, "llama").Dir, rand.New(rand.NewPCG(1, 2))
	merged, shapes := fixture.Tensors(t, base)
	values, adapterShapes := map[string][]float32{}, map[string][]int{}
	draw := func(name string, rows, cols int) []float32 {
		name = "base_model.model." + name
		for range rows * cols {
			values[name] = append(values[name], random.Float32()/4-0.125)
		}
		adapterShapes[name] = []int{rows, cols}
		return values[name]
	}
	for _, module := range []string{"model.layers.1.self_attn.q_proj", "model.layers.1.self_attn.v_proj", "model.layers.0.mlp.up_proj"} {
		outputs, inputs := shapes[module+".weight"][0], shapes[module+".weight"][1]
		a, b := draw(module+".lora_A.weight", rank, inputs), draw(module+".lora_B.weight", outputs, rank)
		for i := range outputs * inputs * rank {
			merged[module+".weight"][i/rank] += scale * b[i/rank/inputs*rank+i%rank] * a[i%rank*inputs+i/rank%inputs]
		}
	}
	folder := func(more string) string {
		return fixture.Folder(t, "", map[string]string{
			"adapter_config.json":       fmt.Sprintf(`{"peft_type": "LORA", "base_model_name_or_path": %q, "lora_alpha": 6 %s}`, base, more),
			"adapter_model.safetensors": encodeTensors(values, adapterShapes),
			"chat_template.jinja":       "{{ messages[0].content }}",
			"config.json":               string(must(os.ReadFile(filepath.Join(base, "config.json")))),
		})
	}
	draw("model.vision_tower.encoder.layers.0.self_attn.q_proj.lora_A.weight", rank, 5)
	draw("model.vision_tower.encoder.layers.0.self_attn.q_proj.lora_B.weight", 5, rank)
	draw("model.visual.merger.linear_fc1.weight", 5, 5)
	want := onCPU(t, Options{Model: fixture.Folder(t, base, map[string]string{safetensors.SingleFile: encodeTensors(merged, shapes)})})
	got := onCPU(t, Options{Model: folder("")})
	wantClose(t, "scores", flatScores(t, got), flatScores(t, want), 1e-4)
	if info := got.Info(); info.Plan.LoRARank != 2*rank || !info.Chat || !onCPU(t, Options{Model: mustExport(t, got, "hf")}).Info().Chat {
		t.Errorf("got %+v, or an export without the adapter's template", info)
	}

	refusal := func(o Options) error {
		_, err := Inspect(t.Context(), o)
		return err
	}
	wantRefusal(t, refusal(Options{Model: folder(""), Device: "cpu", LoRARank: 3}), "a LoRA rank of 4 or more")
	wantRefusal(t, refusal(Options{Model: folder(`, "use_dora": true`)}), "use_dora")
	wantRefusal(t, refusal(Options{Model: folder(`, "base_model_name_or_path": "/no/such"`)}), "the base of the adapter")
	draw("lm_head.lora_A.weight", rank, 60)
	wantRefusal(t, refusal(Options{Model: folder("")}), "lm_head.lora_A.weight is not one of a pair")
	draw("lm_head.lora_B.weight", 263, rank)
	wantRefusal(t, refusal(Options{Model: folder("")}), "it adapts lm_head")
}

func TestAHeadOfItsOwnIsUsedThoughTheConfigTiesIt(t *testing.T) {
	untied := fixture.LoadModel(t, "llama").Dir
	config := string(must(os.ReadFile(filepath.Join(untied, "config.json"))))
	o := Options{Model: fixture.Folder(t, untied, map[string]string{
		"config.json": strings.Replace(config, `"tie_word_embeddings": false`, `"tie_word_embeddings": true`, 1),
	})}
	p := onCPU(t, o)
	want := flatScores(t, onCPU(t, Options{Model: untied}))
	wantClose(t, "scores", flatScores(t, p), want, 0)
	wantClose(t, "the export's scores", flatScores(t, onCPU(t, Options{Model: mustExport(t, p, "hf")})), want, 0)

	// A head that only repeats the embedding stays tied.
	values, shapes := fixture.Tensors(t, untied)
	values["lm_head.weight"] = values["model.embed_tokens.weight"]
	tied := onCPU(t, Options{Model: fixture.Folder(t, o.Model, map[string]string{safetensors.SingleFile: encodeTensors(values, shapes)})})
	if !p.ownHead || !tied.config.Tied {
		t.Fatalf("a different head is its own: %t; a copy is tied: %t", p.ownHead, tied.config.Tied)
	}

	// The first release ignored the head, and so saved what this policy does, under the other's fingerprint.
	tied.fingerprint = p.fingerprint
	must(tied.Update(t.Context(), raggedGroups(1, 2), Step{Rate: 1e-3}))
	must(0, p.Restore(bytes.NewReader(savedState(t, tied, true))))
	for _, policy := range []*Policy{p, tied} {
		must(policy.Update(t.Context(), raggedGroups(2, 2), Step{Rate: 1e-3}))
	}
	if !bytes.Equal(savedState(t, p, true), savedState(t, tied, true)) {
		t.Error("a released state did not go on as it was trained")
	}
}

func TestTextPartOfAModelThatReadsImages(t *testing.T) {
	for name, c := range map[string]struct{ whole, prefix string }{
		"gemma3": {"gemma3", "language_model.model."}, "qwen3.5": {"qwen3_5", "model.language_model."},
	} {
		part := fixture.LoadModel(t, name).Dir
		values, shapes := fixture.Tensors(t, part)
		renamed := map[string][]int{"vision_tower.weight": {1}}
		values["vision_tower.weight"] = []float32{1}
		for old, shape := range shapes {
			longer := strings.Replace(old, "model.", c.prefix, 1)
			renamed[longer], values[longer] = shape, values[old]
		}
		p := onCPU(t, Options{Model: fixture.Folder(t, part, map[string]string{
			"config.json":          fmt.Sprintf(`{"model_type": %q, "text_config": %s}`, c.whole, must(os.ReadFile(filepath.Join(part, "config.json")))),
			safetensors.SingleFile: encodeTensors(values, renamed),
		})})
		want := flatScores(t, onCPU(t, Options{Model: part}))
		wantClose(t, name, flatScores(t, p), want, 0)
		wantClose(t, name+"'s export", flatScores(t, onCPU(t, Options{Model: mustExport(t, p, "hf")})), want, 1e-5)

		p = trainedForExport(t, Options{Model: p.Info().Model, Device: "cpu", Precision: "f32", LoRARank: 2}, 0.01)
		adapter := mustExport(t, p, "peft")
		wantClose(t, name+"'s adapter", flatScores(t, onCPU(t, Options{Model: adapter})), flatScores(t, p), 1e-5)
		tensors := must(os.ReadFile(filepath.Join(adapter, "adapter_model.safetensors")))
		if !bytes.Contains(tensors, []byte("model.model.language_model.layers.0.mlp")) ||
			bytes.Contains(tensors, []byte("model.model.layers.0.mlp")) != (name == "qwen3.5") {
			t.Errorf("%s: the adapter lacks its names under one of the classes that load its base", name)
		}
	}
}

func TestInspectNeedsNoWeights(t *testing.T) {
	o := Options{Model: fixture.LoadModel(t, "qwen3.5").Dir, Device: "cpu", Precision: "f32"}
	want := onCPU(t, o).Info()
	must(0, os.Remove(filepath.Join(o.Model, safetensors.SingleFile)))
	want.Fingerprint = ""
	if got, err := Inspect(t.Context(), o); err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}
