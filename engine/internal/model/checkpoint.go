package model

import (
	"fmt"
	"slices"
	"strings"

	"starling/engine/internal/device"
)

// A Checkpoint holds tensors by name, as a folder of safetensors does.
type Checkpoint interface {
	Shape(name string) ([]int, bool)
	Read(name string, dst []float32) error
}

// Shape is a part's shape in a checkpoint.
func (p *Parameter) Shape(part Part) []int {
	switch {
	case p.Value.Layout != device.Weight:
		return []int{part.Outputs}
	case p.Transposed:
		return []int{p.Value.Cols, part.Outputs}
	}
	return []int{part.Outputs, p.Value.Cols}
}

// Load reads every weight but the adapters.
func (m *Model) Load(c Checkpoint) error {
	var buffer staging
	for _, p := range m.Parameters {
		if p.IsAdapter() {
			continue
		}
		values := buffer.floats(p.Value.Len())
		rest := values
		for _, part := range p.Parts {
			size, err := readPart(c, part.Name, p.Shape(part), rest)
			if err != nil {
				return err
			}
			rest = rest[size:]
		}
		if p.Transposed {
			values = transposed(values, p.Value.Cols, p.Value.Rows)
		}
		m.set(p, values)
	}
	return nil
}

func readPart(c Checkpoint, name string, want []int, dst []float32) (size int, err error) {
	// A model saved without its output layer has no prefix on its names.
	_, bare, _ := strings.Cut(name, ".")
	for _, stored := range []string{name, bare} {
		shape, ok := c.Shape(stored)
		if !ok {
			continue
		}
		if !slices.Equal(shape, want) {
			return 0, fmt.Errorf("the tensor %s has shape %v, but config.json implies %v", stored, shape, want)
		}
		size = 1
		for _, n := range shape {
			size *= n
		}
		return size, c.Read(stored, dst[:size])
	}
	return 0, fmt.Errorf("the weights have no tensor %s, which config.json implies", name)
}

func (m *Model) set(p *Parameter, values []float32) {
	device.UploadFloats(m.device, p.Value, values)
	if p.Master.Present() && p.Master != p.Value {
		device.UploadFloats(m.device, p.Master, values)
	}
}

// Values reads a parameter, row-major, as exactly as it is held.
func (m *Model) Values(p *Parameter) []float32 {
	if p.Master.Present() {
		return device.DownloadFloats(m.device, p.Master)
	}
	return device.DownloadFloats(m.device, p.Value)
}

// Split turns values with p's shape into its parts, as a checkpoint lays them out.
func (p *Parameter) Split(values []float32) [][]float32 {
	if p.Transposed {
		return [][]float32{transposed(values, p.Value.Rows, p.Value.Cols)}
	}
	var parts [][]float32
	for _, part := range p.Parts {
		size := part.Outputs
		if p.Value.Layout == device.Weight {
			size *= p.Value.Cols
		}
		parts, values = append(parts, values[:size]), values[size:]
	}
	return parts
}

func transposed(values []float32, rows, cols int) []float32 {
	const band = 16 // rows read together, so that each cache line is written once
	out := make([]float32, len(values))
	for top := 0; top < rows; top += band {
		for col := range cols {
			for row := top; row < min(top+band, rows); row++ {
				out[col*rows+row] = values[row*cols+col]
			}
		}
	}
	return out
}
