package safetensors

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/x448/float16"

	"starling/engine/internal/jsonfile"
)

// A model folder holds either a single file or an index of shards.
const (
	SingleFile = "model.safetensors"
	IndexFile  = "model.safetensors.index.json"
)

// Reader reads a model's tensors by name. It is safe for concurrent use.
type Reader struct {
	files   []*os.File
	tensors map[string]tensor
}

// Files names the weight files that a model folder should hold.
func Files(dir string) ([]string, error) {
	if _, err := os.Stat(filepath.Join(dir, SingleFile)); err == nil {
		return []string{SingleFile}, nil
	}
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	path := filepath.Join(dir, IndexFile)
	switch err := jsonfile.Read(path, &index); {
	case errors.Is(err, os.ErrNotExist):
		return nil, fmt.Errorf("%s has no %s: only safetensors weights are read, so convert others with transformers' save_pretrained", dir, SingleFile)
	case err != nil:
		return nil, err
	case len(index.WeightMap) == 0:
		return nil, fmt.Errorf("%s lists no tensors: download it again", path)
	}
	shards := slices.Compact(slices.Sorted(maps.Values(index.WeightMap)))
	for _, shard := range shards {
		if !filepath.IsLocal(shard) {
			return nil, fmt.Errorf("%s names %q, which is outside the model's folder", path, shard)
		}
	}
	return shards, nil
}

// Open reads and checks the headers of a model folder's weights.
func Open(dir string) (*Reader, error) {
	names, err := Files(dir)
	if err != nil {
		return nil, err
	}
	r := &Reader{tensors: map[string]tensor{}}
	for _, name := range names {
		if err := r.add(filepath.Join(dir, name)); err != nil {
			return nil, errors.Join(err, r.Close())
		}
	}
	return r, nil
}

// OpenFile reads and checks the header of one file.
func OpenFile(path string) (*Reader, error) {
	if _, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("%w; only safetensors weights are read", err)
	}
	r := &Reader{tensors: map[string]tensor{}}
	if err := r.add(path); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Reader) add(path string) error {
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("the shard %s is missing: download it again", path)
	} else if err != nil {
		return err
	}
	r.files = append(r.files, file)
	tensors, err := readHeader(file)
	if err != nil {
		return fmt.Errorf("%s %w: delete it and download it again", path, err)
	}
	for name, t := range tensors {
		if other, ok := r.tensors[name]; ok {
			return fmt.Errorf("tensor %q is in both %s and %s", name, other.file.Name(), path)
		}
		r.tensors[name] = t
	}
	return nil
}

// Names lists the tensors, sorted.
func (r *Reader) Names() []string { return slices.Sorted(maps.Keys(r.tensors)) }

// Shape returns a tensor's dimensions, and whether there is such a tensor.
func (r *Reader) Shape(name string) ([]int, bool) {
	t, ok := r.tensors[name]
	return slices.Clone(t.Shape), ok
}

// Read fills dst with a tensor's values, which must be exactly as many.
func (r *Reader) Read(name string, dst []float32) error {
	t, ok := r.tensors[name]
	if !ok {
		return fmt.Errorf("the weights have no tensor %q", name)
	}
	width, ok := widths[t.Type]
	if !ok {
		return fmt.Errorf("tensor %q is of type %q: only F32, F16 and BF16 are supported, so use an unquantized model", name, t.Type)
	}
	if t.size != width*int64(len(dst)) {
		return fmt.Errorf("tensor %q has shape %v, not %d values", name, t.Shape, len(dst))
	}
	if t.Type == "F32" {
		return t.readAt(asBytes(dst), 0)
	}

	const chunk = 64 << 10 // values; stays in the processor's cache between the read and the conversion
	buffer := make([]uint16, min(chunk, len(dst)))
	var offset int64
	for wide := range slices.Chunk(dst, chunk) {
		narrow := buffer[:len(wide)]
		if err := t.readAt(asBytes(narrow), offset); err != nil {
			return err
		}
		offset += width * int64(len(wide))
		if t.Type == "BF16" {
			for i, bits := range narrow {
				wide[i] = math.Float32frombits(uint32(bits) << 16)
			}
		} else {
			for i, bits := range narrow {
				wide[i] = float16.Frombits(bits).Float32()
			}
		}
	}
	return nil
}

// ReadBF16 is Read for a tensor that is stored in bfloat16, which it leaves in that type.
func (r *Reader) ReadBF16(name string, dst []uint16) error {
	t, ok := r.tensors[name]
	if !ok || t.Type != "BF16" || t.size != 2*int64(len(dst)) {
		return fmt.Errorf("the weights have no tensor %q of %d bfloat16 values", name, len(dst))
	}
	return t.readAt(asBytes(dst), 0)
}

func (t tensor) readAt(dst []byte, offset int64) error {
	if _, err := t.file.ReadAt(dst, t.start+offset); err != nil {
		return fmt.Errorf("reading %s: %w", t.file.Name(), err)
	}
	return nil
}

// Fingerprint tells one model's weights from another's, however they are sharded. It hashes each tensor's name, type,
// shape and a few evenly spaced samples, so it is an identifier and no checksum.
func (r *Reader) Fingerprint() (string, error) {
	const samples, sampleSize = 4, 1024
	hash := sha256.New()
	buffer := make([]byte, sampleSize)
	for _, name := range r.Names() {
		t := r.tensors[name]
		hash.Write(fmt.Appendf(nil, "%q %s %v\n", name, t.Type, t.Shape))
		sample := buffer[:min(sampleSize, t.size)]
		for i := range int64(samples) {
			if err := t.readAt(sample, i*(t.size-int64(len(sample)))/(samples-1)); err != nil {
				return "", err
			}
			hash.Write(sample)
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:16]), nil
}

// Close releases the files.
func (r *Reader) Close() error {
	var err error
	for _, file := range r.files {
		err = errors.Join(err, file.Close())
	}
	return err
}

// IsBF16 reports whether every matrix is stored in bfloat16.
func (r *Reader) IsBF16() bool {
	for _, t := range r.tensors {
		if len(t.Shape) == 2 && t.Type != "BF16" {
			return false
		}
	}
	return true
}
