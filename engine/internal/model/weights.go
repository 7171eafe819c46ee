package model

import (
	"fmt"

	"starling/engine/internal/device"
)

// Mode says what is trained, and how it is stored.
type Mode struct {
	Frozen   bool // nothing is trained: there are no masters, gradients or moments
	LoRARank int  // train adapters of this rank, and no other weight
	EightBit bool // matrices' moments are 8-bit codes
	// NarrowBase holds the weights under adapters in BF16, even if operands are F32.
	NarrowBase bool
}

// Role is what a parameter does, which decides how it starts when it is not read from a file.
type Role int

// The roles.
const (
	Matrix Role = iota
	Gain
	Bias
	AdapterIn  // LoRA's A, [rank, inputs]
	AdapterOut // LoRA's B, [outputs, rank]
)

// A Parameter is one tensor on the device. Projections that read the same input
// are stacked into one, so it may hold several of a checkpoint's tensors.
type Parameter struct {
	device.Parameter
	Role  Role
	Parts []Part // an adapter has the parts of the weight that it adapts
	// Transposed parts are [inputs, outputs] in a checkpoint, as GPT-2's are.
	Transposed bool
	In, Out    *Parameter // a weight's adapters, if it has them
}

// A Part is a checkpoint's tensor: some rows of a matrix, or elements of a vector.
type Part struct {
	Name    string // as transformers has it
	Outputs int
}

// IsAdapter reports whether p belongs to LoRA rather than to the checkpoint.
func (p *Parameter) IsAdapter() bool { return p.Role == AdapterIn || p.Role == AdapterOut }

type linear struct{ weight, bias *Parameter }

type block struct {
	attentionNorm, mlpNorm device.Norm
	queryNorm, keyNorm     device.Norm
	qkv, out, up, down     linear
}

type weights struct {
	Parameters        []*Parameter
	tokens, positions *Parameter
	angles            device.Tensor
	blocks            []block
	finalNorm         device.Norm
	head              *Parameter
	total             device.Tensor // F32 [1, 1], for the gradient's norm
}

// absent stands for a parameter that the family lacks.
var absent = &Parameter{}

// moduleNames are a family's names in transformers.
type moduleNames struct {
	tokens, positions, layer, finalNorm string
	attentionNorm, mlpNorm, out, down   string
	qkv, up                             []Part
}

func (c Config) moduleNames() moduleNames {
	if c.Family == "gpt2" {
		return moduleNames{
			tokens: "transformer.wte", positions: "transformer.wpe", layer: "transformer.h.%d.", finalNorm: "transformer.ln_f",
			attentionNorm: "ln_1", mlpNorm: "ln_2", out: "attn.c_proj", down: "mlp.c_proj",
			qkv: []Part{{"attn.c_attn", c.Heads.Width()}}, up: []Part{{"mlp.c_fc", c.Hidden}},
		}
	}
	queries, keys := c.Heads.Query*c.Heads.Size, c.Heads.KV*c.Heads.Size
	return moduleNames{
		tokens: "model.embed_tokens", layer: "model.layers.%d.", finalNorm: "model.norm",
		attentionNorm: "input_layernorm", mlpNorm: "post_attention_layernorm", out: "self_attn.o_proj", down: "mlp.down_proj",
		qkv: []Part{{"self_attn.q_proj", queries}, {"self_attn.k_proj", keys}, {"self_attn.v_proj", keys}},
		up:  []Part{{"mlp.gate_proj", c.Hidden}, {"mlp.up_proj", c.Hidden}},
	}
}

