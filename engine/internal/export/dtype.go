package export

import (
	"encoding/binary"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/x448/float16"

	"starling/engine/internal/device"
	"starling/engine/internal/safetensors"
)

// A DType is how an export stores weights.
type DType string

// The types. In Q8, as llama.cpp defines it, each block of a row is a float16 scale and a signed byte for each weight.
const (
	F32  DType = "f32"
	BF16 DType = "bf16"
	Q8   DType = "q8_0"

	q8Block = 32
)

// ggufTypes holds each type's number as a tensor's and as a file's, and the bytes that q8Block weights take.
var ggufTypes = map[DType]struct{ tensor, file, blockBytes int }{
	F32: {0, 0, 4 * q8Block}, BF16: {30, 32, 2 * q8Block}, Q8: {8, 7, 2 + q8Block},
}

func (d DType) check(format string) error {
	if _, known := ggufTypes[d]; !known {
		return fmt.Errorf("there is no dtype %q: choose f32, bf16 or q8_0", d)
	}
	if d == Q8 && format != "gguf" {
		return fmt.Errorf("q8_0 is llama.cpp's own type, which %s cannot hold: use --format gguf, or --dtype bf16", format)
	}
	return nil
}

// inGGUF is the type of one tensor, by either program's name for it, whose rows have this length.
// llama.cpp wants all but the matrices of products in float32.
func (d DType) inGGUF(t safetensors.Tensor, row int) DType {
	isProduct := len(t.Shape) == 2 && !slices.ContainsFunc([]string{"wpe.", "position_embd.", "conv1d.", "conv.conv."},
		func(part string) bool { return strings.Contains(t.Name, part) })
	if !isProduct || d == Q8 && row%q8Block != 0 {
		return F32
	}
	return d
}

func (d DType) encode(values []float32) []byte {
	switch d {
	case BF16:
		return safetensors.EncodeBF16(values)
	case Q8:
		size := ggufTypes[Q8].blockBytes
		encoded := make([]byte, len(values)/q8Block*size)
		for i := range len(values) / q8Block {
			encodeQ8(encoded[i*size:][:size], (*[q8Block]float32)(values[i*q8Block:]))
		}
		return encoded
	}
	return device.Bytes(values)
}

// encodeQ8 works on the floats' bits, which is several times as fast as the max and Round of floats.
func encodeQ8(encoded []byte, block *[q8Block]float32) {
	const sign = 1 << 31
	var largest uint32 // magnitudes are in the same order as their bits
	for _, x := range block {
		largest = max(largest, math.Float32bits(x)&^sign)
	}
	scale, inverse := math.Float32frombits(largest)/127, float32(1)
	if scale > 0 {
		inverse = 1 / scale
	}
	binary.LittleEndian.PutUint16(encoded, float16.Fromfloat32(scale).Bits())
	codes := encoded[2:][:q8Block]
	for i, x := range block {
		half := math.Float32frombits(math.Float32bits(0.5) | math.Float32bits(x)&sign) // so that ties go away from zero
		codes[i] = byte(int8(float64(float32(x*inverse)) + float64(half)))
	}
}

// round returns what a reader gets back from encode.
func (d DType) round(fetch func() ([]float32, error)) func() ([]float32, error) {
	if d == F32 {
		return fetch
	}
	return func() ([]float32, error) {
		values, err := fetch()
		encoded, rounded := d.encode(values), make([]float32, len(values))
		for i := range rounded {
			if d == BF16 {
				rounded[i] = device.FromBF16(binary.LittleEndian.Uint16(encoded[2*i:]))
				continue
			}
			block := encoded[i/q8Block*ggufTypes[Q8].blockBytes:]
			rounded[i] = float16.Frombits(binary.LittleEndian.Uint16(block)).Float32() * float32(int8(block[2+i%q8Block]))
		}
		return rounded, err
	}
}

// rounded returns the weights as the programs that load an export in this format see them.
func (m Model) rounded(format string) []safetensors.Tensor {
	if format == "peft" {
		adapters := map[string]Adapter{}
		for name, a := range m.LoRA.Adapters {
			adapters[name] = Adapter{m.DType.round(a.In), m.DType.round(a.Out)}
		}
		m.LoRA.Adapters = adapters
		return m.merged()
	}
	weights := m.merged()
	for i, t := range weights {
		flipped := format == "gguf" && m.Config.Transposed && len(t.Shape) == 2 && strings.Contains(t.Name, ".h.")
		if flipped {
			t = transpose(t)
		}
		kind := m.DType
		if format == "gguf" {
			kind = kind.inGGUF(t, t.Shape[len(t.Shape)-1])
		}
		t.Values = kind.round(t.Fetch)
		if flipped {
			t = transpose(t)
		}
		weights[i] = t
	}
	return weights
}

// WithRounded lends a model folder, beside path, that holds in float32 the weights of an export in this format.
func WithRounded(m Model, format, path string, use func(dir string) error) error {
	if err := m.DType.check(format); err != nil {
		return err
	}
	m.Weights, m.DType, m.Frame = m.rounded(format), F32, nil
	m, err := m.framed()
	if err != nil {
		return err
	}
	return withScratch(filepath.Dir(filepath.Clean(path)), func(dir string) error {
		if err := m.writeFolder(dir); err != nil {
			return err
		}
		return use(dir)
	})
}
