package cuda

import "starling/engine/internal/device"

func (g *gpu) Embed(out, table, ids device.Tensor, add bool) {
	g.launch(typed("embed", table), threadPerQuad(out).awaiting(), out, table, ids, add)
}

func (g *gpu) EmbedBackward(dTable, dOut, ids device.Tensor) {
	g.launch("embed_backward", threadPerQuad(dOut), dTable, dOut, ids)
}

// sumColumns sets each row of out to the sum of its share of x's rows, or adds that. out may be absent.
func (g *gpu) sumColumns(out, x device.Tensor, add bool) {
	if out.Present() {
		threads := warpSize * min(ceilDiv(x.Rows, 8*out.Rows), 32)
		shape := grid{blocks: [3]int{ceilDiv(x.Cols, warpSize), out.Rows}, threads: threads, sharedBytes: 4 * threads}
		g.launch(typed("sum_columns", x), shape, out, x, add)
	}
}

// busyBlocks is enough blocks to fill the card, for kernels that loop over their work.
func (g *gpu) busyBlocks() int { return 4 * g.card.multiprocessors }

// partsFor is parts if its total is wanted, and otherwise absent.
func partsFor(total, parts device.Tensor) device.Tensor {
	if total.Present() {
		return parts
	}
	return device.Tensor{}
}

func (g *gpu) AddNorm(out, sum, x, delta device.Tensor, norm device.Norm) {
	g.launch("add_norm", blockPerRow(x).awaiting(), out, sum, x, delta, norm.Gain, norm.Bias, norm.Epsilon, norm.Centered)
}

func (g *gpu) AddNormBackward(dSum, dDelta, dOut, sum device.Tensor, norm device.Norm) {
	blocks := g.scratchRows(min(sum.Rows, g.busyBlocks()), 2*sum.Cols)
	parts := g.scratchTensor(2*blocks, sum.Cols)
	gainParts, biasParts := partsFor(norm.GainGrad, parts.Slice(0, blocks)), partsFor(norm.BiasGrad, parts.Slice(blocks, 2*blocks))
	g.launch("add_norm_backward", blocksOf(blocks, sum.Cols, 256),
		dSum, dDelta, gainParts, biasParts, dOut, sum, norm.Gain, norm.Epsilon, norm.Centered)
	g.sumColumns(norm.GainGrad, gainParts, true)
	g.sumColumns(norm.BiasGrad, biasParts, true)
}

func (g *gpu) Activate(out, x, by device.Tensor, f device.Activation) {
	g.launch("activate", threadPerQuad(x).awaiting(), out, x, by, x.Cols, int(f))
}

func (g *gpu) ActivateBackward(dX, dBy, dOut, x, by device.Tensor, f device.Activation) {
	g.launch("activate_backward", threadPerQuad(x), dX, dBy, dOut, x, by, x.Cols, int(f))
}

func (g *gpu) Scale(x device.Tensor, factor float32) {
	g.launch(typed("scale", x), threadPerQuad(x).awaiting(), x, factor)
}

func (g *gpu) SumRows(total, x device.Tensor) {
	parts := g.scratchTensor(g.scratchRows(min(ceilDiv(x.Rows, 128), 64), x.Cols), x.Cols)
	g.sumColumns(parts, x, false)
	g.sumColumns(total, parts, true)
}
