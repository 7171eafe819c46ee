package export

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"starling/engine/internal/jsonfile"
	"starling/engine/internal/safetensors"
)

// LoRA is a set of adapters. Each adds Out · In to its weight. The zero value is no adapter at all.
type LoRA struct {
	Rank     int
	Adapters map[string]Adapter // by the name of the weight
}

// Adapter is a pair of thin matrices.
type Adapter struct {
	In  func() ([]float32, error) // [rank, inputs]
	Out func() ([]float32, error) // [outputs, rank]
}

// sides returns a layer matrix's sizes.
func (m Model) sides(weight safetensors.Tensor) (inputs, outputs int) {
	if m.Config.Transposed {
		return weight.Shape[0], weight.Shape[1]
	}
	return weight.Shape[1], weight.Shape[0]
}

// merged returns the weights with their adapters added in.
func (m Model) merged() []safetensors.Tensor {
	weights := slices.Clone(m.Weights)
	for i, weight := range m.Weights {
		if adapter, ok := m.LoRA.Adapters[weight.Name]; ok {
			weights[i].Values = func() ([]float32, error) { return m.merge(weight, adapter) }
		}
	}
	return weights
}

func (m Model) merge(weight safetensors.Tensor, adapter Adapter) ([]float32, error) {
	base, err := weight.Fetch()
	if err != nil {
		return nil, err
	}
	in, err := adapter.In()
	if err != nil {
		return nil, err
	}
	out, err := adapter.Out()
	if err != nil {
		return nil, err
	}
	inputs, outputs := m.sides(weight)
	outputStride, inputStride := inputs, 1
	if m.Config.Transposed {
		outputStride, inputStride = 1, outputs
	}
	sum, change := slices.Clone(base), make([]float32, inputs)
	for o := range outputs {
		clear(change) // summed apart from the weight, which would round each small term
		for r, factor := range out[o*m.LoRA.Rank:][:m.LoRA.Rank] {
			for i, x := range in[r*inputs:][:len(change)] {
				change[i] += factor * x
			}
		}
		for i, x := range change {
			sum[o*outputStride+i*inputStride] += x
		}
	}
	return sum, nil
}

// writeAdapter writes what PEFT's save_pretrained would into dir, which will be moved to destination.
func (m Model) writeAdapter(dir, destination string) error {
	var tensors []safetensors.Tensor
	targets := map[string]bool{}
	for _, weight := range m.Weights {
		adapter, ok := m.LoRA.Adapters[weight.Name]
		if !ok {
			continue
		}
		module := strings.TrimSuffix(weight.Name, ".weight")
		targets[module[strings.LastIndex(module, ".")+1:]] = true
		inputs, outputs := m.sides(weight)
		for _, name := range m.peftNames(module) {
			tensors = append(tensors,
				safetensors.Tensor{Name: name + ".lora_A.weight", Shape: []int{m.LoRA.Rank, inputs}, Values: adapter.In},
				safetensors.Tensor{Name: name + ".lora_B.weight", Shape: []int{outputs, m.LoRA.Rank}, Values: adapter.Out})
		}
	}
	if err := m.writeTensors(filepath.Join(dir, "adapter_model.safetensors"), tensors); err != nil {
		return err
	}
	if err := m.writeTokenizer(dir); err != nil {
		return err
	}
	if err := m.writeEndTokens(dir); err != nil {
		return err
	}
	base, revision, err := m.base(dir, destination)
	if err != nil {
		return err
	}
	config := object{
		"peft_type":               "LORA",
		"task_type":               "CAUSAL_LM",
		"base_model_name_or_path": base,
		"r":                       m.LoRA.Rank,
		"lora_alpha":              m.LoRA.Rank, // a scale of 1
		"lora_dropout":            0,
		"bias":                    "none",
		"target_modules":          slices.Sorted(maps.Keys(targets)),
		"fan_in_fan_out":          m.Config.Transposed,
		"inference_mode":          true,
	}
	if m.Config.Whole == "gemma3" {
		config["exclude_modules"] = ".*vision_tower.*"
	}
	if revision != "" {
		config["revision"] = revision
	}
	return jsonfile.Write(filepath.Join(dir, "adapter_config.json"), config)
}

// peftNames are a module's names under each class that transformers may load the base with. PEFT goes on
// without a matrix that it does not find, so a missing name would silently leave the base untrained.
func (m Model) peftNames(module string) []string {
	const prefix = "base_model.model."
	inWhole := prefix + strings.Replace(module, "model.", "model.language_model.", 1)
	switch m.Config.Whole {
	case "":
		return []string{prefix + module}
	case "gemma3": // which is loaded whole, even to generate text
		return []string{inWhole}
	}
	return []string{prefix + module, inWhole}
}

// base says where PEFT finds the model under the adapters. A built-in model is nowhere else, so it is written too.
func (m Model) base(dir, destination string) (name, revision string, err error) {
	switch {
	case len(m.Dirs) == 0:
		if err := os.Mkdir(filepath.Join(dir, "base"), 0o777); err != nil {
			return "", "", err
		}
		m.DType = F32
		if err := m.writeFolder(filepath.Join(dir, "base")); err != nil {
			return "", "", err
		}
		name, err = filepath.Abs(filepath.Join(destination, "base"))
	case exists(m.Name) || strings.HasPrefix(m.Name, "~"):
		name, err = filepath.Abs(m.Dirs[len(m.Dirs)-1])
	default:
		name, revision, _ = strings.Cut(m.Name, "@")
	}
	return name, revision, err
}
