// Package device is the border between the model, which is written once, and
// the hardware that runs it.
//
// Operations work on packed tokens, one a row, and always accumulate in
// float32. In the shapes below, "op" is the device's operand type
// (Info.Operand); T counts tokens, D is the model's width and V its vocabulary.
// An output is overwritten unless its comment says "+=", and may hold any bits
// beforehand. No operation is given a tensor of zero rows.
package device

import "errors"

// ErrOutOfMemory is wrapped by the error of an allocation that did not fit.
var ErrOutOfMemory = errors.New("out of device memory")

// Info describes an open device.
type Info struct {
	Name     string // "cpu" or "cuda:0"
	Hardware string // for people: the card, or the kernel path and threads
	Operand  Type   // F32 or BF16
	Free     int64  // bytes that could be allocated when it was opened
	// PieceTokens is how many packed tokens keep the device busy; more only cost memory.
	PieceTokens int
	// DecodeBatches lists, ascending, the batch sizes that decode steps are
	// padded to, so that few are recorded. Empty means any size.
	DecodeBatches []int
	// Sequences is how many must decode together to keep a card busy.
	Sequences int
	// LongestHead bounds Heads.Size, if this device cannot take MaxHeadSize.
	LongestHead int
	// FastIntegers says that it is a Rounder, whose 8-bit products are faster than its others.
	FastIntegers bool
	// Queued says that operations run while the host goes on, so it pays to queue a decode step early.
	Queued bool
	// LateBias says that a bias costs Linear a kernel of its own, and that an Arrival takes one instead.
	LateBias bool
}

// A Device queues operations and runs them in order. Info, Size, Run, OpenReader
// and Close may be called from anywhere; all else only inside Run.
type Device interface {
	Info() Info
	// Run calls work, one call at a time, waits for what it queued and
	// returns the first failure, after which work's other operations did nothing.
	Run(work func()) error
	// Replay queues what step queues. A device may record it under key, a
	// comparable value, and replay it without calling step again, until the next
	// Free. So step only queues operations and Zero, the same ones for one key.
	//
	// A device may read some operands before their operation's turn. So step writes no weight, gain or bias,
	// nothing of an Arrival, no list of sequences, and no cache but through one call of AttendCached.
	Replay(key any, step func())
	// OpenReader returns a Reader, which must be closed before the device is.
	OpenReader() (Reader, error)
	// Close frees all that the device holds.
	Close() error

	Memory
	Layers
	Attention
	Recurrence
	Learning
}

// A Reader downloads tensors on one goroutine while its device runs on another. It sees what earlier
// calls of Run and Copy wrote. Nothing may write to a tensor, or free it, while it is being read.
type Reader interface {
	Read(dst []byte, t Tensor) error
	Close() error
}

// Memory allocates and moves tensors. It is given a quantized one as Tensor.Packed.
type Memory interface {
	// Size is how many bytes a tensor of t's type, layout and shape takes.
	Size(t Tensor) int64
	// Alloc returns zeroed memory at a multiple of Alignment. Its error does not fail Run.
	Alloc(bytes int64) (uintptr, error)
	Free(addr uintptr)
	// Allocated is how many bytes are held now and the most ever held, the device's own scratch included.
	Allocated() (now, peak int64)
	// Upload copies row-major elements of t's type. The caller may reuse src at once.
	Upload(t Tensor, src []byte)
	// Download waits for queued work, then copies out row-major elements of t's type.
	Download(dst []byte, t Tensor)
	// StartDownload queues a Download. dst is filled when wait or Run returns, and wait waits for nothing queued later.
	StartDownload(dst []byte, t Tensor) (wait func())
	Zero(t Tensor)
	// Copy sets each of to to its counterpart in from, which has the same type, layout and shape.
	// It waits once, for all of them, and reports whether the Run is still free of failures.
	Copy(to, from []Tensor) (sound bool)
}

