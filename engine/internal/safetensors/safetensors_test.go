package safetensors_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"starling/engine/internal/fixture"
	"starling/engine/internal/safetensors"
)

func file(header, data string) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + data
}

func vector(name string, values ...float32) safetensors.Tensor {
	return safetensors.Tensor{Name: name, Shape: []int{len(values)}, Values: func() ([]float32, error) { return values, nil }}
}

func written(t *testing.T, tensors ...safetensors.Tensor) string {
	t.Helper()
	var out strings.Builder
	if err := safetensors.Write(&out, tensors); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func single(contents string) map[string]string {
	return map[string]string{safetensors.SingleFile: contents}
}

func open(t *testing.T, files map[string]string) *safetensors.Reader {
	t.Helper()
	r, err := safetensors.Open(fixture.Folder(t, "", files))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.Close() })
	return r
}

func TestNarrowTypesWidenExactly(t *testing.T) {
	const repeats = 50_000 // more than one buffer's worth
	inf := float32(math.Inf(1))
	for kind, c := range map[string]struct {
		bytes string
		want  []float32
	}{
		"BF16": {"\x80\x3f\x20\xc0\x80\x7f", []float32{1, -2.5, inf}},
		"F16":  {"\x00\x3c\x01\x00\x00\xfc", []float32{1, 0x1p-24, -inf}},
	} {
		header := fmt.Sprintf(`{"w": {"dtype": %q, "shape": [%d, 3], "data_offsets": [0, %d]}}`, kind, repeats, 6*repeats)
		got := make([]float32, 3*repeats)
		err := open(t, single(file(header, strings.Repeat(c.bytes, repeats)))).Read("w", got)
		if err != nil || !slices.Equal(got, slices.Repeat(c.want, repeats)) {
			t.Errorf("%s: got %v…, %v", kind, got[:3], err)
		}
	}
}

func TestShardsReadLikeOneFile(t *testing.T) {
	a, b := vector("a", 1, 2, 3), vector("b", 4, 5)
	sharded := open(t, map[string]string{
		safetensors.IndexFile: `{"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}`,
		"1.safetensors":       written(t, a),
		"2.safetensors":       written(t, b),
	})
	got := make([]float32, 2)
	if err := sharded.Read("b", got); err != nil || !slices.Equal(got, []float32{4, 5}) || !slices.Equal(sharded.Names(), []string{"a", "b"}) {
		t.Errorf("got %v, %v of %v", got, err, sharded.Names())
	}
	fingerprint := func(r *safetensors.Reader) string {
		f, err := r.Fingerprint()
		if err != nil {
			t.Fatal(err)
		}
		return f
	}
	if fingerprint(sharded) != fingerprint(open(t, single(written(t, b, a)))) {
		t.Error("sharding changed the fingerprint")
	}
	if fingerprint(sharded) == fingerprint(open(t, single(written(t, a, vector("b", 4, 6))))) {
		t.Error("other weights have the same fingerprint")
	}
}

func TestEveryTruncationIsNamed(t *testing.T) {
	whole := written(t, vector("a", 1, 2, 3))
	for n := range len(whole) {
		_, err := safetensors.Open(fixture.Folder(t, "", single(whole[:n])))
		if err == nil || !strings.Contains(err.Error(), "is truncated") {
			t.Fatalf("%d of %d bytes: got %v", n, len(whole), err)
		}
	}
}

func TestDamagedFoldersAreRefused(t *testing.T) {
	entry := func(shape, offsets string) map[string]string {
		return single(file(`{"w": {"dtype": "F32", "shape": `+shape+`, "data_offsets": `+offsets+`}}`, "12345678"))
	}
	index := func(shards string) map[string]string {
		one := written(t, vector("a", 1))
		return map[string]string{safetensors.IndexFile: `{"weight_map": {` + shards + `}}`, "1": one, "2": one}
	}
	for _, c := range []struct {
		files map[string]string
		want  string
	}{
		{map[string]string{"pytorch_model.bin": ""}, "only safetensors"},
		{single("version https://git-lfs.github.com/spec/v1\n"), "Git LFS"},
		{single("<!DOCTYPE html>"), "not a safetensors file"},
		{single(file("[1]", "")), "damaged header"},
		{entry("[3]", "[0, 8]"), "damaged header"},
		{entry("[-1, -2]", "[0, 8]"), "damaged header"},
		{entry("[2]", "[-8, 0]"), "damaged header"},
		{entry("[4611686018427387904, 4]", "[0, 0]"), "damaged header"},
		{entry("[2]", "[9223372036854775799, 9223372036854775807]"), "truncated"},
		{index(``), "lists no tensors"},
		{index(`"a": "3"`), "is missing"},
		{index(`"a": "../1"`), "outside"},
		{index(`"a": "1", "b": "2"`), "in both"},
	} {
		if _, err := safetensors.Open(fixture.Folder(t, "", c.files)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.files, err, c.want)
		}
	}
}

func TestReadChecksWhatIsAsked(t *testing.T) {
	r := open(t, single(file(`{"int": {"dtype": "I8", "shape": [4], "data_offsets": [0, 4]},
		"short": {"dtype": "F32", "shape": [1], "data_offsets": [4, 8]}}`, "12345678")))
	for name, want := range map[string]string{"int": `"I8"`, "short": "shape [1]", "other": "no tensor"} {
		if err := r.Read(name, make([]float32, 4)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}
