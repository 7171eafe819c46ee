package cuda

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"

	"starling/engine/internal/device"
)

// warpPerHead suits a kernel whose blocks each take a row of heads.
func warpPerHead(rows, heads int) grid {
	return grid{blocks: [3]int{rows}, threads: warpSize * min(heads, 8)}
}

// normed is how many times a norm is applied to so many heads.
func normed(norm device.Norm, count int, heads device.Heads) int {
	return count * heads.Size / max(norm.Gain.Cols, 1)
}

func (g *gpu) NormHeads(out, qkv device.Tensor, query, key device.Norm, heads device.Heads) {
	g.launch("norm_heads", warpPerHead(qkv.Rows, heads.Query+heads.KV), out, qkv, query.Gain, key.Gain,
		query.Epsilon, key.Epsilon, normed(query, heads.Query, heads), normed(key, heads.KV, heads))
}

func (g *gpu) NormHeadsBackward(dQKV, qkv device.Tensor, query, key device.Norm, heads device.Heads) {
	backward := func(norm device.Norm, first, count int) {
		size := norm.Gain.Cols
		warps := g.scratchRows(8, size)
		blocks := g.scratchRows(min(ceilDiv(qkv.Rows*count, warps), g.busyBlocks()), warps*size)
		parts := partsFor(norm.GainGrad, g.scratchTensor(blocks*warps, size))
		g.launch("norm_heads_backward", warpPerHead(blocks, warps), dQKV, parts, qkv, norm.Gain, norm.Epsilon, first, count)
		g.sumColumns(norm.GainGrad, parts, true)
	}
	backward(query, 0, normed(query, heads.Query, heads))
	if heads.KV > 0 {
		backward(key, heads.Query*heads.Size, normed(key, heads.KV, heads))
	}
}

func (g *gpu) Rotate(qkv, positions, angles device.Tensor, heads device.Heads, inverse bool) {
	direction := float32(1)
	if inverse {
		direction = -1
	}
	g.launch("rotate", warpPerHead(qkv.Rows, heads.Query+heads.KV), qkv, positions, angles, heads, direction)
}

func (g *gpu) Remember(keys, values, qkv, slots device.Tensor, heads device.Heads) {
	g.launch("remember", blocksOf(qkv.Rows, keys.Cols, 256), keys, values, qkv, slots, heads)
}

// These are compiled for each tiling.
const attentionFile, decodeFile = "attention.cu", "decode.cu"

// A tiling is how the attention kernels cut their work; attention.cu and decode.cu explain the terms.
// BF16 tiles fit the 99 KiB of shared memory that any card from sm_80 has. F32 ones fit the 48 KiB of any
// card, but for the longest heads', which take a little more.
type tiling struct {
	operand               device.Type
	head, warps, streamed int
	decodeWarps, decoded  int
}

// tilings are in order of head size.
var tilings = []tiling{
	{device.BF16, 32, 4, 64, 8, 32}, {device.BF16, 64, 4, 64, 8, 32}, {device.BF16, 128, 4, 32, 4, 32}, {device.BF16, 256, 4, 16, 4, 16},
	{device.F32, 32, 4, 32, 4, 16}, {device.F32, 64, 2, 32, 2, 16}, {device.F32, 128, 1, 16, 1, 16}, {device.F32, 256, 1, 8, 1, 8},
}

func (g *gpu) tiling(heads device.Heads) tiling {
	for _, t := range tilings {
		if t.operand == g.info.Operand && t.head >= heads.Size {
			return t
		}
	}
	panic(fmt.Sprintf("cuda: no kernel has heads of %d", heads.Size))
}

func (t tiling) module() module {
	return module{attentionFile, fmt.Sprintf("%s HEAD=%d WARPS=%d STREAMED=%d", operandDefine(t.operand), t.head, t.warps, t.streamed)}
}

func (t tiling) decodeModule(alone bool) module {
	return module{decodeFile, fmt.Sprintf("%s HEAD=%d WARPS=%d DECODED=%d ALONE=%t",
		operandDefine(t.operand), t.head, t.decodeWarps, t.decoded, alone)}
}

// slices is how many blocks share a head's columns.
func (t tiling) slices() int { return ceilDiv(t.head, 128) }

func (t tiling) owned() int { return 16 * t.warps }

