package cpu

// #include "kernels.h"
import "C"

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"starling/engine/internal/device"
)

// A block is memory mapped outside Go's heap, so that the collector neither scans nor counts it.
type block []byte

type memory struct {
	blocks     map[uintptr]block
	held, peak int64
	spare      uintptr // scratch space that a kernel's shares have in common
}

// Size implements device.Memory.
func (d *Device) Size(t device.Tensor) int64 {
	elements := t.Len()
	switch t.Layout {
	case device.Weight:
		inputs := roundUp(t.Cols, 2)
		if t.Type == device.I8 {
			inputs = ceilDiv(t.Cols, device.RoundedBlock) * (device.RoundedBlock + device.F32.Size())
		}
		elements = roundUp(t.Rows, int(d.kernels.panel)) * inputs
	case device.Cache:
		elements += 2 * device.CacheBlock // the last row is read in whole vectors
	}
	return int64(elements * t.Type.Size())
}

// Alloc implements device.Memory.
func (d *Device) Alloc(bytes int64) (uintptr, error) {
	pages := C.pages_map(C.size_t(bytes))
	if pages == nil {
		return 0, fmt.Errorf("%w: the system refused %d MB", device.ErrOutOfMemory, bytes/1e6)
	}
	d.blocks[uintptr(pages)] = unsafe.Slice((*byte)(pages), bytes)
	mapped.Add(bytes)
	d.held += bytes
	d.peak = max(d.peak, d.held)
	return uintptr(pages), nil
}

// Free implements device.Memory.
func (d *Device) Free(addr uintptr) {
	if b, ok := d.blocks[addr]; ok {
		C.pages_unmap(unsafe.Pointer(&b[0]), C.size_t(len(b)))
		mapped.Add(-int64(len(b)))
		d.held -= int64(len(b))
		delete(d.blocks, addr)
	}
}

// Allocated implements device.Memory.
func (d *Device) Allocated() (now, peak int64) {
	scratch := int64(C.pool_scratch_bytes(d.pool))
	return d.held + scratch, d.peak + scratch
}

// bytes is the memory that t names.
func (d *Device) bytes(t device.Tensor) []byte {
	for addr, b := range d.blocks {
		if offset := t.Addr - addr; t.Addr >= addr && offset < uintptr(len(b)) {
			return b[offset:][:d.Size(t)]
		}
	}
	panic("cpu: tensor outside allocated memory")
}

// Upload implements device.Memory.
func (d *Device) Upload(t device.Tensor, src []byte) {
	if t.Layout == device.Weight {
		d.arrange(t, src, true)
	} else {
		copy(d.bytes(t), src)
	}
}

// Download implements device.Memory.
func (d *Device) Download(dst []byte, t device.Tensor) {
	if t.Layout == device.Weight {
		d.arrange(t, dst, false)
	} else if d.err == nil {
		copy(dst, d.bytes(t))
	}
}

// StartDownload implements device.Memory.
func (d *Device) StartDownload(dst []byte, t device.Tensor) (wait func()) {
	d.Download(dst, t)
	return func() {}
}

// Zero implements device.Memory.
func (d *Device) Zero(t device.Tensor) { clear(d.bytes(t)) }

// Copy implements device.Memory. Every thread takes part, since most of the time goes to faulting in fresh pages.
func (d *Device) Copy(to, from []device.Tensor) (sound bool) {
	var threads sync.WaitGroup
	var taken atomic.Int64
	for range d.width() {
		threads.Go(func() {
			for i := taken.Add(1) - 1; i < int64(len(to)); i = taken.Add(1) - 1 {
				copy(d.bytes(to[i]), d.bytes(from[i]))
			}
		})
	}
	threads.Wait()
	return d.err == nil
}

// arrange moves a weight between row-major host memory and its panels.
func (d *Device) arrange(weight device.Tensor, host []byte, upload bool) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	run(d, d.kernels.arrange, arrangement(&pinner, weight, host, upload), weight.Len())
}

func arrangement(pinner *runtime.Pinner, weight device.Tensor, host []byte, upload bool) *C.arrange_args {
	host = host[:weight.Len()*weight.Type.Size()]
	pinner.Pin(&host[0])
	plain := device.Tensor{Addr: uintptr(unsafe.Pointer(&host[0])), Type: weight.Type, Rows: weight.Rows, Cols: weight.Cols}
	return &C.arrange_args{weight: tensor(weight), plain: tensor(plain), upload: C.bool(upload)}
}

// scratch returns an F32 tensor that is good until the next call.
func (d *Device) scratch(rows, cols int) device.Tensor {
	t := device.Tensor{Type: device.F32, Rows: rows, Cols: cols}
	if size := d.Size(t); size > int64(len(d.blocks[d.spare])) && d.err == nil {
		d.Free(d.spare)
		d.spare, d.err = d.Alloc(size + size/4)
	}
	t.Addr = d.spare
	return t
}
