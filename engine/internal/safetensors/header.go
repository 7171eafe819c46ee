// Package safetensors reads and writes the weight files of a Hugging Face model folder.
//
// A file is a little-endian uint64, a JSON header of that length, and the tensors' bytes. Those are little-endian too,
// as is every processor that the engine runs on.
package safetensors

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"unsafe"
)

const (
	maxHeader   = 100 << 20 // the format's own limit
	metadataKey = "__metadata__"
)

// widths holds the bytes a value of the types that Read converts.
var widths = map[string]int64{"F32": 4, "F16": 2, "BF16": 2}

// entry is a tensor's line in the header.
type entry struct {
	Type    string   `json:"dtype"`
	Shape   []int    `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"` // from the header's end
}

// tensor says where an entry's bytes lie.
type tensor struct {
	entry
	file        *os.File
	start, size int64
}

// readHeader lists a file's tensors, having checked that each lies inside the file.
func readHeader(file *os.File) (map[string]tensor, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	var prefix [8]byte
	if _, err := file.ReadAt(prefix[:], 0); err != nil {
		return nil, fmt.Errorf("is truncated (%d bytes)", info.Size())
	}
	length := binary.LittleEndian.Uint64(prefix[:])
	switch {
	case bytes.Equal(prefix[:], []byte("version ")):
		return nil, errors.New("is a Git LFS pointer, which `git lfs pull` would replace with the weights")
	case length > maxHeader:
		return nil, errors.New("is not a safetensors file")
	case int64(length) > info.Size()-8:
		return nil, fmt.Errorf("is truncated (%d bytes, within its header)", info.Size())
	}
	header := make([]byte, length)
	if _, err := file.ReadAt(header, 8); err != nil {
		return nil, fmt.Errorf("cannot be read (%w)", err)
	}
	var entries map[string]json.RawMessage
	if err := json.Unmarshal(header, &entries); err != nil {
		return nil, fmt.Errorf("has a damaged header (%w)", err)
	}
	delete(entries, metadataKey)

	base, end := 8+int64(length), int64(0)
	tensors := make(map[string]tensor, len(entries))
	for name, raw := range entries {
		var e entry
		if err := json.Unmarshal(raw, &e); err != nil || !e.consistent() {
			return nil, fmt.Errorf("has a damaged header (tensor %q)", name)
		}
		end = max(end, e.Offsets[1])
		tensors[name] = tensor{e, file, base + e.Offsets[0], e.Offsets[1] - e.Offsets[0]}
	}
	if end > info.Size()-base {
		return nil, fmt.Errorf("is truncated (%d bytes of %d)", info.Size(), uint64(base)+uint64(end))
	}
	return tensors, nil
}

// consistent reports whether the shape agrees with the offsets. Types that Read refuses are let through, since
// checkpoints carry masks and counters that nobody reads.
func (e entry) consistent() bool {
	count, ok := elements(e.Shape)
	if !ok || e.Offsets[0] < 0 || e.Offsets[1] < e.Offsets[0] {
		return false
	}
	width, known := widths[e.Type]
	return !known || count*width == e.Offsets[1]-e.Offsets[0]
}

// elements multiplies a shape out, or reports false if it is negative or its bytes would overflow.
func elements(shape []int) (int64, bool) {
	count := int64(1)
	for _, n := range shape {
		if n < 0 || n > 0 && count > math.MaxInt64/8/int64(n) {
			return 0, false
		}
		count *= int64(n)
	}
	return count, true
}

func asBytes[T uint16 | float32](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(values[0])))
}
