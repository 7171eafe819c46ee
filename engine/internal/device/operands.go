package device

// Norm is an RMS norm, or with Centered a layer norm. Its tensors are F32 [1, D].
// Backward passes add to GainGrad and BiasGrad, where those are present.
type Norm struct {
	Gain, Bias         Tensor // Bias may be absent
	GainGrad, BiasGrad Tensor
	Epsilon            float32
	Centered           bool
}

// Activation is an MLP's non-linearity.
type Activation int32

const (
	// SwiGLU is silu(gate)·up, where a row holds the gates and then the ups.
	SwiGLU Activation = iota
	// GELU is the tanh approximation that GPT-2 uses.
	GELU
)

// Heads is the shape of attention. Query is a multiple of KV, and Size is even and at most MaxHeadSize.
type Heads struct{ Query, KV, Size int }

// MaxHeadSize bounds Heads.Size, so that kernels can hold a head in fixed storage.
const MaxHeadSize = 128

// Width is the length of a row of queries, keys and values.
func (h Heads) Width() int { return (h.Query + 2*h.KV) * h.Size }

// A Segment is a run of packed rows in a tree of at most three levels: a prefix
// that all prompts share, a prompt, a completion. Levels are packed one after
// another, so the rows of a segment's descendants are contiguous.
type Segment struct {
	Start, End               int32
	Parent                   int32 // an earlier segment's index, or -1
	ReadersStart, ReadersEnd int32 // the descendants' rows; equal if there are none
}

// SegmentFields is the number of int32s in a Segment.
const SegmentFields = 5

// A Span is cache rows [Start, Start+Len). Start is a multiple of CacheBlock.
type Span struct{ Start, Len int32 }

// CacheBlock divides every span's start, and a cache's number of rows.
const CacheBlock = 16

// A Sequence lists what one decoding row attends to. Any span may be empty.
// Rows that share a prompt are adjacent, so a kernel can read it once for all.
type Sequence struct{ Prefix, Prompt, Own Span }

// SequenceFields is the number of int32s in a Sequence.
const SequenceFields = 6

// A Parameter is a weight with its training state, all of one shape and layout.
// A frozen one has only Value.
type Parameter struct {
	Value  Tensor // what operations read: Master itself, or its rounding to BF16
	Master Tensor // F32
	Grad   Tensor // F32
	// Mean and Variance are Adam's moments: F32, or, for Weight layouts, U8 codes.
	Mean, Variance Tensor
	// With codes, each row has a scale, F32 [rows, 1], its largest magnitude:
	//
	//	mean     = scale · c·|c|, where c = int8(code) / 127
	//	variance = scale · c⁴,    where c = code / 255
	//
	// A step uses the new moments before coding them. Codes are rounded up or down
	// at random, by a hash of the step and the element, or a slow average would
	// never move; a positive variance never gets code 0.
	MeanScale, VarianceScale Tensor
}

// Step is one step of AdamW without weight decay, as PyTorch takes it:
//
//	g = GradScale·grad;  mean = β₁·mean + (1−β₁)·g;  variance = β₂·variance + (1−β₂)·g²
//	master −= Rate · mean/(1−β₁ⁿ) / (√(variance/(1−β₂ⁿ)) + Epsilon)
type Step struct {
	Number                      int // n, from 1
	Rate, Beta1, Beta2, Epsilon float32
	GradScale                   float32
}