// layOut places every weight and its training state in the arena.
func layOut(c Config, mode Mode, operand device.Type, a *arena) weights {
	b := builder{config: c, mode: mode, operand: operand, arena: a}
	names := c.moduleNames()
	w := weights{positions: absent, total: a.matrix(device.F32, 1, 1)}
	w.tokens = b.parameter(Matrix, c.Width, Part{names.tokens + ".weight", c.Vocabulary})
	if c.RopeTheta == 0 {
		w.positions = b.parameter(Matrix, c.Width, Part{names.positions + ".weight", c.Context})
	} else {
		w.angles = a.matrix(device.F32, c.Context, c.Heads.Size)
	}
	for i := range c.Layers {
		in := fmt.Sprintf(names.layer, i)
		layer := block{
			attentionNorm: b.norm(in+names.attentionNorm, c.Width),
			qkv:           b.linear(in, c.Width, c.QKVBias, names.qkv...),
			out:           b.linear(in, c.Heads.Query*c.Heads.Size, c.OutBias, Part{names.out, c.Width}),
			mlpNorm:       b.norm(in+names.mlpNorm, c.Width),
			up:            b.linear(in, c.Width, c.MLPBias, names.up...),
			down:          b.linear(in, c.Hidden, c.MLPBias, Part{names.down, c.Width}),
		}
		if c.HeadNorms {
			layer.queryNorm = b.norm(in+"self_attn.q_norm", c.Heads.Size)
			layer.keyNorm = b.norm(in+"self_attn.k_norm", c.Heads.Size)
		}
		w.blocks = append(w.blocks, layer)
	}
	w.finalNorm, w.head = b.norm(names.finalNorm, c.Width), w.tokens
	if !c.Tied {
		w.head = b.parameter(Matrix, c.Width, Part{"lm_head.weight", c.Vocabulary})
	}
	w.Parameters = b.parameters
	return w
}

type builder struct {
	config     Config
	mode       Mode
	operand    device.Type
	arena      *arena
	parameters []*Parameter
}

func (b *builder) norm(module string, size int) device.Norm {
	gain, bias := b.parameter(Gain, 1, Part{module + ".weight", size}), absent
	if b.config.LayerNorm {
		bias = b.parameter(Bias, 1, Part{module + ".bias", size})
	}
	return device.Norm{
		Gain: gain.Value, GainGrad: gain.Grad, Bias: bias.Value, BiasGrad: bias.Grad,
		Epsilon: b.config.Epsilon, Centered: b.config.LayerNorm,
	}
}

func (b *builder) linear(layer string, inputs int, biased bool, modules ...Part) linear {
	named := func(suffix string) (parts []Part) {
		for _, module := range modules {
			parts = append(parts, Part{layer + module.Name + suffix, module.Outputs})
		}
		return parts
	}
	l := linear{weight: b.parameter(Matrix, inputs, named(".weight")...), bias: absent}
	l.weight.Transposed = b.config.Family == "gpt2"
	if biased {
		l.bias = b.parameter(Bias, 1, named(".bias")...)
	}
	if rank := b.mode.LoRARank; rank > 0 {
		l.weight.In = b.parameter(AdapterIn, inputs, l.weight.Parts...)
		l.weight.Out = b.parameter(AdapterOut, rank, l.weight.Parts...)
	}
	return l
}

func (b *builder) parameter(role Role, inputs int, parts ...Part) *Parameter {
	p := &Parameter{Role: role, Parts: parts}
	b.parameters = append(b.parameters, p)
	outputs := 0
	for _, part := range parts {
		outputs += part.Outputs
	}
	shape := device.Tensor{Type: b.operand, Layout: device.Weight, Rows: outputs, Cols: inputs}
	switch {
	case role == Gain || role == Bias:
		shape = device.Tensor{Type: device.F32, Rows: 1, Cols: outputs}
	case role == AdapterIn:
		shape.Rows = b.mode.LoRARank
	case role == Matrix && b.mode.LoRARank > 0 && b.mode.NarrowBase:
		shape.Type = device.BF16
	}
	p.Value = b.arena.place(shape)
	if b.mode.Frozen || !b.mode.learns(p) {
		return p
	}

	shape.Type = device.F32
	if p.Master = p.Value; p.Value.Type != device.F32 {
		p.Master = b.arena.place(shape)
	}
	p.Grad = b.arena.place(shape)
	if b.mode.EightBit && shape.Layout == device.Weight {
		shape.Type = device.U8
		p.MeanScale, p.VarianceScale = b.arena.matrix(device.F32, shape.Rows, 1), b.arena.matrix(device.F32, shape.Rows, 1)
	}
	p.Mean, p.Variance = b.arena.place(shape), b.arena.place(shape)
	return p
}

// learns reports whether training in this mode changes p, or did before it was frozen.
func (m Mode) learns(p *Parameter) bool { return p.IsAdapter() == (m.LoRARank > 0) }