// Layers are the operations that treat each token alone.
type Layers interface {
	// Embed sets out[t] = table[ids[t]], or adds it.
	// out F32 [T, D]; table Weight [V, D], F32 or BF16; ids I32 [T, 1].
	Embed(out, table, ids Tensor, add bool)
	// EmbedBackward does dTable[ids[t]] += dOut[t]. Both are F32; ids repeat.
	EmbedBackward(dTable, dOut, ids Tensor)

	// AddNorm sets sum = x + delta and out = norm(sum). delta may be absent, and sum may be x.
	// out, delta op [T, D]; sum, x F32 [T, D].
	AddNorm(out, sum, x, delta Tensor, norm Norm)
	// AddNormBackward does dSum += the gradient through norm, then copies dSum to dDelta.
	// dSum, sum F32 [T, D]; dDelta, dOut op [T, D]. dDelta may be dOut.
	AddNormBackward(dSum, dDelta, dOut, sum Tensor, norm Norm)

	// Linear sets out = x·weightᵀ + bias, or adds that, rounding once.
	// out op or F32 [T, O]; x op [T, I]; weight Weight [O, I]; bias F32 [1, O] or absent.
	// A weight is op or, if it is frozen, BF16, Q8 or Q4.
	Linear(out, x, weight, bias Tensor, add bool)
	// LinearBackwardInput sets dX = dOut·weight, or adds that. dX, dOut are op.
	LinearBackwardInput(dX, dOut, weight Tensor, add bool)
	// LinearBackwardWeight does dWeight += dOutᵀ·x, and dBias += dOut's column sums if present.
	// dWeight F32 Weight [O, I]; dOut, x op.
	LinearBackwardWeight(dWeight, dBias, dOut, x Tensor)

	// Activate sets out = f(x)·by, or f(x) if by is absent. All are op [T, F], and may be Columns.
	Activate(out, x, by Tensor, f Activation)
	// ActivateBackward sets dX and, if by is present, dBy. Either may be dOut.
	ActivateBackward(dX, dBy, dOut, x, by Tensor, f Activation)

	// Scale multiplies x, op or F32, in place.
	Scale(x Tensor, factor float32)
	// SumRows does total += the sum of x's rows. total F32 [1, N]; x op or F32 [T, N].
	SumRows(total, x Tensor)
}

// A Rounder is a device that can also multiply in 8 bits, which is near enough for sampling. A row is rounded
// in blocks of RoundedBlock elements, each to whole multiples of 1/127 of its largest magnitude.
//
// Its Linear takes an I8 weight, and then rounds x too. Its caches may be BF16 whatever its operands are.
type Rounder interface {
	// Round fills an I8 Weight from one that is F32 or BF16. Only Linear reads it.
	Round(rounded, weight Tensor)
}

// RoundedBlock is how many elements share a scale.
const RoundedBlock = 64

// Attention mixes tokens. A row of qkv, op [T, (Query + 2·KV)·Size], holds the
// query heads, then the key heads, then the value heads. Any further columns are left alone.
type Attention interface {
	// NormHeads RMS-normalises the queries and the keys, and copies the rest of out's columns, which are
	// at most qkv's. A gain, F32 [1, N], covers one head or all of its kind. KV may be zero, and key absent.
	NormHeads(out, qkv Tensor, query, key Norm, heads Heads)
	// NormHeadsBackward turns dQKV, in place, from out's gradient into qkv's.
	NormHeadsBackward(dQKV, qkv Tensor, query, key Norm, heads Heads)

	// Rotate applies RoPE in place to the first R elements of each query and key, pairing
	// element i with i + R/2; its backward is the inverse. positions I32 [T, 1]; a row of
	// angles, F32 [positions, R], holds R/2 cosines, then the sines.
	Rotate(qkv, positions, angles Tensor, heads Heads, inverse bool)

	// Attend lets each row attend to its segment's ancestors and, causally, to
	// its segment. The segments, I32 [S, SegmentFields], are never empty and tile
	// the rows in order. out op [T, Query·Size]; logSums F32 [T, Query] receives
	// the log of each softmax's denominator.
	Attend(out, logSums, qkv, segments Tensor, heads Heads)
	// AttendBackward sets dQKV. scratch has logSums' shape.
	AttendBackward(dQKV, dOut, out, logSums, scratch, qkv, segments Tensor, heads Heads)

	// Remember stores row t's keys and values in cache row slots[t], unless that is negative.
	// keys, values op Cache; slots I32 [T, 1].
	Remember(keys, values, qkv, slots Tensor, heads Heads)
	// AttendCached applies the arrival to qkv, which it may overwrite, and lets row t attend to the cache rows
	// that sequences[t] lists. The last of those is its own, and the arrival writes none of the others.
	// A row that lists none is padding, and gets zeros. sequences I32 [T, SequenceFields].
	AttendCached(out, qkv, keys, values, sequences Tensor, arrival Arrival, heads Heads)
}

