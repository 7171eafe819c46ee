package cuda

// #include "bind.h"
import "C"

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unsafe"
)

//go:embed kernels
var kernelFiles embed.FS

// sources are the names and texts of the kernels' files.
var sources = sync.OnceValues(func() (names, texts []string) {
	entries, _ := kernelFiles.ReadDir("kernels") // embedded files cannot fail
	for _, entry := range entries {
		text, _ := kernelFiles.ReadFile("kernels/" + entry.Name())
		names, texts = append(names, entry.Name()), append(texts, string(text))
	}
	return names, texts
})

// A module is a file of kernels with the macros that specialise it.
type module struct {
	file    string
	defines string // such as "HEAD=64 WARPS=4"
}

// A target is what a module is compiled to: a card's machine code, or PTX, which
// the driver translates for a card that is newer than the compiler.
type target struct {
	architecture int
	ptx          bool
}

func (t target) String() string {
	if t.ptx {
		return fmt.Sprintf("compute_%d", t.architecture)
	}
	return fmt.Sprintf("sm_%d", t.architecture)
}

func (c compiler) target(architecture int) (target, error) {
	var count C.int
	if err := c.status("nvrtcGetNumSupportedArchs", C.nvrtcGetNumSupportedArchs(c.table, &count)); err != nil {
		return target{}, err
	}
	supported := make([]C.int, count)
	if err := c.status("nvrtcGetSupportedArchs", C.nvrtcGetSupportedArchs(c.table, unsafe.SliceData(supported))); err != nil {
		return target{}, err
	}
	supported = slices.DeleteFunc(supported, func(a C.int) bool { return int(a) > architecture })
	if len(supported) == 0 || architecture < oldestArchitecture {
		return target{}, fmt.Errorf("the card (sm_%d) is too old for Starling with NVRTC %v", architecture, c.Version)
	}
	best := int(slices.Max(supported))
	return target{best, best != architecture}, nil
}

func (m module) options(t target) []string {
	// Older compilers take a generic lambda for host code unless they are told otherwise.
	options := []string{"--gpu-architecture=" + t.String(), "--std=c++17", "--device-as-default-execution-space"}
	for define := range strings.FieldsSeq(m.defines) {
		options = append(options, "-D"+define)
	}
	return options
}

// compiling makes nodes that start together wait for one compilation, and then find it in the cache.
var compiling sync.Mutex

// image is a module's code, from the cache if it is there.
func (c compiler) image(m module, t target) ([]byte, error) {
	compiling.Lock()
	defer compiling.Unlock()
	names, texts := sources()
	key := sha256.Sum256(fmt.Appendf(nil, "%q", []any{c.Path, c.Version, m.file, m.options(t), names, texts}))
	path := cachePath(fmt.Sprintf("%x.v1", key[:16]))
	if image, ok := readCached(path); ok {
		return image, nil
	}
	image, _, err := c.compile(m, t)
	if err == nil && path != "" {
		_ = writeCached(path, image) // without a cache, every start compiles
	}
	return image, err
}

// cachePath is empty if there is nowhere to keep a cache.
func cachePath(name string) string {
	if folder := os.Getenv("STARLING_CUDA_CACHE"); folder != "" {
		return filepath.Join(folder, name)
	}
	if folder, err := os.UserCacheDir(); err == nil {
		return filepath.Join(folder, "starling", "kernels", name)
	}
	return ""
}

// A cached file is an image and its SHA-256, so a torn one is only a miss.
func readCached(path string) (image []byte, ok bool) {
	file, err := os.ReadFile(path)
	if err != nil || len(file) <= sha256.Size {
		return nil, false
	}
	image = file[:len(file)-sha256.Size]
	sum := sha256.Sum256(image)
	return image, bytes.HasSuffix(file, sum[:])
}

func writeCached(path string, image []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	sum := sha256.Sum256(image)
	return os.WriteFile(path, slices.Concat(image, sum[:]), 0o600)
}

// compile runs NVRTC, and returns its log too.
func (c compiler) compile(m module, t target, extraOptions ...string) (image []byte, log string, err error) {
	names, texts := sources()
	options := append(m.options(t), extraOptions...)
	cNames, cTexts, cOptions := cStrings(names), cStrings(texts), cStrings(options)
	defer freeStrings(slices.Concat(cNames, cTexts, cOptions))

	var program C.nv_handle
	main := slices.Index(names, m.file)
	status := C.nvrtcCreateProgram(c.table, &program, cTexts[main], cNames[main], C.int(len(names)), &cTexts[0], &cNames[0])
	if err := c.status("nvrtcCreateProgram", status); err != nil {
		return nil, "", err
	}
	defer func() {
		err = errors.Join(err, c.status("nvrtcDestroyProgram", C.nvrtcDestroyProgram(c.table, &program)))
	}()

	compileErr := c.status("nvrtcCompileProgram", C.nvrtcCompileProgram(c.table, program, C.int(len(options)), &cOptions[0]))
	text, err := c.read("nvrtcGetProgramLog",
		func(size *C.size_t) C.int { return C.nvrtcGetProgramLogSize(c.table, program, size) },
		func(to *C.char) C.int { return C.nvrtcGetProgramLog(c.table, program, to) })
	log = strings.Trim(string(text), "\x00\n")
	if err := errors.Join(compileErr, err); err != nil {
		return nil, log, fmt.Errorf("compiling %s for %v: %w\n%s", m.file, t, err, log)
	}
	if t.ptx {
		image, err = c.read("nvrtcGetPTX",
			func(size *C.size_t) C.int { return C.nvrtcGetPTXSize(c.table, program, size) },
			func(to *C.char) C.int { return C.nvrtcGetPTX(c.table, program, to) })
	} else {
		image, err = c.read("nvrtcGetCUBIN",
			func(size *C.size_t) C.int { return C.nvrtcGetCUBINSize(c.table, program, size) },
			func(to *C.char) C.int { return C.nvrtcGetCUBIN(c.table, program, to) })
	}
	return image, log, err
}

// read fetches one of a program's results, which NVRTC hands over in two calls.
func (c compiler) read(call string, size func(*C.size_t) C.int, contents func(*C.char) C.int) ([]byte, error) {
	var n C.size_t
	if err := c.status(call+"Size", size(&n)); err != nil || n == 0 {
		return nil, err
	}
	result := make([]byte, n)
	return result, c.status(call, contents((*C.char)(unsafe.Pointer(&result[0]))))
}

func cStrings(texts []string) (pointers []*C.char) {
	for _, text := range texts {
		pointers = append(pointers, C.CString(text))
	}
	return pointers
}

func freeStrings(pointers []*C.char) {
	for _, p := range pointers {
		C.free(unsafe.Pointer(p))
	}
}
