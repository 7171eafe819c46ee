package engine

import (
	"fmt"

	"starling/engine/internal/export"
	"starling/engine/internal/model"
	"starling/engine/internal/safetensors"
)

// Export writes the policy for other programs to load, in float32. The path must
// not exist yet, unless it is an empty folder. The formats are:
//
//   - "hf": a Hugging Face folder, with any adapters merged in.
//   - "peft": a folder with the adapters of a policy trained with LoRA.
//   - "gguf": a file for llama.cpp, with a Modelfile for Ollama beside it. A
//     path that does not end in ".gguf" becomes a folder that holds both.
func (p *Policy) Export(format, path string) error {
	err := p.run(func() error { return export.Write(p.exported(), format, path) })
	if err != nil {
		return fmt.Errorf("cannot export: %w", err)
	}
	return nil
}

// exported describes the model. Its tensors are read from the device one at a time, as they are written.
func (p *Policy) exported() export.Model {
	m := export.Model{Name: p.info.Model, Dir: p.dir, Config: p.config, Tokenizer: p.tokenizer, Template: p.template}
	m.LoRA = export.LoRA{Rank: p.info.Plan.LoRARank, Adapters: map[string]export.Adapter{}}
	for _, w := range p.model.Parameters {
		if w.IsAdapter() {
			continue
		}
		for i, part := range w.Parts {
			values := func(of *model.Parameter) func() ([]float32, error) {
				return func() ([]float32, error) { return of.Split(p.model.Values(of))[i], nil }
			}
			m.Weights = append(m.Weights, safetensors.Tensor{Name: part.Name, Shape: w.Shape(part), Values: values(w)})
			if w.In != nil {
				// Stacked projections share one In, which each gets a copy of.
				in := func() ([]float32, error) { return p.model.Values(w.In), nil }
				m.LoRA.Adapters[part.Name] = export.Adapter{In: in, Out: values(w.Out)}
			}
		}
	}
	return m
}
