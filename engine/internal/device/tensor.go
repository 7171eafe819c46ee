package device

import "unsafe"

// Type is how one element is stored.
type Type int32

// The element types.
const (
	F32 Type = iota
	BF16
	I32
	U8
)

// Size is an element's size in bytes.
func (t Type) Size() int { return [...]int{F32: 4, BF16: 2, I32: 4, U8: 1}[t] }

// Layout is how a tensor's elements are arranged in device memory.
type Layout int32

const (
	// RowMajor tensors are dense, and can be sliced by rows.
	RowMajor Layout = iota
	// Weight is a matrix [outputs, inputs], or its gradient or moments, in
	// whatever order suits the device's products. Upload and Download translate.
	Weight
	// Cache holds one layer's keys or values, [rows, KV heads × head size], in
	// whatever order suits the device's decoding. Only Remember writes it, and
	// rows that it has not written may hold any bits, NaN included.
	Cache
)

// Alignment divides the address of every tensor that is not a slice of rows.
const Alignment = 256

// A Tensor names a matrix in device memory and owns nothing. The zero Tensor
// stands for an optional argument that is absent.
type Tensor struct {
	Addr       uintptr
	Type       Type
	Layout     Layout
	Rows, Cols int
}

// Present reports whether t names any memory.
func (t Tensor) Present() bool { return t.Addr != 0 }

// Len is the number of elements.
func (t Tensor) Len() int { return t.Rows * t.Cols }

// Slice is rows [from, to) of a row-major tensor. An absent tensor stays absent.
func (t Tensor) Slice(from, to int) Tensor {
	if !t.Present() {
		return t
	}
	if t.Layout != RowMajor || from < 0 || from > to || to > t.Rows {
		panic("device: slice outside a row-major tensor")
	}
	t.Addr += uintptr(from * t.Cols * t.Type.Size())
	t.Rows = to - from
	return t
}

// Bytes views host values as the bytes that Upload and Download move.
func Bytes[T float32 | int32 | uint16 | Segment | Sequence](values []T) []byte {
	var element T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(element)))
}
