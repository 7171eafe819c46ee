package model

import "starling/engine/internal/device"

// keeping is how much of a forward pass stays for a backward pass.
type keeping int

const (
	keepNothing keeping = iota
	keepInputs          // each block's input, from which the rest is computed again
	keepAll             // all that is not cheap to compute again
)

// blockActivations are what a block's backward pass needs from its forward pass.
type blockActivations struct {
	input, middle device.Tensor // F32 [T, D]: the residual stream before attention, and before the MLP
	projected     device.Tensor // qkv before its heads are normalised; qkv itself in families that don't
	qkv           device.Tensor
	attended      device.Tensor
	logSums       device.Tensor
	up            device.Tensor
}

// activations are the working tensors of one pass over T tokens.
type activations struct {
	keep              keeping
	tokens, positions device.Tensor // I32 [T, 1]
	blocks            []blockActivations

	// Each of these is used by one block after another.
	normed    device.Tensor // op [T, D]
	delta     device.Tensor // op [T, D]: what a branch adds to the stream
	activated device.Tensor // op [T, Hidden]
	low       device.Tensor // op [T, rank]: inside an adapter
	final     device.Tensor // F32 [T, D]
}

func (m *Model) placeActivations(a *arena, tokens int, keep keeping) *activations {
	op := func(cols int) device.Tensor { return a.matrix(m.operand, tokens, cols) }
	f32 := func(cols int) device.Tensor { return a.matrix(device.F32, tokens, cols) }
	x := &activations{
		keep:   keep,
		tokens: a.matrix(device.I32, tokens, 1), positions: a.matrix(device.I32, tokens, 1),
		blocks: make([]blockActivations, m.Layers),
		normed: op(m.Width), delta: op(m.Width), activated: op(m.Hidden), low: op(m.plan.LoRARank), final: f32(m.Width),
	}
	for i := range x.blocks {
		b := &x.blocks[i]
		if i > 0 && keep != keepAll {
			*b = x.blocks[0]
		} else {
			b.middle, b.qkv, b.up = f32(m.Width), op(m.Heads.Width()), op(m.upWidth())
			b.attended, b.logSums = op(m.Heads.Query*m.Heads.Size), f32(m.Heads.Query)
			if b.projected = b.qkv; m.HeadNorms {
				b.projected = op(m.Heads.Width())
			}
		}
		if b.input = b.middle; keep != keepNothing {
			b.input = f32(m.Width)
		}
	}
	return x
}

// gradients are the working tensors of a backward pass, named for what they are the gradient of.
type gradients struct {
	stream                                           device.Tensor // F32
	delta, qkv, attended, up, activated, low, logits device.Tensor
	scratch                                          device.Tensor
}

func (m *Model) placeGradients(a *arena, x *activations, logits device.Tensor) gradients {
	b := x.blocks[0]
	logits.Type = m.operand
	return gradients{
		stream: a.place(b.input), delta: a.place(x.delta), qkv: a.place(b.qkv), attended: a.place(b.attended),
		up: a.place(b.up), activated: a.place(x.activated), low: a.place(x.low), logits: a.place(logits),
		scratch: a.place(b.logSums),
	}
}
