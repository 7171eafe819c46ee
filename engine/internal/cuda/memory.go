package cuda

// #include "bind.h"
import "C"

import (
	"fmt"
	"slices"
	"unsafe"

	"starling/engine/internal/cpu"
	"starling/engine/internal/device"
)

const (
	stagingBytes = 4 << 20
	scratchBytes = 32 << 20
	// headroom is left to the driver, for graphs and for the kernels that cuBLAS loads as it needs them.
	headroom = 256 << 20
)

// memory is what a gpu has allocated. Every layout is row-major.
type memory struct {
	sizes     map[uintptr]int64
	now, peak int64

	// staging is a ring of pinned host memory, which the card copies from and to while the host
	// goes on. Of the bytes that have been staged in it, queued copies may need all but the first released.
	staging          []byte
	staged, released int

	// scratch holds what passes between the kernels of one operation.
	scratch       uintptr
	scratchFloats int
}

func (g *gpu) startStaging() {
	g.exclusively(func() {
		var host unsafe.Pointer
		if g.check("cuMemHostAlloc", C.cuMemHostAlloc(g.driver.table, &host, stagingBytes, 0)) {
			g.staging = unsafe.Slice((*byte)(host), stagingBytes)
		}
	})
}

func (g *gpu) freeBytes() int64 {
	var free, total C.size_t
	g.check("cuMemGetInfo", C.cuMemGetInfo(g.driver.table, &free, &total))
	if g.card.integrated { // the driver counts the system's file cache as used, though it gives way
		free = C.size_t(cpu.FreeMemory())
	}
	return int64(free) - min(headroom, int64(free)/4)
}

// nearlyFull is false after a kernel's fault, when the driver no longer answers.
func (g *gpu) nearlyFull() bool {
	var free, total C.size_t
	return C.cuMemGetInfo(g.driver.table, &free, &total) == 0 && free < 64<<20
}

// scratchRows is how many rows of a width fit in the scratch, up to a limit.
func (g *gpu) scratchRows(limit, cols int) int {
	if cols > g.scratchFloats {
		g.fail(fmt.Errorf("a row of %d elements is too wide for the GPU's scratch memory", cols))
	}
	return max(1, min(limit, g.scratchFloats/cols))
}

func (g *gpu) scratchTensor(rows, cols int) device.Tensor {
	return device.Tensor{Addr: g.scratch, Type: device.F32, Rows: rows, Cols: cols}
}

func (g *gpu) Size(t device.Tensor) int64 { return int64(t.Len()) * int64(t.Type.Size()) }

func (g *gpu) Alloc(bytes int64) (uintptr, error) {
	bytes = max(bytes, 1)
	var address C.nv_address
	var err error
	g.exclusively(func() { err = g.driver.status("cuMemAlloc", C.cuMemAlloc(g.driver.table, &address, C.size_t(bytes))) })
	if err != nil {
		return 0, fmt.Errorf("allocating %d MiB on %s: %w", (bytes-1)>>20+1, g.info.Name, err)
	}
	if address == 0 {
		return 0, g.err
	}
	g.sizes[uintptr(address)] = bytes
	g.now += bytes
	g.peak = max(g.peak, g.now)
	g.Zero(device.Tensor{Addr: uintptr(address), Type: device.U8, Rows: 1, Cols: int(bytes)})
	return uintptr(address), nil
}

func (g *gpu) mustAlloc(bytes int64) uintptr {
	addr, err := g.Alloc(bytes)
	g.fail(err)
	return addr
}

func (g *gpu) Free(addr uintptr) {
	if addr != 0 {
		g.forgetGraphs()
		g.exclusively(func() { g.free(addr) })
	}
}

func (g *gpu) free(addr uintptr) {
	g.check("cuMemFree", C.cuMemFree(g.driver.table, C.nv_address(addr)))
	g.now -= g.sizes[addr]
	delete(g.sizes, addr)
}

func (g *gpu) Allocated() (now, peak int64) { return g.now, g.peak }

func (g *gpu) Zero(t device.Tensor) {
	if g.err == nil && t.Len() > 0 {
		g.check("cuMemsetD8Async", C.cuMemsetD8Async(g.driver.table, C.nv_address(t.Addr), 0, C.size_t(g.Size(t)), g.stream))
	}
}

func (g *gpu) Copy(to, from []device.Tensor) (sound bool) {
	for i := 0; i < len(to) && g.err == nil; i++ {
		g.check("cuMemcpyDtoDAsync", C.cuMemcpyDtoDAsync(g.driver.table, C.nv_address(to[i].Addr), C.nv_address(from[i].Addr), C.size_t(g.Size(to[i])), g.stream))
	}
	g.wait()
	return g.err == nil
}

// stage lends n bytes of the staging ring, until the card has passed the next mark.
func (g *gpu) stage(n int) []byte {
	if left := stagingBytes - g.staged%stagingBytes; n > left {
		g.staged += left
	}
	if g.staged+n-g.released > stagingBytes {
		g.wait()
	}
	start := g.staged % stagingBytes
	g.staged += n
	return g.staging[start : start+n]
}

// canCopy reports whether host bytes can move to or from t now.
func (g *gpu) canCopy(t device.Tensor, host []byte) bool {
	if g.recording {
		return g.fail(errRecording)
	}
	if int64(len(host)) > g.Size(t) {
		return g.fail(fmt.Errorf("copying %d bytes to or from a tensor of %d", len(host), g.Size(t)))
	}
	return g.err == nil
}

func (g *gpu) Upload(t device.Tensor, src []byte) {
	to := C.nv_address(t.Addr)
	for part := range slices.Chunk(src, stagingBytes) {
		if !g.canCopy(t, src) {
			return
		}
		pinned := g.stage(len(part))
		copy(pinned, part)
		g.check("cuMemcpyHtoDAsync", C.cuMemcpyHtoDAsync(g.driver.table, to, unsafe.Pointer(&pinned[0]), C.size_t(len(part)), g.stream))
		to += C.nv_address(len(part))
	}
}

func (g *gpu) Download(dst []byte, t device.Tensor) { g.StartDownload(dst, t)() }

func (g *gpu) StartDownload(dst []byte, t device.Tensor) (wait func()) {
	var last *mark
	from := C.nv_address(t.Addr)
	for part := range slices.Chunk(dst, stagingBytes) {
		if !g.canCopy(t, dst) {
			break
		}
		pinned := g.stage(len(part))
		g.check("cuMemcpyDtoHAsync", C.cuMemcpyDtoHAsync(g.driver.table, unsafe.Pointer(&pinned[0]), from, C.size_t(len(part)), g.stream))
		last = g.mark(part, pinned)
		from += C.nv_address(len(part))
	}
	return func() { g.waitFor(last) }
}
