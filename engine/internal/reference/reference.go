// Package reference is the tests' oracle: a device that computes each operation
// in float64, as plainly as it can be written, and rounds only when it stores.
package reference

import (
	"fmt"
	"math"
	"sync"

	"starling/engine/internal/device"
)

// Device keeps every layout row-major in host memory.
type Device struct {
	operand device.Type

	mu        sync.Mutex
	mapping   sync.RWMutex       // guards blocks, in which a reader looks too
	blocks    map[uintptr][]byte // by address >> blockBits
	last      uintptr
	now, peak int64
}

// An address is a block's number, then an offset of blockBits bits.
const blockBits = 40

var _ device.Device = (*Device)(nil)

// Open returns an empty device whose operands have the given type.
func Open(operand device.Type) *Device {
	return &Device{operand: operand, blocks: map[uintptr][]byte{}}
}

func (d *Device) Info() device.Info {
	return device.Info{Name: "reference", Hardware: "float64", Operand: d.operand, Free: 1 << blockBits, PieceTokens: 512, LateBias: true}
}

func (d *Device) Run(work func()) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	work()
	return nil
}

func (d *Device) Replay(_ any, step func()) { step() }

func (d *Device) Close() error { return nil }

func (d *Device) Size(t device.Tensor) int64 { return int64(t.Len() * t.Type.Size()) }

func (d *Device) Alloc(bytes int64) (uintptr, error) {
	d.mapping.Lock()
	defer d.mapping.Unlock()
	d.last++
	d.blocks[d.last] = make([]byte, bytes)
	d.now += bytes
	d.peak = max(d.peak, d.now)
	return d.last << blockBits, nil
}

func (d *Device) Free(addr uintptr) {
	d.mapping.Lock()
	defer d.mapping.Unlock()
	d.now -= int64(len(d.blocks[addr>>blockBits]))
	delete(d.blocks, addr>>blockBits)
}

func (d *Device) Allocated() (now, peak int64) { return d.now, d.peak }

func (d *Device) Upload(t device.Tensor, src []byte) { copy(d.bytes(t), src) }

func (d *Device) Download(dst []byte, t device.Tensor) { copy(dst, d.bytes(t)) }

func (d *Device) StartDownload(dst []byte, t device.Tensor) (wait func()) {
	d.Download(dst, t)
	return func() {}
}

func (d *Device) Zero(t device.Tensor) { clear(d.bytes(t)) }

func (d *Device) Copy(to, from []device.Tensor) bool {
	for i := range to {
		copy(d.bytes(to[i]), d.bytes(from[i]))
	}
	return true
}

func (d *Device) OpenReader() (device.Reader, error) { return reader{d}, nil }

type reader struct{ *Device }

func (r reader) Read(dst []byte, t device.Tensor) error {
	r.Download(dst, t)
	return nil
}

func (d *Device) bytes(t device.Tensor) []byte {
	d.mapping.RLock()
	defer d.mapping.RUnlock()
	block, offset := d.blocks[t.Addr>>blockBits], int64(t.Addr&(1<<blockBits-1))
	if offset+d.Size(t) > int64(len(block)) {
		panic(fmt.Sprintf("reference: %+v lies outside its allocation", t))
	}
	return block[offset : offset+d.Size(t)]
}

// A matrix is a tensor's values, a slice a row.
type matrix [][]float64

func zeros(t device.Tensor) matrix {
	m := make(matrix, t.Rows)
	for i := range m {
		m[i] = make([]float64, t.Cols)
	}
	return m
}

// rowOf is one row of a row-major tensor, as a tensor that Memory takes even if t is some columns of another.
func rowOf(t device.Tensor, i int) device.Tensor {
	t = t.Slice(i, i+1)
	t.Stride = 0
	return t
}

// load reads a tensor of real numbers.
func (d *Device) load(t device.Tensor) matrix {
	m := zeros(t)
	if t.Stride != 0 {
		for i := range m {
			m[i] = d.vector(rowOf(t, i), t.Cols)
		}
		return m
	}
	for i, x := range device.DownloadFloats(d, t) {
		m[i/t.Cols][i%t.Cols] = float64(x)
	}
	return m
}

// start is what an operation adds its result to: t's values, or zeros.
func (d *Device) start(t device.Tensor, add bool) matrix {
	if add {
		return d.load(t)
	}
	return zeros(t)
}

// vector reads a tensor of n elements, which are zeros if it is absent.
func (d *Device) vector(t device.Tensor, n int) []float64 {
	v := make([]float64, n)
	if t.Present() {
		for i, x := range device.DownloadFloats(d, t) {
			v[i] = float64(x)
		}
	}
	return v
}

// store rounds rows into t, unless it is absent.
func (d *Device) store(t device.Tensor, rows ...[]float64) {
	if !t.Present() {
		return
	}
	if t.Stride != 0 {
		for i := range rows {
			d.store(rowOf(t, i), rows[i])
		}
		return
	}
	values := make([]float32, 0, t.Len())
	for _, row := range rows {
		for _, x := range row {
			values = append(values, float32(x))
		}
	}
	device.UploadFloats(d, t, values)
}

// records reads an I32 tensor, a record a row.
func records[T int32 | device.Segment | device.Sequence | device.Run](d *Device, t device.Tensor) []T {
	values := make([]T, t.Rows)
	d.Download(device.Bytes(values), t)
	return values
}

func dot(a, b []float64) (sum float64) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

// addScaled does y += a·x.
func addScaled(y []float64, a float64, x []float64) {
	for i := range y {
		y[i] += a * x[i]
	}
}

// logSumExp is log Σ exp(x).
func logSumExp(x []float64) float64 {
	largest, sum := math.Inf(-1), 0.0
	for _, v := range x {
		largest = max(largest, v)
	}
	for _, v := range x {
		sum += math.Exp(v - largest)
	}
	return largest + math.Log(sum)
}
