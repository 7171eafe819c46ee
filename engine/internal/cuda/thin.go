package cuda

import (
	"fmt"

	"starling/engine/internal/device"
)

const thinFile = "thin.cu"

const (
	thinWarps = 8
	thinStep  = 64 // inputs
	// A block's sums must fit in its registers.
	mostThinOutputs = 80
	// More rows are left to cuBLAS: arithmetic then takes much of the time, and early weights save little.
	mostThinRows = 128
	// These are what add_parts_norm takes.
	mostParts, widestParts = 8, 4 * 1024
)

// A thinning is how thin.cu cuts a product among blocks, no more of them than there are multiprocessors.
type thinning struct {
	outputs, rows, steps int // of a block
	blocks               [3]int
}

func (t thinning) module(result string, f device.Activation) module {
	return module{thinFile, fmt.Sprintf("%s OUTPUTS=%d ROWS=%d STEPS=%d RESULT=%s ACTIVATION=%d",
		operandDefine(device.BF16), t.outputs, t.rows, t.steps, result, f)}
}

// bytes is the size of so many rows of a block's operands.
func (t thinning) bytes(rows int) int { return rows * t.steps * thinStep * device.BF16.Size() }

func (t thinning) grid() grid {
	sumBytes := thinWarps * max(16, t.rows/2) * (t.outputs | 8) * device.F32.Size()
	return grid{blocks: t.blocks, threads: thinWarps * warpSize, sharedBytes: max(t.bytes(t.outputs), sumBytes)}.awaiting()
}

// cost is about how many bytes a multiprocessor waits for. Some of the weights come early, and each part must be read again.
func (t thinning) cost() int { return t.bytes(t.rows) + t.bytes(t.outputs)*3/4 + t.blocks[2]*(8<<10) }

// thin finds the cheapest way to cut a product whose sums may be left in so many parts, if there is any.
// Each way is compiled at its first use, so only decode steps, whose shapes are few, have thin products.
func (g *gpu) thin(x, weight device.Tensor, parts int) (best thinning, found bool) {
	steps := x.Cols / thinStep
	aligned := x.Cols%thinStep == 0 && x.Addr%16 == 0 && x.RowStride()%8 == 0
	if g.step == outside || !g.overlaps() || x.Type != device.BF16 || weight.Type != device.BF16 || !aligned || x.Rows > mostThinRows {
		return best, false
	}
	for _, rows := range []int{16, 32, 64} {
		for split := 1; split <= parts; split++ {
			down := ceilDiv(x.Rows, rows)
			across := g.card.multiprocessors / (down * split)
			if across == 0 || steps%split != 0 {
				continue
			}
			t := thinning{outputs: 8 * ceilDiv(weight.Rows, 8*across), rows: rows, steps: steps / split}
			t.blocks = [3]int{ceilDiv(weight.Rows, t.outputs), down, split}
			if t.outputs <= mostThinOutputs && t.grid().sharedBytes <= g.card.sharedBytes && (!found || t.cost() < best.cost()) {
				best, found = t, true
			}
		}
	}
	return best, found
}

var absent device.Tensor

func (g *gpu) thinLinear(out, x, weight, bias device.Tensor, add bool) bool {
	t, found := g.thin(x, weight, 1)
	if !found || out.Type != device.BF16 {
		return false
	}
	g.launchKernel(kernel{t.module("WHOLE", 0), "thin_product"}, t.grid(), out, absent, x, weight, bias, add)
	return true
}

func (g *gpu) FuseGated(out, x, weight device.Tensor, f device.Activation) bool {
	t, found := g.thin(x, weight, 1)
	if found {
		g.launchKernel(kernel{t.module("GATED", f), "thin_product"}, t.grid(), out, absent, x, weight, absent, false)
	}
	return found
}

func (g *gpu) FuseAddNorm(out, stream, x, weight device.Tensor, norm device.Norm) bool {
	t, found := g.thin(x, weight, mostParts)
	if !found || !norm.Gain.Present() || norm.Bias.Present() || norm.Centered || stream.Cols%4 != 0 || stream.Cols > widestParts {
		return false
	}
	count := t.blocks[2]
	parts := g.scratchTensor(x.Rows*count, stream.Cols) // 16 MiB at most
	g.launchKernel(kernel{t.module("PARTS", 0), "thin_product"}, t.grid(), absent, parts, x, weight, absent, false)
	g.launch("add_parts_norm", blocksOf(x.Rows, stream.Cols, 1024).awaiting(), out, stream, parts, norm.Gain, norm.Epsilon, count)
	return true
}