// shares bounds how many blocks' worth of items there are, with the loose numbering of segments.cuh.
func (t tiling) shares(items int, segments device.Tensor) int { return items/t.owned() + segments.Rows }

// grid launches blocks that each keep some rows of heads in shared memory.
func (t tiling) grid(blocks, rows int) grid {
	return grid{
		blocks: [3]int{blocks, t.slices()}, threads: t.warps * warpSize, sharedBytes: rows * (t.head*t.operand.Size() + 16),
	}
}

func scoreScale(heads device.Heads) float32 {
	return cmp.Or(heads.Scale, float32(1/math.Sqrt(float64(heads.Size))))
}

func (g *gpu) Attend(out, logSums, qkv, segments device.Tensor, heads device.Heads) {
	t, group := g.tiling(heads), heads.Query/heads.KV
	g.launchKernel(kernel{t.module(), "attend"}, t.grid(t.shares(qkv.Rows*group, segments)*heads.KV, t.owned()+2*t.streamed),
		out, logSums, qkv, segments, heads, scoreScale(heads))
}

func (g *gpu) AttendBackward(dQKV, dOut, out, logSums, means, qkv, segments device.Tensor, heads device.Heads) {
	t, group := g.tiling(heads), heads.Query/heads.KV
	module, rows := t.module(), 2*t.owned()+2*t.streamed
	g.launchKernel(kernel{module, "attend_backward_queries"}, t.grid(t.shares(qkv.Rows*group, segments)*heads.KV, rows),
		dQKV, means, dOut, out, logSums, qkv, segments, heads, scoreScale(heads))

	var parts device.Tensor
	width := 2 * heads.KV * heads.Size
	splits := max(1, min(group, g.scratchFloats/(qkv.Rows*width)))
	if splits > 1 {
		parts = g.scratchTensor(qkv.Rows*splits, width)
	}
	shape := t.grid(t.shares(qkv.Rows, segments)*heads.KV*splits, rows)
	shape.sharedBytes += 3 * t.streamed * device.F32.Size()
	g.launchKernel(kernel{module, "attend_backward_keys"}, shape,
		dQKV, parts, dOut, logSums, means, qkv, segments, heads, scoreScale(heads), splits)
	if splits > 1 {
		g.launchKernel(kernel{module, "add_key_parts"}, blocksOf(qkv.Rows, width, 256), dQKV, parts, heads, splits)
	}
}

// decodeGrid is a decode step's launch, if a block takes up to so many rows with one prompt.
func (t tiling) decodeGrid(rows, siblings int, heads device.Heads) grid {
	group := heads.Query / heads.KV
	tiles := 1 << bits.Len(uint(ceilDiv(siblings, max(16/group, 1))-1))
	shape := t.grid(rows, t.decodeWarps*2*t.decoded+16*tiles+2*siblings)
	shape.blocks[1], shape.blocks[2], shape.threads = heads.KV, ceilDiv(group, 16)*t.slices(), t.decodeWarps*warpSize
	return shape.awaiting()
}

// siblings is how many rows with one prompt a block of a decode step takes: as many as its tiles and its shared memory
// hold, unless that would leave multiprocessors without a block. It is a power of two, as groups usually are.
func (g *gpu) siblings(t tiling, rows int, heads device.Heads) int {
	blocks, held := t.decodeGrid(rows, 1, heads).blocks, t.decodeWarps*max(16/(heads.Query/heads.KV), 1)
	most := min(held, blocks[0]*blocks[1]*blocks[2]/g.card.multiprocessors)
	siblings := 1
	for 2*siblings <= most && t.decodeGrid(rows, 2*siblings, heads).sharedBytes <= g.card.sharedBytes {
		siblings *= 2
	}
	return siblings
}

func (g *gpu) AttendCached(out, qkv, keys, values, sequences device.Tensor, a device.Arrival, heads device.Heads) {
	t := g.tiling(heads)
	siblings := g.siblings(t, qkv.Rows, heads)
	g.launchKernel(kernel{t.decodeModule(siblings == 1), "attend_cached"}, t.decodeGrid(qkv.Rows, siblings, heads),
		out, qkv, keys, values, sequences, a.Bias, a.QueryNorm.Gain, a.KeyNorm.Gain, a.Positions, a.Angles, a.Slots,
		heads, [3]float32{scoreScale(heads), a.QueryNorm.Epsilon, a.KeyNorm.Epsilon}, siblings)
}
