package devicetest

import (
	"fmt"

	"starling/engine/internal/device"
)

func layerChecks() (all []check) {
	add := func(run func(*rig), format string, args ...any) {
		all = append(all, check{fmt.Sprintf(format, args...), run})
	}
	for _, s := range [][2]int{{1, 16}, {7, 13}, {37, 72}, {70, 130}, {5, 1096}} {
		rows, width := s[0], s[1]
		add(func(r *rig) { embed(r, rows, width) }, "Embed/%dx%d", rows, width)
		add(func(r *rig) { addNorm(r, rows, width, false) }, "AddNorm/rms/%dx%d", rows, width)
		add(func(r *rig) { addNorm(r, rows, width, true) }, "AddNorm/layer/%dx%d", rows, width)
		add(func(r *rig) { noNorm(r, rows, width) }, "AddNorm/none/%dx%d", rows, width)
		add(func(r *rig) { scaleAndSum(r, rows, width) }, "Scale/%dx%d", rows, width)
		for f, name := range []string{device.SiLU: "silu", device.GELU: "gelu", device.Sigmoid: "sigmoid", device.Identity: "identity"} {
			add(func(r *rig) { activate(r, rows, width, device.Activation(f)) }, "Activate/%s/%dx%d", name, rows, width)
		}
	}
	for _, s := range [][3]int{{1, 16, 16}, {5, 13, 7}, {6, 64, 32}, {7, 65, 33}, {17, 8, 129}, {67, 130, 72}, {131, 47, 24}, {13, 40, 1100}, {3, 1100, 40}, {530, 17, 18}} {
		rows, outputs, inputs := s[0], s[1], s[2]
		add(func(r *rig) { linear(r, rows, outputs, inputs, r.op) }, "Linear/%dx%dx%d", rows, outputs, inputs)
		add(func(r *rig) { linear(r, rows, outputs, inputs, device.BF16) }, "Linear/frozen/%dx%dx%d", rows, outputs, inputs)
		add(func(r *rig) { linearWeight(r, rows, outputs, inputs) }, "LinearBackwardWeight/%dx%dx%d", rows, outputs, inputs)
	}
	for _, s := range [][3]int{{5, 13, 7}, {9, 70, 97}, {2, 9, 1650}, {2, 1650, 9}} {
		add(func(r *rig) { linear(r, s[0], s[1], s[2], device.Q8) }, "Linear/8-bit/%dx%dx%d", s[0], s[1], s[2])
		add(func(r *rig) { linear(r, s[0], s[1], s[2], device.Q4) }, "Linear/4-bit/%dx%dx%d", s[0], s[1], s[2])
	}
	// Only whole 64s of inputs make a thin product on a card.
	for _, s := range [][3]int{{3, 20, 64}, {21, 44, 1216}, {70, 160, 448}, {5, 6, 7}} {
		add(func(r *rig) { fused(r, s[0], s[1], s[2]) }, "Fused/%dx%dx%d", s[0], s[1], s[2])
	}
	return all
}

func embed(r *rig, rows, width int) {
	const vocabulary = 21
	ids := r.indices(rows, vocabulary)
	for _, kind := range []device.Type{device.F32, device.BF16} {
		for _, add := range []bool{false, true} {
			out := r.accumulator(device.F32, rows, width, add)
			r.Embed(out, r.weight(kind, vocabulary, width), ids, add)
			r.expect(fmt.Sprintf("out (add %v)", add), out)
		}
	}
	dTable := r.weight(device.F32, vocabulary, width)
	r.EmbedBackward(dTable, r.input(device.F32, rows, width), ids)
	r.expect("dTable", dTable)
}

func (r *rig) norm(width int, centered, trained bool) device.Norm {
	return device.Norm{
		Gain: r.inputIf(true, width), GainGrad: r.inputIf(trained, width),
		Bias: r.inputIf(centered, width), BiasGrad: r.inputIf(centered && trained, width),
		Epsilon: 0.01, Centered: centered, // an epsilon large enough to be missed
	}
}

func addNorm(r *rig, rows, width int, centered bool) {
	norm := r.norm(width, centered, true)
	out, sum, x := r.output(r.op, rows, width), r.output(device.F32, rows, width), r.input(device.F32, rows, width)
	r.AddNorm(out, sum, x, absent, norm)
	r.expect("out without delta", out)
	r.expect("sum without delta", sum)
	for _, from := range []device.Tensor{x, sum} {
		r.AddNorm(out, sum, from, r.input(r.op, rows, width), norm)
		r.expect("out", out)
		r.expect("sum", sum)
	}

	dSum, dDelta := r.accumulator(device.F32, rows, width, true), r.output(r.op, rows, width)
	r.AddNormBackward(dSum, dDelta, r.input(r.op, rows, width), sum, norm)
	r.expect("dSum", dSum)
	r.expect("dDelta", dDelta)
	for _, norm := range []device.Norm{norm, r.norm(width, centered, false)} {
		dOut := r.accumulator(r.op, rows, width, true)
		r.AddNormBackward(dSum, dOut, dOut, sum, norm)
		r.expect("dSum, in place", dSum)
		r.expect("dDelta, in place", dOut)
		r.expect("GainGrad", norm.GainGrad)
		r.expect("BiasGrad", norm.BiasGrad)
	}
}

