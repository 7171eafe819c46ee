package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"math"

	"starling/engine/internal/chat"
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
//
// Quantized weights are exported as the policy reads them. But PEFT puts an adapter on the original
// weights, so the log is told how far that is from the policy.
func (p *Policy) Export(format, path string) error {
	return p.ExportWith(format, path, ExportOptions{})
}

// ExportOptions add to an export.
type ExportOptions struct {
	DType string // "f32" (or empty), "bf16" or, in a GGUF file, "q8_0"
	Frame *Frame // nil keeps the chat template as it is
	Card  string // Markdown for the model card; may be empty
}

// A Frame is what an exported chat template adds to a conversation that does not start with a system
// message. [Load] leaves it out again, and gives the Note back.
type Frame struct {
	Lead    []Message       // instructions, and questions each followed by its answer
	Options map[string]any  // as for [Policy.ChatPrompt]
	Tools   json.RawMessage // that are shown unless the caller gives its own; may be nil
	Layout  string          // Jinja text, for a model that has no chat template
	OneLine bool            // a line break ends an answer
	Note    []byte          // JSON
}

// FrameNote returns the Note of the [Frame] that the starting model was exported with, if it was.
func (p *Policy) FrameNote() []byte {
	if folders := p.folders(); len(folders) > 0 {
		return chat.ReadNote(folders[0])
	}
	return nil
}

// Rounded loads, frozen and on the CPU, the weights that an export would hold, to measure what its type costs.
// They pass through a folder beside the export's path.
func (p *Policy) Rounded(ctx context.Context, format, path, dtype string, threads int) (rounded *Policy, err error) {
	err = p.run(func() error {
		return export.WithRounded(p.exported(ExportOptions{DType: dtype}), format, path, func(dir string) (err error) {
			rounded, err = Load(ctx, Options{Model: dir, Device: "cpu", Precision: "f32", Threads: threads, Frozen: true})
			return err
		})
	})
	return rounded, err
}

// ExportWith is Export with options.
func (p *Policy) ExportWith(format, path string, o ExportOptions) error {
	err := p.run(func() error { return export.Write(p.exported(o), format, path) })
	if err != nil {
		return fmt.Errorf("cannot export: %w", err)
	}
	if p.info.Plan.BaseBits != 0 {
		p.reportExportGap(format, path)
	}
	return nil
}

func (p *Policy) reportExportGap(format, path string) {
	trained := fmt.Sprintf("the policy was trained on %d-bit weights", p.info.Plan.BaseBits)
	if format != "peft" || len(p.folders()) == 0 { // a built-in model's adapter comes with its base
		p.log.Info(trained + ", and the export holds those same weights, widened: it does not differ from the policy")
		return
	}
	trained += ", but PEFT puts the adapter on the original ones; an hf export does not differ from the policy"
	if mean, largest, err := p.gapTo(path); err != nil {
		p.log.Warn(trained, "difference", "not measured", "cause", err)
	} else {
		p.log.Warn(trained, "mean_logprob_difference", fmt.Sprintf("%.2g", mean), "largest", fmt.Sprintf("%.2g", largest))
	}
}

// gapTo samples some text from the policy, and compares its log-probabilities with those of another model on the CPU.
func (p *Policy) gapTo(other string) (mean, largest float64, err error) {
	ctx, prompt := context.Background(), p.EncodePrompt("Question: What is 17 + 25?\nAnswer:")
	const completions, tokens = 4, 32
	q, err := Load(ctx, Options{
		Model: other, Device: "cpu", Frozen: true, BaseBits: 16, Workload: Workload{1, completions, len(prompt), tokens},
	})
	if err != nil {
		return 0, 0, err
	}
	defer func() { _ = q.Close() }()
	sampled, err := p.Generate(ctx, []Prompt{{Tokens: prompt, Completions: completions}},
		Sampling{MaxTokens: tokens, Temperature: 1, IgnoreEnd: true})
	if err != nil {
		return 0, 0, err
	}
	for _, c := range sampled[0] {
		scores, err := q.Score(ctx, []Group{{Prompt: prompt, Completions: [][]int32{c.Tokens}}}, 1)
		if err != nil {
			return 0, 0, err
		}
		for i, score := range scores[0][0] {
			gap := math.Abs(float64(score - c.LogProbs[i]))
			mean, largest = mean+gap/float64(completions*len(c.Tokens)), max(largest, gap)
		}
	}
	return mean, largest, nil
}

// exported describes the model. Its tensors are read from the device one at a time, as they are written.
func (p *Policy) exported(o ExportOptions) export.Model {
	m := export.Model{Name: p.info.Model, Dirs: p.folders(), Config: p.config, Tokenizer: p.tokenizer, Template: p.template}
	m.DType, m.Card = export.DType(o.DType), o.Card
	m.Frame = (*chat.Frame)(o.Frame)
	if p.adapter != nil {
		m.Name = p.adapter.base
	}
	m.LoRA = export.LoRA{Rank: p.info.Plan.LoRARank, Adapters: map[string]export.Adapter{}}
	// The parts of a stacked projection are asked for one after another, and it is read only once for them all.
	var last *model.Parameter
	var lastParts [][]float32
	for _, w := range p.model.Parameters {
		if w.IsAdapter() {
			continue
		}
		for i, part := range w.Parts {
			values := func(of *model.Parameter) func() ([]float32, error) {
				return func() ([]float32, error) {
					if of != last {
						last, lastParts = of, of.Split(p.model.Values(of))
					}
					return lastParts[i], nil
				}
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
