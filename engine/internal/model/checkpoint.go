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
	// IsBF16 reports whether every matrix is stored in bfloat16, as ReadBF16 needs.
	IsBF16() bool
	ReadBF16(name string, dst []uint16) error
}

// Load reads every weight but the adapters.
func (m *Model) Load(c Checkpoint) error {
	var wide staging
	var narrow []uint16
	isBF16 := c.IsBF16()
	for _, p := range m.Parameters {
		var err error
		switch size := p.Value.Len(); {
		case p.IsAdapter():
		case isBF16 && p.takesStoredBits():
			narrow = slices.Grow(narrow[:0], size)[:size]
			if err = readParts(c, p, narrow, c.ReadBF16); err == nil {
				m.device.Upload(p.Value, device.Bytes(narrow))
			}
		default:
			values := wide.floats(size)
			if err = readParts(c, p, values, c.Read); err == nil {
				m.set(p, shifted(p.join(values), p.offset))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// takesStoredBits reports whether p is a matrix that is held only in BF16, and just as a checkpoint lays it out.
func (p *Parameter) takesStoredBits() bool {
	isMatrix := p.Role == Matrix || p.Role == Embedding
	return isMatrix && p.Value.Type == device.BF16 && !p.Master.Present() && !p.transposed && p.order == nil && p.offset == 0
}

// readParts reads a parameter's parts into dst, one after another.
func readParts[T any](c Checkpoint, p *Parameter, dst []T, read func(name string, dst []T) error) error {
	for _, part := range p.Parts {
		size := part.Outputs * p.inputs()
		if err := readPart(c, part.Name, p.Shape(part), dst[:size], read); err != nil {
			return err
		}
		dst = dst[size:]
	}
	return nil
}

// Spellings lists the names that a checkpoint may give a tensor. A model saved without its output layer has no
// prefix on its names, and one that also reads images has a longer one.
func Spellings(name string) []string {
	_, bare, _ := strings.Cut(name, ".")
	return []string{name, bare, "model.language_model." + bare, "language_model." + name}
}

func find(c Checkpoint, name string) (stored string, shape []int, ok bool) {
	for _, stored := range Spellings(name) {
		if shape, ok := c.Shape(stored); ok {
			return stored, shape, true
		}
	}
	return "", nil, false
}

func readPart[T any](c Checkpoint, name string, want []int, dst []T, read func(name string, dst []T) error) error {
	stored, shape, ok := find(c, name)
	if !ok {
		return fmt.Errorf("the weights have no tensor %s, which config.json implies", name)
	}
	if !slices.Equal(shape, want) {
		return fmt.Errorf("the tensor %s has shape %v, but config.json implies %v", stored, shape, want)
	}
	return read(stored, dst)
}

// HasOwnHead reports whether a checkpoint holds an output layer that is not its embedding, although
// the configuration ties them. transformers then uses that layer.
func (c Config) HasOwnHead(weights Checkpoint) (bool, error) {
	if _, _, ok := find(weights, HeadName); !ok || !c.Tied {
		return false, nil
	}
	var both [2][]float32
	for i, name := range []string{c.Tokens + ".weight", HeadName} {
		want := []int{c.Vocabulary, c.Width}
		if _, shape, _ := find(weights, name); slices.Equal(shape, want) { // if not, readPart says so
			both[i] = make([]float32, c.Vocabulary*c.Width)
		}
		if err := readPart(weights, name, want, both[i], weights.Read); err != nil {
			return false, err
		}
	}
	return !slices.Equal(both[0], both[1]), nil
}

// Tie makes the embedding the output layer too.
func (m *Model) Tie() {
	if !m.Tied {
		m.Parameters, m.head, m.Tied = m.Parameters[:len(m.Parameters)-1], m.tokens, true
		m.release() // and with it the recorded steps, which read the old head
	}
}

func (m *Model) set(p *Parameter, values []float32) {
	device.UploadFloats(m.device, p.Value, values)
	if p.Master.Present() && p.Master != p.Value {
		device.UploadFloats(m.device, p.Master, values)
	}
}

// Values reads a parameter, row-major, as exactly as it is held. Split turns that into a checkpoint's tensors.
func (m *Model) Values(p *Parameter) []float32 {
	held := p.Value
	if p.Master.Present() {
		held = p.Master
	}
	return shifted(device.DownloadFloats(m.device, held), -p.offset)
}

func shifted(values []float32, by float32) []float32 {
	for i := 0; by != 0 && i < len(values); i++ {
		values[i] += by
	}
	return values
}
