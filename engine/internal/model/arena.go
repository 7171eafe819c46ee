package model

import "starling/engine/internal/device"

// An arena lays tensors out one after another. Laying them out at a made-up
// address first measures them, so a plan and its allocation cannot disagree.
type arena struct {
	memory device.Memory
	base   uintptr
	used   int64
}

func measuring(memory device.Memory) *arena { return &arena{memory: memory, base: device.Alignment} }

func (a *arena) place(t device.Tensor) device.Tensor {
	t.Addr = a.base + uintptr(a.used)
	a.used += roundUp(a.memory.Size(t), device.Alignment)
	return t
}

func (a *arena) matrix(kind device.Type, rows, cols int) device.Tensor {
	return a.place(device.Tensor{Type: kind, Rows: rows, Cols: cols})
}

func roundUp[N int | int64](n, size N) N { return (n + size - 1) / size * size }