func linear(r *rig, rows, outputs, inputs int, weightType device.Type) {
	x, weight := r.input(r.op, rows, inputs), r.weight(weightType, outputs, inputs)
	for _, add := range []bool{false, true} {
		for _, biased := range []bool{false, true} {
			for _, kind := range []device.Type{r.op, device.F32} {
				out := r.accumulator(kind, rows, outputs, add)
				r.Linear(out, x, weight, r.inputIf(biased, outputs), add)
				r.expect(fmt.Sprintf("out (add %v, bias %v)", add, biased), out)
			}
		}
		dX := r.accumulator(r.op, rows, inputs, add)
		r.LinearBackwardInput(dX, r.input(r.op, rows, outputs), weight, add)
		r.expect(fmt.Sprintf("dX (add %v)", add), dX)
	}
}

// fused replays its operations, since only then may a card let one start before the last has ended.
func fused(r *rig, rows, width, inputs int) {
	x, weight, bias, norm := r.input(r.op, rows, inputs), r.weight(r.op, width, inputs), r.inputIf(true, width), r.norm(width, false, false)
	sum, product := r.accumulator(r.op, rows, width, true), r.output(r.op, rows, width)
	gated, normed, stream := r.output(r.op, rows, width/2), r.output(r.op, rows, width), r.accumulator(device.F32, rows, width, true)
	for range 3 {
		r.Replay(x, func() {
			r.Scale(x, -1)
			r.Linear(sum, x, weight, bias, true)
			device.LinearGated(r.Device, gated, product, x, weight, device.GELU)
			device.LinearAddNorm(r.Device, normed, stream, product, x, weight, norm)
		})
		r.expectMixed("sum", sum)
		r.expectMixed("gated", gated)
		r.expectMixed("normed", normed)
		r.expectWithin(map[device.Type]float64{device.F32: single, device.BF16: mixed}[r.op], "stream", stream)
	}
}

func linearWeight(r *rig, rows, outputs, inputs int) {
	dWeight := r.weight(device.F32, outputs, inputs)
	for _, biased := range []bool{false, true} {
		dBias := r.inputIf(biased, outputs)
		r.LinearBackwardWeight(dWeight, dBias, r.input(r.op, rows, outputs), r.input(r.op, rows, inputs))
		r.expect("dWeight", dWeight)
		r.expect("dBias", dBias)
	}
}

func noNorm(r *rig, rows, width int) {
	out, sum := r.output(r.op, rows, width), r.output(device.F32, rows, width)
	r.AddNorm(out, sum, r.input(device.F32, rows, width), r.input(r.op, rows, width), device.Norm{})
	r.expect("out", out)
	r.expect("sum", sum)
	dSum, dOut := r.accumulator(device.F32, rows, width, true), r.accumulator(r.op, rows, width, true)
	r.AddNormBackward(dSum, dOut, dOut, sum, device.Norm{})
	r.expect("dSum", dSum)
	r.expect("dDelta", dOut)
}

func scaleAndSum(r *rig, rows, width int) {
	for _, kind := range []device.Type{r.op, device.F32} {
		x, total := r.accumulator(kind, rows, width, true), r.input(device.F32, 1, width)
		r.SumRows(total, x)
		r.Scale(x, 0.22)
		r.expect("total", total)
		r.expect("x", x)
	}
}

// activate works on columns of wider tensors, whose other columns must stay as they are.
func activate(r *rig, rows, width int, f device.Activation) {
	values := r.normals(rows*2*width, 2)
	values[0], values[1] = -100, 100 // where a careless exponential overflows
	both := r.fill(r.zeros(r.op, device.RowMajor, rows, 2*width), values)
	x, by := both.Columns(0, width), both.Columns(width, 2*width)
	out, dBoth := r.output(r.op, rows, width+1), r.output(r.op, rows, 2*width)
	r.Activate(out.Columns(1, width+1), x, by, f)
	r.ActivateBackward(dBoth.Columns(0, width), dBoth.Columns(width, 2*width), r.input(r.op, rows, width), x, by, f)
	r.expect("out", out)
	r.expect("dX and dBy", dBoth)

	out, dOut := r.output(r.op, rows, width), r.accumulator(r.op, rows, width, true)
	r.Activate(out, x, absent, f)
	r.ActivateBackward(dOut, absent, dOut, x, absent, f)
	r.expect("out, with no factor", out)
	r.expect("dX, in place", dOut)
}
