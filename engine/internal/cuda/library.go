package cuda

// #cgo linux LDFLAGS: -ldl
// #include "bind.h"
import "C"

import (
	"errors"
	"fmt"
	"path/filepath"
	"unsafe"

	"starling/engine/internal/device"
)

// A Library is one of NVIDIA's, as it was found.
type Library struct {
	Path    string // a bare name if the system's loader found it; empty if it is missing
	Version Version
}

// Version is a CUDA release.
type Version struct{ Major, Minor int }

func (v Version) String() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

// A binding is an open library. It is never closed: NVIDIA's libraries start threads.
type binding struct {
	Library
	table *C.nv_table
}

type (
	driver   struct{ binding }
	compiler struct{ binding }
	blas     struct{ binding }
)

// dlopen opens a library after its companions, which it will ask for by name alone.
func dlopen(path string, companions ...string) (unsafe.Pointer, error) {
	if filepath.IsAbs(path) {
		for _, pattern := range companions {
			for _, companion := range glob(filepath.Dir(path), pattern) {
				_, _ = dlopen(companion) // if it is needed, the library's own error says so
			}
		}
	}
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	var problem *C.char
	if library := C.nv_open(name, &problem); library != nil {
		return library, nil
	}
	defer C.free(unsafe.Pointer(problem))
	return nil, errors.New(C.GoString(problem))
}

func newBinding(path string) binding { return binding{Library{Path: path}, new(C.nv_table)} }

func (b binding) complete(missing *C.char) error {
	if missing != nil {
		return fmt.Errorf("%s is too old: it lacks %s", b.Path, C.GoString(missing))
	}
	return nil
}

func openDriver(path string) (driver, error) {
	library, err := dlopen(path)
	if err != nil {
		return driver{}, err
	}
	d := driver{newBinding(path)}
	if err := d.complete(C.nv_bind_driver(d.table, library)); err != nil {
		return driver{}, err
	}
	var version C.int
	err = d.status("cuDriverGetVersion", C.cuDriverGetVersion(d.table, &version))
	d.Version = Version{int(version) / 1000, int(version) % 1000 / 10}
	return d, err
}

func openCompiler(path string, major int) (compiler, error) {
	library, err := dlopen(path, fmt.Sprintf("libnvrtc-builtins.so.%d.*", major))
	if err != nil {
		return compiler{}, err
	}
	c := compiler{newBinding(path)}
	if err := c.complete(C.nv_bind_nvrtc(c.table, library)); err != nil {
		return compiler{}, err
	}
	var v [2]C.int
	err = c.status("nvrtcVersion", C.nvrtcVersion(c.table, &v[0], &v[1]))
	c.Version = Version{int(v[0]), int(v[1])}
	return c, err
}

func openBLAS(path string, major int) (blas, error) {
	library, err := dlopen(path, fmt.Sprintf("libcublasLt.so.%d", major))
	if err != nil {
		return blas{}, err
	}
	b := blas{newBinding(path)}
	if err := b.complete(C.nv_bind_cublas(b.table, library)); err != nil {
		return blas{}, err
	}
	var v [2]C.int
	err = errors.Join(
		b.status("cublasGetProperty", C.cublasGetProperty(b.table, C.NV_MAJOR_VERSION, &v[0])),
		b.status("cublasGetProperty", C.cublasGetProperty(b.table, C.NV_MINOR_VERSION, &v[1])))
	b.Version = Version{int(v[0]), int(v[1])}
	return b, err
}

func (d driver) status(call string, status C.int) error {
	switch status {
	case 0:
		return nil
	case C.NV_CUDA_ERROR_OUT_OF_MEMORY:
		return fmt.Errorf("%s: %w", call, device.ErrOutOfMemory)
	}
	var text *C.char // stays nil for a status that the driver doesn't know
	C.cuGetErrorString(d.table, status, &text)
	return fmt.Errorf("%s: %s (CUDA error %d)", call, C.GoString(text), status)
}

func (c compiler) status(call string, status C.int) error {
	if status == 0 {
		return nil
	}
	return fmt.Errorf("%s: %s", call, C.GoString(C.nvrtcGetErrorString(c.table, status)))
}

func (b blas) status(call string, status C.int) error {
	switch status {
	case 0:
		return nil
	case C.NV_CUBLAS_STATUS_ALLOC_FAILED:
		return fmt.Errorf("%s: %w", call, device.ErrOutOfMemory)
	}
	return fmt.Errorf("%s: %s", call, C.GoString(C.cublasGetStatusString(b.table, status)))
}

// cards starts the driver and describes what it sees.
func (d driver) cards() ([]Card, error) {
	status := C.cuInit(d.table, 0)
	if status == C.NV_CUDA_ERROR_NO_DEVICE {
		return nil, nil
	}
	var count C.int
	err := d.status("cuInit", status)
	if err == nil {
		err = d.status("cuDeviceGetCount", C.cuDeviceGetCount(d.table, &count))
	}
	cards := make([]Card, count)
	for i := 0; i < len(cards) && err == nil; i++ {
		cards[i], err = d.card(i)
	}
	return cards, err
}

func (d driver) card(ordinal int) (Card, error) {
	var handle C.int
	if err := d.status("cuDeviceGet", C.cuDeviceGet(d.table, &handle, C.int(ordinal))); err != nil {
		return Card{}, err
	}
	var name [256]C.char
	var memory C.size_t
	err := errors.Join(
		d.status("cuDeviceGetName", C.cuDeviceGetName(d.table, &name[0], C.int(len(name)), handle)),
		d.status("cuDeviceTotalMem", C.cuDeviceTotalMem(d.table, &memory, handle)))
	attribute := func(which C.int) int {
		var value C.int
		err = errors.Join(err, d.status("cuDeviceGetAttribute", C.cuDeviceGetAttribute(d.table, &value, which, handle)))
		return int(value)
	}
	card := Card{
		Name:   C.GoString(&name[0]),
		Memory: int64(memory),
		Architecture: 10*attribute(C.NV_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
			attribute(C.NV_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
		multiprocessors: attribute(C.NV_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
		sharedBytes:     max(attribute(C.NV_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN), defaultSharedBytes),
		integrated:      attribute(C.NV_CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0,
		handle:          int(handle),
	}
	return card, err
}
