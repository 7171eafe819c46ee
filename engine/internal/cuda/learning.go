package cuda

import (
	"fmt"
	"math"

	"starling/engine/internal/device"
)

// maxVocabulary is where a thread of the sampling kernel would have more quads than its block has threads.
const maxVocabulary = 4 * 1024 * 1024

// overLogits gives a row a block, with about eight quads a thread until the block is full.
func overLogits(logits device.Tensor) grid {
	return blocksOf(logits.Rows, ceilDiv(logits.Cols, 8), 1024)
}

func (g *gpu) Sample(tokens, logProbs, logits, draws device.Tensor, temperature float32) {
	switch {
	case logits.Cols > maxVocabulary:
		g.fail(fmt.Errorf("a vocabulary of %d is more than the GPU's sampler takes", logits.Cols))
	case temperature == 0:
		g.launch("sample_greedy", overLogits(logits), tokens, logProbs, logits)
	default:
		g.launch("sample", overLogits(logits), tokens, logProbs, logits, draws, temperature)
	}
}

func (g *gpu) Feed(tokens, sampled device.Tensor) {
	g.launch("feed", blocksOf(1, 4*tokens.Rows, 256).awaiting(), tokens, sampled)
}

func (g *gpu) LogProbs(logProbs, dLogits, logits, targets, weights, drawn device.Tensor, temperature float32) {
	g.launch("score", overLogits(logits), logProbs, dLogits, logits, targets, weights, drawn,
		float32(device.LargestRatio), temperature)
}

func (g *gpu) SumSquares(total, x device.Tensor) {
	parts := g.scratchTensor(g.scratchRows(min(x.Rows, 2*g.busyBlocks()), 1), 1)
	g.launch("sum_squares", blocksOf(parts.Rows, x.Cols, 256), parts, x)
	g.sumColumns(total, parts, true)
}

func (g *gpu) AdamW(p device.Parameter, step device.Step) {
	correction := func(beta float32) float32 { return float32(1 / (1 - math.Pow(float64(beta), float64(step.Number)))) }
	decay := [3]float32{step.GradScale, step.Beta1, step.Beta2}
	stride := [3]float32{step.Rate * correction(step.Beta1), correction(step.Beta2), step.Epsilon}
	var rounded device.Tensor
	if p.Value.Type == device.BF16 {
		rounded = p.Value
	}
	if p.Mean.Type == device.U8 {
		g.launch("adamw_coded", blockPerRow(p.Master),
			rounded, p.Master, p.Grad, p.Mean, p.Variance, p.MeanScale, p.VarianceScale, decay, stride, step.Number)
	} else {
		g.launch("adamw", threadPerQuad(p.Master), rounded, p.Master, p.Grad, p.Mean, p.Variance, decay, stride)
	}
}
