package cpu

// #include "kernels.h"
import "C"

import "starling/engine/internal/device"

func tensor(t device.Tensor) C.tensor {
	return C.tensor{addr: C.uintptr_t(t.Addr), _type: C.int(t.Type), layout: C.int(t.Layout), rows: C.long(t.Rows), cols: C.long(t.Cols)}
}

func normOf(n device.Norm) C.norm {
	return C.norm{gain: tensor(n.Gain), bias: tensor(n.Bias), epsilon: C.float(n.Epsilon), centered: C.bool(n.Centered)}
}

// Embed implements device.Layers.
func (d *Device) Embed(out, table, ids device.Tensor, add bool) {
	run(d, d.kernels.embed, &C.embed_args{rows: tensor(out), table: tensor(table), ids: tensor(ids), add: C.bool(add)}, 8*out.Len())
}

// EmbedBackward implements device.Layers.
func (d *Device) EmbedBackward(dTable, dOut, ids device.Tensor) {
	run(d, d.kernels.embed_backward, &C.embed_args{rows: tensor(dOut), table: tensor(dTable), ids: tensor(ids)}, 8*dOut.Len())
}

// AddNorm implements device.Layers.
func (d *Device) AddNorm(out, sum, x, delta device.Tensor, norm device.Norm) {
	args := C.add_norm_args{out: tensor(out), sum: tensor(sum), x: tensor(x), delta: tensor(delta), norm: normOf(norm)}
	run(d, d.kernels.add_norm, &args, x.Len())
}

// AddNormBackward implements device.Layers.
func (d *Device) AddNormBackward(dSum, dDelta, dOut, sum device.Tensor, norm device.Norm) {
	dGains, dBiases := d.partialSums(sum.Rows, sum.Cols)
	runShares(d, d.kernels.add_norm_backward, &C.add_norm_backward_args{
		d_sum: tensor(dSum), d_delta: tensor(dDelta), d_out: tensor(dOut), sum: tensor(sum),
		d_gains: tensor(dGains), d_biases: tensor(dBiases), norm: normOf(norm),
	}, 2*sum.Len(), dGains.Rows)
	d.addRows(norm.GainGrad, dGains)
	d.addRows(norm.BiasGrad, dBiases)
}

// partialSums makes room for two sums over tokens, a row for each share. The
// tokens alone set the number of shares, so that threads do not change the sum.
func (d *Device) partialSums(tokens, cols int) (first, second device.Tensor) {
	shares := min(32, ceilDiv(tokens, 16))
	both := d.scratch(2*shares, cols)
	return both.Slice(0, shares), both.Slice(shares, 2*shares)
}

func (d *Device) addRows(total, rows device.Tensor) {
	if total.Present() {
		run(d, d.kernels.add_rows, &C.add_rows_args{total: tensor(total), rows: tensor(rows)}, rows.Len()/2)
	}
}

// productWork counts at least the reading of the weight, which is all that a product of few rows waits for.
func productWork(rows int, weight device.Tensor) int {
	return max(rows, 8) * weight.Len() / productsAnElement
}

// Linear implements device.Layers.
func (d *Device) Linear(out, x, weight, bias device.Tensor, add bool) {
	args := C.linear_args{out: tensor(out), x: tensor(x), weight: tensor(weight), bias: tensor(bias), add: C.bool(add)}
	run(d, d.kernels.linear, &args, productWork(x.Rows, weight))
}

// LinearBackwardInput implements device.Layers.
func (d *Device) LinearBackwardInput(dX, dOut, weight device.Tensor, add bool) {
	args := C.linear_args{out: tensor(dX), x: tensor(dOut), weight: tensor(weight), add: C.bool(add), backward: true}
	run(d, d.kernels.linear, &args, productWork(dOut.Rows, weight))
}

// LinearBackwardWeight implements device.Layers.
func (d *Device) LinearBackwardWeight(dWeight, dBias, dOut, x device.Tensor) {
	words := x.Rows
	if d.pairs {
		words = ceilDiv(words, 2)
	}
	const lanes = 16
	// An odd number of cache lines a row spreads the rows over the cache's sets.
	xWords := d.scratch(roundUp(x.Cols, lanes), roundUp(words, lanes)|lanes)
	args := C.weight_gradient_args{d_weight: tensor(dWeight), d_out: tensor(dOut), x: tensor(x), x_words: tensor(xWords)}
	run(d, d.kernels.transpose_words, &args, x.Len())
	run(d, d.kernels.weight_gradient, &args, productWork(x.Rows, dWeight))
	d.addRows(dBias, dOut)
}

// Activate implements device.Layers.
func (d *Device) Activate(out, x device.Tensor, kind device.Activation) {
	d.ActivateBackward(out, device.Tensor{}, x, kind)
}

// ActivateBackward implements device.Layers.
func (d *Device) ActivateBackward(dX, dOut, x device.Tensor, kind device.Activation) {
	run(d, d.kernels.activate, &C.activate_args{out: tensor(dX), x: tensor(x), d_out: tensor(dOut), gated: kind == device.SwiGLU}, x.Len())
}
