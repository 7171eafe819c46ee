package cpu

// #include "kernels.h"
import "C"

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"starling/engine/internal/device"
)

// pathVariable names the fastest path that may be used, to compare paths or to avoid one.
const pathVariable = "STARLING_CPU_KERNELS"

// A path is the kernels compiled for one instruction set.
type path struct {
	name    string
	kernels *C.kernels
	pairs   bool
}

func runnable() []path {
	return slices.DeleteFunc([]path{
		{"avx512bf16", C.kernels_avx512bf16(), true},
		{"avx512vnni", C.kernels_avx512vnni(), false},
		{"avx512", C.kernels_avx512(), false},
		{"avx2", C.kernels_avx2(), false},
		{"dotprod", C.kernels_dotprod(), false},
		{"portable", C.kernels_portable(), false},
	}, func(p path) bool { return p.kernels == nil })
}

// Paths names the kernel paths that this processor can run, newest instructions first.
func Paths() []string {
	var names []string
	for _, p := range runnable() {
		names = append(names, p.name)
	}
	return names
}

func fastestPath() string {
	if C.pairs_are_slow() {
		return "avx512vnni"
	}
	return Paths()[0]
}

// FastestOperand is BF16 only where the processor has instructions for it. Where
// those are too slow to use, decoding still gains by reading half the bytes.
func FastestOperand() device.Type {
	if cmp.Or(os.Getenv(pathVariable), Paths()[0]) == "avx512bf16" {
		return device.BF16
	}
	return device.F32
}

// choosePath returns the named path or, if that cannot take the operand, the next.
func choosePath(name string, operand device.Type) (path, error) {
	names := Paths()
	name = cmp.Or(name, os.Getenv(pathVariable), fastestPath())
	i := slices.Index(names, name)
	if i < 0 {
		return path{}, fmt.Errorf("this processor has no %q kernels; set %s to one of %s", name, pathVariable, strings.Join(names, ", "))
	}
	paths := runnable()
	if paths[i].pairs && operand != device.BF16 {
		i++
	}
	return paths[i], nil
}
