package model

import (
	"slices"

	"starling/engine/internal/device"
)

// none is an optional argument that is left out.
var none device.Tensor

// attention is how a pass lets tokens see each other: within a piece, or
// through the cache. It reads b.qkv and fills b.attended.
type attention func(layer int, b *blockActivations)

// forward runs every block, and leaves in x.normed what the output layer reads.
func (m *Model) forward(x *activations, attend attention) {
	d := m.device
	stream, delta := x.blocks[0].input, none
	d.Embed(stream, m.tokens.Value, x.tokens, false)
	if m.positions != absent {
		d.Embed(stream, m.positions.Value, x.positions, true)
	}
	for layer := range m.blocks {
		m.blockForward(layer, x, stream, delta, attend)
		m.linearForward(m.blocks[layer].down, x, x.delta, x.activated)
		stream, delta = x.blocks[layer].middle, x.delta
	}
	d.AddNorm(x.normed, x.final, stream, delta, m.finalNorm)
}

// backward takes the gradient of x.normed, in g.delta, back to every trained weight.
func (m *Model) backward(x *activations, g gradients, segments device.Tensor) {
	d := m.device
	d.Zero(g.stream)
	d.AddNormBackward(g.stream, g.delta, g.delta, x.final, m.finalNorm)
	for layer := range slices.Backward(m.blocks) {
		if b := &x.blocks[layer]; x.keep == keepInputs {
			m.blockForward(layer, x, b.input, none, m.attendWithin(segments))
		} else {
			d.Activate(x.activated, b.up, m.Activation)
		}
		m.blockBackward(layer, x, g, segments)
	}
	if m.tokens.Grad.Present() {
		d.EmbedBackward(m.tokens.Grad, g.stream, x.tokens)
	}
	if m.positions.Grad.Present() {
		d.EmbedBackward(m.positions.Grad, g.stream, x.positions)
	}
}

// blockForward takes stream + delta as its input, and stops short of the last
// projection, which a backward pass does not need computed again.
func (m *Model) blockForward(layer int, x *activations, stream, delta device.Tensor, attend attention) {
	d, w, b := m.device, &m.blocks[layer], &x.blocks[layer]

	d.AddNorm(x.normed, b.input, stream, delta, w.attentionNorm)
	m.linearForward(w.qkv, x, b.projected, x.normed)
	if m.HeadNorms {
		d.NormHeads(b.qkv, b.projected, w.queryNorm, w.keyNorm, m.Heads)
	}
	if m.angles.Present() {
		d.Rotate(b.qkv, x.positions, m.angles, m.Heads, false)
	}
	attend(layer, b)
	m.linearForward(w.out, x, x.delta, b.attended)

	d.AddNorm(x.normed, b.middle, b.input, x.delta, w.mlpNorm)
	m.linearForward(w.up, x, b.up, x.normed)
	d.Activate(x.activated, b.up, m.Activation)
}

// blockBackward computes the norms' outputs again, since that costs less than keeping them.
func (m *Model) blockBackward(layer int, x *activations, g gradients, segments device.Tensor) {
	d, w, b := m.device, &m.blocks[layer], &x.blocks[layer]

	m.linearBackward(w.down, x, g, g.activated, g.delta, x.activated)
	d.ActivateBackward(g.up, g.activated, b.up, m.Activation)
	d.AddNorm(x.normed, b.middle, b.middle, none, w.mlpNorm)
	m.linearBackward(w.up, x, g, g.delta, g.up, x.normed)
	d.AddNormBackward(g.stream, g.delta, g.delta, b.middle, w.mlpNorm)

	m.linearBackward(w.out, x, g, g.attended, g.delta, b.attended)
	d.AttendBackward(g.qkv, g.attended, b.attended, b.logSums, g.scratch, b.qkv, segments, m.Heads)
	if m.angles.Present() {
		d.Rotate(g.qkv, x.positions, m.angles, m.Heads, true)
	}
	if m.HeadNorms {
		d.NormHeadsBackward(g.qkv, b.projected, w.queryNorm, w.keyNorm, m.Heads)
	}
	d.AddNorm(x.normed, b.input, b.input, none, w.attentionNorm)
	m.linearBackward(w.qkv, x, g, g.delta, g.qkv, x.normed)
	d.AddNormBackward(g.stream, g.delta, g.delta, b.input, w.attentionNorm)
}

// linearForward sets out = in·Wᵀ + bias + (in·Aᵀ)·Bᵀ. The adapter goes first:
// added to a result that was already rounded, its small part would be lost.
func (m *Model) linearForward(l linear, x *activations, out, in device.Tensor) {
	d, w := m.device, l.weight
	if w.In != nil {
		d.Linear(x.low, in, w.In.Value, none, false)
		d.Linear(out, x.low, w.Out.Value, none, false)
	}
	d.Linear(out, in, w.Value, l.bias.Value, w.In != nil)
}

func (m *Model) linearBackward(l linear, x *activations, g gradients, dIn, dOut, in device.Tensor) {
	d, w := m.device, l.weight
	if w.In != nil {
		d.Linear(x.low, in, w.In.Value, none, false)
		d.LinearBackwardWeight(w.Out.Grad, none, dOut, x.low)
		d.LinearBackwardInput(g.low, dOut, w.Out.Value, false)
		d.LinearBackwardWeight(w.In.Grad, none, g.low, in)
		d.LinearBackwardInput(dIn, g.low, w.In.Value, false)
	} else {
		d.LinearBackwardWeight(w.Grad, l.bias.Grad, dOut, in)
	}
	d.LinearBackwardInput(dIn, dOut, w.Value, w.In != nil)
}

func (m *Model) attendWithin(segments device.Tensor) attention {
	return func(_ int, b *blockActivations) { m.device.Attend(b.attended, b.logSums, b.qkv, segments, m.Heads) }
}
