package model

import (
	"slices"

	"starling/engine/internal/device"
)

// none is an optional argument that is left out.
var none device.Tensor

// forward runs every layer, and leaves in x.normed what the output layer reads.
func (m *Model) forward(x *activations) {
	d, stream, delta := m.device, x.branches[0].input, none
	m.embed(stream, x)
	for i := range m.branches {
		m.branchMix(i, x, stream, delta)
		m.branchOutput(i, x)
		stream, delta = x.branches[i].input, x.delta
	}
	d.AddNorm(x.normed, x.final, stream, delta, m.finalNorm)
	m.scale(x.normed, m.LogitScale)
}

// forwardFused is forward for a decode step. That keeps nothing, so a product need not be stored on its way to the next operation.
func (m *Model) forwardFused(x *activations) {
	d, stream := m.device, x.final
	m.embed(stream, x)
	d.AddNorm(x.normed, stream, stream, none, m.branches[0].before)
	for i := range m.branches {
		w, t, next := &m.branches[i], &x.branches[i], m.finalNorm
		if i+1 < len(m.branches) {
			next = m.branches[i+1].before
		}
		if core, ok := t.core.(mlp); ok && core.Gated && w.in.bare() {
			device.LinearGated(d, t.mixed, t.projected, x.normed, w.in.weight.Value, core.Activation)
		} else {
			m.branchCore(i, x)
		}
		if w.out.bare() && !t.output.Present() && !scales(w.scale) {
			device.LinearAddNorm(d, x.normed, stream, x.delta, t.mixed, w.out.weight.Value, next)
		} else {
			m.branchOutput(i, x)
			d.AddNorm(x.normed, stream, stream, x.delta, next)
		}
	}
	m.scale(x.normed, m.LogitScale)
}

func (m *Model) embed(stream device.Tensor, x *activations) {
	m.device.Embed(stream, m.tokens.Value, x.tokens, false)
	m.scale(stream, m.EmbeddingScale)
	if m.positions != absent {
		m.device.Embed(stream, m.positions.Value, x.positions, true)
	}
}

// backward takes the gradient of x.normed, in x.dDelta, back to every trained weight.
func (m *Model) backward(x *activations) {
	d := m.device
	m.scale(x.dDelta, m.LogitScale)
	d.Zero(x.dStream)
	d.AddNormBackward(x.dStream, x.dDelta, x.dDelta, x.final, m.finalNorm)
	for layer := range slices.Backward(m.Layers) {
		mixer, mlp := 2*layer, 2*layer+1
		if x.keep == keepInputs {
			m.branchMix(mixer, x, x.branches[mixer].input, none)
			m.branchOutput(mixer, x)
			m.branchMix(mlp, x, x.branches[mixer].input, x.delta)
			if x.branches[mlp].output.Present() { // otherwise the last projection's result is not needed
				m.branchOutput(mlp, x)
			}
		} else {
			x.branches[mixer].core.refresh(d)
			x.branches[mlp].core.refresh(d)
		}
		m.branchBackward(mlp, x)
		m.branchBackward(mixer, x)
	}
	if m.positions.Grad.Present() {
		d.EmbedBackward(m.positions.Grad, x.dStream, x.positions)
	}
	if m.tokens.Grad.Present() {
		m.scale(x.dStream, m.EmbeddingScale)
		d.EmbedBackward(m.tokens.Grad, x.dStream, x.tokens)
	}
}

func scales(factor float32) bool { return factor != 0 && factor != 1 }

func (m *Model) scale(x device.Tensor, factor float32) {
	if scales(factor) {
		m.device.Scale(x, factor)
	}
}

// branchMix takes stream + delta as a branch's input, and goes as far as its core.
func (m *Model) branchMix(i int, x *activations, stream, delta device.Tensor) {
	m.device.AddNorm(x.normed, x.branches[i].input, stream, delta, m.branches[i].before)
	m.branchCore(i, x)
}

// branchCore goes from x.normed through a branch's core.
func (m *Model) branchCore(i int, x *activations) {
	in, t := m.branches[i].in, &x.branches[i]
	if core, ok := t.core.(*attention); ok {
		in = core.takeBias(m.device.Info(), &x.flow, in)
	}
	m.linearForward(in, x, t.projected, x.normed)
	t.core.forward(m.device, &x.flow)
}

// branchOutput goes on from the core to x.delta.
func (m *Model) branchOutput(i int, x *activations) {
	w, t := &m.branches[i], &x.branches[i]
	if t.output.Present() {
		m.linearForward(w.out, x, t.output, t.mixed)
		m.device.AddNorm(x.delta, t.output, t.output, none, w.after)
	} else {
		m.linearForward(w.out, x, x.delta, t.mixed)
	}
	m.scale(x.delta, w.scale)
}

// branchBackward computes the first norm's output again, since that costs less than keeping it.
func (m *Model) branchBackward(i int, x *activations) {
	d, w, t := m.device, &m.branches[i], &x.branches[i]
	m.scale(x.dDelta, w.scale)
	if t.output.Present() {
		d.Zero(t.dOutput)
		d.AddNormBackward(t.dOutput, x.dDelta, x.dDelta, t.output, w.after)
	}
	m.linearBackward(w.out, x, t.dMixed, x.dDelta, t.mixed)
	t.core.backward(d, &x.flow)
	d.AddNorm(x.normed, t.input, t.input, none, w.before)
	m.linearBackward(w.in, x, x.dDelta, t.dProjected, x.normed)
	d.AddNormBackward(x.dStream, x.dDelta, x.dDelta, t.input, w.before)
}

// bare reports whether a projection is its weight alone, with no bias and no adapter.
func (l linear) bare() bool { return l.weight.In == nil && !l.bias.Value.Present() }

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

func (m *Model) linearBackward(l linear, x *activations, dIn, dOut, in device.Tensor) {
	d, w := m.device, l.weight
	if w.In != nil {
		d.Linear(x.low, in, w.In.Value, none, false)
		d.LinearBackwardWeight(w.Out.Grad, none, dOut, x.low)
		d.LinearBackwardInput(x.dLow, dOut, w.Out.Value, false)
		d.LinearBackwardWeight(w.In.Grad, none, x.dLow, in)
		d.LinearBackwardInput(dIn, x.dLow, w.In.Value, false)
	} else {
		d.LinearBackwardWeight(w.Grad, l.bias.Grad, dOut, in)
	}
	d.LinearBackwardInput(dIn, dOut, w.Value, w.In != nil)
}
