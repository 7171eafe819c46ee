package cuda

// #include "bind.h"
import "C"

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"regexp"
	"unsafe"

	"starling/engine/internal/device"
)

type kernel struct {
	module module
	name   string
}

// A grid is a launch's shape.
type grid struct {
	blocks      [3]int // a zero counts as one
	threads     int
	sharedBytes int
	early       bool // the kernel awaits earlier ones itself; see ptx.cuh
}

func (g grid) awaiting() grid {
	g.early = true
	return g
}

const (
	warpSize = 32
	// defaultSharedBytes is what a kernel may use without asking first.
	defaultSharedBytes = 48 << 10
)

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// blocksOf gives each block enough whole warps for a quad of cols a thread, up to
// a limit, and the word of shared memory a warp that reductions need.
func blocksOf(blocks, cols, limit int) grid {
	warps := ceilDiv(min(ceilDiv(cols, 4), limit), warpSize)
	return grid{blocks: [3]int{blocks}, threads: warps * warpSize, sharedBytes: 4 * warps}
}

// blockPerRow suits a kernel that reduces each of t's rows.
func blockPerRow(t device.Tensor) grid { return blocksOf(t.Rows, t.Cols, 256) }

// threadPerQuad suits a kernel that treats t's elements alone.
func threadPerQuad(t device.Tensor) grid {
	g := blockPerRow(t)
	g.blocks[1] = ceilDiv(t.Cols, 4*g.threads)
	return g
}

func operandDefine(operand device.Type) string {
	if operand == device.BF16 {
		return "OPERAND_BF16=1"
	}
	return "OPERAND_BF16=0"
}

func rowModule(operand device.Type) module { return module{"rows.cu", operandDefine(operand)} }

// load compiles a module for the card at its first use.
func (g *gpu) load(m module) C.nv_handle {
	if handle, ok := g.modules[m]; ok || g.err != nil {
		return handle
	}
	image, err := g.compiler.image(m, g.target)
	if !g.fail(err) {
		return nil
	}
	g.exclusively(func() {
		var handle C.nv_handle
		if g.check("cuModuleLoadData", C.cuModuleLoadData(g.driver.table, &handle, unsafe.Pointer(&image[0]))) {
			g.modules[m] = handle
		}
	})
	return g.modules[m]
}

// function looks a kernel up, and allows it all the shared memory that a block may have.
func (g *gpu) function(k kernel) C.nv_handle {
	if handle, ok := g.kernels[k]; ok {
		return handle
	}
	module := g.load(k.module)
	g.exclusively(func() {
		name := C.CString(k.name)
		defer C.free(unsafe.Pointer(name))
		var handle C.nv_handle
		if g.err != nil || !g.check("cuModuleGetFunction "+k.name, C.cuModuleGetFunction(g.driver.table, &handle, module, name)) {
			return
		}
		if g.card.sharedBytes == defaultSharedBytes || g.check("cuFuncSetAttribute "+k.name,
			C.cuFuncSetAttribute(g.driver.table, handle, C.NV_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, C.int(g.card.sharedBytes))) {
			g.kernels[k] = handle
		}
	})
	return g.kernels[k]
}

var kernelDefinition = regexp.MustCompile(`(?m)^KERNEL\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\(`)

// loadRowKernels puts their code on the card now. The driver would wait until each
// is looked up, and a card with no room for AdamW's would fail a step that cannot be retried.
func (g *gpu) loadRowKernels() {
	names, texts := sources()
	for i, text := range texts {
		if path.Ext(names[i]) == ".cu" { // a module of its own
			continue
		}
		for _, definition := range kernelDefinition.FindAllStringSubmatch(text, -1) {
			g.function(kernel{rowModule(g.info.Operand), definition[1]})
		}
	}
}

// launch queues a kernel of the row module.
func (g *gpu) launch(name string, shape grid, arguments ...any) {
	g.launchKernel(kernel{rowModule(g.info.Operand), name}, shape, arguments...)
}

func (g *gpu) launchKernel(k kernel, shape grid, arguments ...any) {
	function := g.function(k)
	if g.err != nil {
		return
	}
	launch := C.nv_launch{threads: C.uint(shape.threads), shared_bytes: C.uint(shape.sharedBytes), count: C.uint(len(arguments))}
	if shape.early && g.step == underWay && g.overlaps() {
		launch.early = 1
	}
	if g.step == beginning {
		g.step = underWay
	}
	for i, blocks := range shape.blocks {
		launch.grid[i] = C.uint(max(blocks, 1))
	}
	for i, argument := range arguments {
		for j, word := range words(argument) {
			launch.arguments[i].words[j] = C.uint(word)
		}
	}
	if status := C.nv_launch_kernel(g.driver.table, function, g.stream, launch); status != 0 {
		g.check("cuLaunchKernelEx "+k.name, status)
	}
}

// words lays an argument out as its kernel's parameter is, on a little-endian host.
func words(argument any) [4]uint32 {
	switch a := argument.(type) {
	case device.Tensor:
		if !a.Present() {
			return [4]uint32{}
		}
		return [4]uint32{uint32(a.Addr), uint32(uint64(a.Addr) >> 32), uint32(a.Rows), uint32(a.RowStride())}
	case device.Heads:
		return [4]uint32{uint32(a.Query), uint32(a.KV), uint32(a.Size), uint32(cmp.Or(a.Window, 1<<30))}
	case device.Delta:
		return [4]uint32{uint32(a.KeyHeads), uint32(a.ValueHeads), uint32(a.KeySize), uint32(a.ValueSize)}
	case [3]float32:
		return [4]uint32{math.Float32bits(a[0]), math.Float32bits(a[1]), math.Float32bits(a[2])}
	case float32:
		return [4]uint32{math.Float32bits(a)}
	case int:
		return [4]uint32{uint32(a)}
	case bool:
		if a {
			return [4]uint32{1}
		}
		return [4]uint32{}
	}
	panic(fmt.Sprintf("cuda: a kernel cannot take a %T", argument))
}

// typed names the variant of a kernel that suits t's type.
func typed(name string, t device.Tensor) string {
	if t.Type == device.BF16 {
		return name + "_bf16"
	}
	return name + "_f32"
}
