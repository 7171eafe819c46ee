package safetensors

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"

	"starling/engine/internal/device"
)

// Tensor is a float32 tensor to be written. Values is called once, when its turn comes, so that a model is never in
// memory whole.
type Tensor struct {
	Name   string
	Shape  []int
	Values func() ([]float32, error)
	BF16   bool // it is rounded to that as it is written
}

// Fetch calls Values and checks the result against the shape.
func (t Tensor) Fetch() ([]float32, error) {
	values, err := t.Values()
	if err != nil {
		return nil, err
	}
	if count, _ := elements(t.Shape); count != int64(len(values)) {
		return nil, fmt.Errorf("tensor %q has shape %v but %d values", t.Name, t.Shape, len(values))
	}
	return values, nil
}

// Write streams tensors to w as one safetensors file.
func Write(w io.Writer, tensors []Tensor) error {
	entries := map[string]any{metadataKey: map[string]string{"format": "pt"}}
	var offset int64
	for _, t := range tensors {
		count, ok := elements(t.Shape)
		if !ok || entries[t.Name] != nil {
			return fmt.Errorf("tensor %q of shape %v is invalid or repeated", t.Name, t.Shape)
		}
		kind, size := "F32", 4*count
		if t.BF16 {
			kind, size = "BF16", 2*count
		}
		entries[t.Name] = entry{kind, t.Shape, [2]int64{offset, offset + size}}
		offset += size
	}
	header, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	for len(header)%8 != 0 { // readers that map the file want the values aligned
		header = append(header, ' ')
	}
	if _, err := w.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)); err != nil {
		return err
	}
	for _, t := range tensors {
		values, err := t.Fetch()
		if err != nil {
			return err
		}
		data := asBytes(values)
		if t.BF16 {
			data = EncodeBF16(values)
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
	}
	return nil
}

// EncodeBF16 rounds values to bfloat16, as a file holds them.
func EncodeBF16(values []float32) []byte {
	narrow := make([]uint16, len(values))
	for i, x := range values {
		narrow[i] = device.ToBF16(x)
	}
	return asBytes(narrow)
}
