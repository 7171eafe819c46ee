package cpu

/*
#include <string.h>
#include "kernels.h"
static void read_plain(void *to, uintptr_t from, size_t bytes) { memcpy(to, (const void *)from, bytes); }
*/
import "C"

import (
	"fmt"
	"runtime"
	"unsafe"

	"starling/engine/internal/device"
)

// A reader works on its caller's thread alone, and leaves the device's threads to training.
type reader struct {
	kernels *C.kernels
	pool    *C.pool
}

// OpenReader implements device.Device.
func (d *Device) OpenReader() (device.Reader, error) {
	pool := C.pool_open(1)
	if pool == nil {
		return nil, fmt.Errorf("%w: a reader's pool", device.ErrOutOfMemory)
	}
	return reader{d.kernels, pool}, nil
}

func (r reader) Read(dst []byte, t device.Tensor) error {
	if t.Layout != device.Weight {
		C.read_plain(unsafe.Pointer(&dst[0]), C.uintptr_t(t.Addr), C.size_t(min(len(dst), t.Len()*t.Type.Size())))
		return nil
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	C.pool_run(r.pool, r.kernels.arrange, unsafe.Pointer(arrangement(&pinner, t, dst, false)), 1, 1) // it takes no scratch, so cannot fail
	return nil
}

func (r reader) Close() error {
	C.pool_close(r.pool)
	return nil
}
