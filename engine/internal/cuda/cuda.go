// Package cuda runs the engine on an NVIDIA card. The driver, NVRTC and cuBLAS
// are opened at run time, and the kernels are compiled for the card at first use,
// so building needs no toolkit.
package cuda

// #include "bind.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"starling/engine/internal/device"
)

// Options choose a card and its operand type.
type Options struct {
	Card      int
	Precision string // "f32" or "bf16"; "" or "auto" is bf16 if the card has it
	// Crowded cuts the work as for one multiprocessor, so that a small check takes the paths of a large batch.
	Crowded bool
}

// contextWide keeps calls that may wait on a whole card, such as freeing memory,
// away from the recording of a graph by another device, which they would spoil.
var contextWide sync.Mutex

// A gpu is one stream of work on a card. Several may share a card.
type gpu struct {
	System
	card   Card
	target target
	info   device.Info

	running sync.Mutex
	err     error // the first failure of this Run
	context C.nv_handle
	stream  C.nv_handle
	cublas  C.nv_handle

	memory
	marks
	modules   map[module]C.nv_handle
	kernels   map[kernel]C.nv_handle
	graphs    map[any]C.nv_handle // nil for a step that has run once
	recording bool
	step      progress
}

var errClosed = errors.New("the GPU is closed")

// Open prepares a card. Its error says what is missing, and how to mend that.
func Open(o Options) (device.Device, error) {
	s := Find()
	if s.Problem != nil {
		return nil, s.Problem
	}
	if o.Card < 0 || o.Card >= len(s.Cards) {
		return nil, fmt.Errorf("there is no cuda:%d: this machine's cards are numbered 0 to %d", o.Card, len(s.Cards)-1)
	}
	card := s.Cards[o.Card]
	if o.Crowded {
		card.multiprocessors = 1
	}
	target, err := s.compiler.target(card.Architecture)
	if err != nil {
		return nil, err
	}
	operand, err := operandType(o.Precision, card)
	if err != nil {
		return nil, err
	}
	g := &gpu{
		System: s, card: card, target: target,
		info: device.Info{
			Name:          fmt.Sprintf("cuda:%d", o.Card),
			Hardware:      fmt.Sprintf("%s (sm_%d)", card.Name, card.Architecture),
			Operand:       operand,
			PieceTokens:   8192,
			Sequences:     2 * card.multiprocessors, // about where a step's arithmetic takes as long as reading the weights
			DecodeBatches: []int{1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024},
			Queued:        true,
			LateBias:      true,
		},
		memory:  memory{sizes: map[uintptr]int64{}},
		modules: map[module]C.nv_handle{}, kernels: map[kernel]C.nv_handle{}, graphs: map[any]C.nv_handle{},
	}
	if card.Architecture < 70 { // whose blocks cannot have more than 48 KiB of shared memory
		g.info.LongestHead = 128
	}
	if err := g.open(g.startComputing); err != nil {
		return nil, err
	}
	return g, nil
}

// open gives g a stream of its own on its card, and then runs start.
func (g *gpu) open(start func()) error {
	var context C.nv_handle
	if err := g.driver.status("cuDevicePrimaryCtxRetain", C.cuDevicePrimaryCtxRetain(g.driver.table, &context, C.int(g.card.handle))); err != nil {
		return err
	}
	g.context = context
	err := g.Run(func() {
		var stream C.nv_handle
		if g.check("cuStreamCreate", C.cuStreamCreate(g.driver.table, &stream, C.NV_CU_STREAM_NON_BLOCKING)) {
			g.stream = stream
			g.startMarks()
			g.startStaging()
			start()
		}
	})
	if err != nil {
		_ = g.Close() // the failure to start says more
	}
	return err
}

// A reader is a second stream on a card, which only downloads.
type reader struct{ *gpu }

func (g *gpu) OpenReader() (device.Reader, error) {
	r := reader{&gpu{System: g.System, card: g.card, info: g.info}}
	if err := r.open(func() {}); err != nil {
		return nil, err
	}
	return r, nil
}

func (r reader) Read(dst []byte, t device.Tensor) error {
	return r.Run(func() { r.StartDownload(dst, t) })
}

func operandType(precision string, card Card) (device.Type, error) {
	hasBF16 := card.Architecture >= firstBF16
	switch cmp.Or(precision, "auto") {
	case "auto":
		if hasBF16 {
			return device.BF16, nil
		}
		return device.F32, nil
	case "f32":
		return device.F32, nil
	case "bf16":
		if hasBF16 {
			return device.BF16, nil
		}
		return 0, fmt.Errorf("%s (sm_%d) has no bf16, which came with sm_80; use --precision f32", card.Name, card.Architecture)
	}
	return 0, fmt.Errorf("unknown precision %q; use auto, f32 or bf16", precision)
}

func (g *gpu) startComputing() {
	g.scratch, g.scratchFloats = g.mustAlloc(scratchBytes), scratchBytes/4
	g.startBLAS()
	g.loadRowKernels()
	g.info.Free = g.freeBytes()
}

func (g *gpu) Info() device.Info { return g.info }

// Run locks the caller to its thread meanwhile, because CUDA keeps the current card and any recording by thread.
func (g *gpu) Run(work func()) error {
	g.running.Lock()
	defer g.running.Unlock()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if g.context == nil {
		return errClosed
	}
	g.err = nil
	if g.check("cuCtxSetCurrent", C.cuCtxSetCurrent(g.driver.table, g.context)) {
		work()
		g.wait()
	}
	return g.err
}

// fail notes an error, unless it is nil, and reports whether this Run is still sound.
func (g *gpu) fail(err error) (sound bool) {
	if err != nil && g.err == nil {
		g.err = fmt.Errorf("%s: %w", g.info.Name, err)
	}
	return g.err == nil
}

// check notes the status of a call to the driver, and reports whether that call succeeded.
func (g *gpu) check(call string, status C.int) bool {
	g.fail(g.driver.status(call, status))
	return status == 0
}

// exclusively makes a call that no graph's recording may overlap.
func (g *gpu) exclusively(call func()) {
	if g.recording {
		g.fail(errRecording)
		return
	}
	contextWide.Lock()
	defer contextWide.Unlock()
	call()
}

func (g *gpu) Close() error {
	err := g.Run(func() {
		g.forgetGraphs()
		g.exclusively(g.release)
	})
	if errors.Is(err, errClosed) {
		return nil
	}
	return err
}

func (g *gpu) release() {
	table := g.driver.table
	if g.cublas != nil {
		g.fail(g.blas.status("cublasDestroy", C.cublasDestroy(g.blas.table, g.cublas)))
	}
	for _, module := range g.modules {
		g.check("cuModuleUnload", C.cuModuleUnload(table, module))
	}
	for addr := range g.sizes {
		g.free(addr)
	}
	if g.staging != nil {
		g.check("cuMemFreeHost", C.cuMemFreeHost(table, unsafe.Pointer(&g.staging[0])))
	}
	for _, event := range g.events {
		g.check("cuEventDestroy", C.cuEventDestroy(table, event))
	}
	if g.stream != nil {
		g.check("cuStreamDestroy", C.cuStreamDestroy(table, g.stream))
	}
	g.check("cuDevicePrimaryCtxRelease", C.cuDevicePrimaryCtxRelease(table, C.int(g.card.handle)))
	g.context, g.stream, g.staging = nil, nil, nil
}
