package model

import (
	"errors"
	"fmt"

	"starling/engine/internal/device"
)

// Model is a language model on a device, with its optimizer and its working memory.
type Model struct {
	Config
	weights
	device  device.Device
	operand device.Type
	cached  device.Type // of keys and values
	plan    Plan

	work      uintptr // activations and the KV cache, which take turns
	workBytes int64

	steps int  // AdamW steps taken
	dirty bool // whether gradients hold anything

	snapshots []*Snapshot // that may still need their tensors, oldest first
}

// New allocates a model as planned. Its weights are zero until they are loaded.
func New(d device.Device, c Config, plan Plan) (*Model, error) {
	m := &Model{Config: c, device: d, operand: d.Info().Operand, cached: d.Info().Operand, plan: plan}
	base, err := d.Alloc(plan.WeightBytes)
	if err != nil {
		return nil, fmt.Errorf("allocating the weights: %w", err)
	}
	m.weights = layOut(c, plan.Mode, m.operand, &arena{memory: d, base: base})
	for _, constant := range m.constants {
		device.UploadFloats(d, constant.Tensor, constant.values())
	}
	for {
		err := m.reserve(m.plan.WorkBytes)
		if !errors.Is(err, device.ErrOutOfMemory) || !m.Shrink() {
			return m, err
		}
	}
}

// Plan is how the model uses memory now.
func (m *Model) Plan() Plan { return m.plan }

// Shrink gives back the working memory and halves the pieces that work is cut
// into, for a device that ran out. It reports false if they are as small as can be.
func (m *Model) Shrink() bool {
	if m.plan.PieceTokens <= smallestPiece {
		return false
	}
	m.release()
	m.plan.PieceTokens /= 2
	m.plan.LogitRows = max(m.plan.LogitRows/2, 1)
	m.plan.Sequences = max(m.plan.Sequences/2, 1)
	m.plan.WorkBytes /= 2
	return true
}

// reserve makes sure of so much working memory. It is a no-op in every round that the plan foresaw.
func (m *Model) reserve(bytes int64) (err error) {
	bytes = max(bytes, m.plan.WorkBytes)
	if bytes <= m.workBytes {
		return nil
	}
	m.AwaitCopies()
	m.release()
	if m.work, err = m.device.Alloc(bytes); err != nil {
		return fmt.Errorf("allocating working memory: %w", err)
	}
	m.workBytes = bytes
	return nil
}

func (m *Model) release() {
	if m.workBytes > 0 {
		m.device.Free(m.work)
		m.workBytes = 0
	}
}

func (m *Model) workspace() *arena { return &arena{memory: m.device, base: m.work} }

// ErrTooLong is wrapped when a sequence does not fit the context, or the memory.
var ErrTooLong = errors.New("the text is too long")

// check refuses a sequence that the model cannot read.
func (m *Model) check(prompt, completion []int32, newTokens int) error {
	if len(prompt) == 0 {
		return errors.New("the prompt is empty: a completion needs at least one token to follow")
	}
	if len(prompt)+newTokens > m.Context {
		return fmt.Errorf("%w: %d prompt tokens and %d more do not fit the model's context of %d", ErrTooLong, len(prompt), newTokens, m.Context)
	}
	if len(prompt)+newTokens > m.plan.Longest {
		return fmt.Errorf("%w: %d prompt tokens and %d more, where the memory allowed holds %d; raise --max-memory", ErrTooLong, len(prompt), newTokens, m.plan.Longest)
	}
	for _, tokens := range [][]int32{prompt, completion} {
		for _, token := range tokens {
			if token < 0 || int(token) >= m.Vocabulary {
				return fmt.Errorf("token %d is outside the model's vocabulary of %d; does the tokenizer belong to this model?", token, m.Vocabulary)
			}
		}
	}
	return nil
}