// Recurrence mixes tokens through a state of fixed size, a row of states, F32 [slots, N], for each sequence.
// Only the rows of the runs, I32 [R, RunFields], are read and written. Backward passes find the gradient of
// each run's last state in dStates[To], and add that of its first to dStates[From]; From and To then differ.
type Recurrence interface {
	// Convolve sets out[t, c] = Σₖ taps[c·K + k] · x[t − (K−1) + k, c], for K up to MaxTaps.
	// A state holds the K−1 latest rows of x, oldest first. out, x op [T, C], which may be Columns;
	// taps F32 [1, C·K].
	Convolve(out, x, taps, states, runs Tensor)
	// ConvolveBackward sets dX, which may be Columns, and adds to dTaps if that is present.
	ConvolveBackward(dX, dTaps, dStates, dOut, x, taps, states, runs Tensor)

	// DeltaRule is Gated DeltaNet (Yang, Kautz and Hatamizadeh, 2024). A state holds a matrix
	// S [KeySize, ValueSize] for each value head, and each token does:
	//
	//	α = exp(−exp(LogRate) · softplus(a + Bias));  β = sigmoid(b)
	//	S = α·S + k · β·(v − α·Sᵀk)ᵀ;  out = Sᵀq
	//
	// out op [T, ValueHeads·ValueSize]; qkv op [T, rule.Width()]; gates op [T, 2·ValueHeads], which may be
	// Columns, holds each head's b, then each head's a.
	DeltaRule(out, qkv, gates, states, runs Tensor, rule Delta)
	// DeltaRuleBackward sets dQKV and dGates, and in dDecay, F32 [T, 2·ValueHeads], each token's part of the
	// gradient of rule.Decay. work, F32 [T, rule.Width()], is scratch.
	DeltaRuleBackward(dQKV, dGates, dDecay, dStates, dOut, work, qkv, gates, states, runs Tensor, rule Delta)
}

// Learning turns logits into tokens and gradients, and gradients into weights.
type Learning interface {
	// Sample picks from softmax(logits / temperature) the token at which the
	// cumulative probability, in some fixed order, passes draws[t] ∈ [0, 1), and gives
	// its log-probability. Temperature 0 picks the first largest logit, and scores
	// it at temperature 1. Whatever the logits hold, the token is in range.
	// tokens I32 [T, 1]; logProbs, draws F32 [T, 1]; logits F32 [T, V], which it may overwrite.
	Sample(tokens, logProbs, logits, draws Tensor, temperature float32)
	// Feed replaces each negative tokens[t] with sampled[^tokens[t]]. Both are I32 [·, 1].
	Feed(tokens, sampled Tensor)
	// LogProbs sets logProbs[t] = log softmax(logits[t] / temperature)[targets[t]].
	// If dLogits, op [T, V], is present it receives the gradient of −Σ weights[t]·logProbs[t].
	// There each weight is first multiplied by Ratio(logProbs[t], drawn[t]), as a constant, if drawn is present.
	// logProbs, weights, drawn F32 [T, 1]; targets I32 [T, 1]; logits F32 [T, V], which it may overwrite.
	LogProbs(logProbs, dLogits, logits, targets, weights, drawn Tensor, temperature float32)

	// SumSquares does total += Σ x². total F32 [1, 1]; x F32, RowMajor or Weight.
	SumSquares(total, x Tensor)
	// AdamW takes one step, refreshes p.Value and zeroes p.Grad.
	AdamW(p Parameter, step Step)
}
