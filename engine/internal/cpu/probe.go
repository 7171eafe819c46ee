package cpu

// #include "kernels.h"
import "C"

import "starling/engine/internal/device"

// multiplyInRegisters keeps every thread multiplying with no memory traffic,
// and returns the floating-point operations done. It needs a page of memory a thread.
func (d *Device) multiplyInRegisters(memory device.Tensor, steps int) (flop float64) {
	runShares(d, d.kernels.peak, &C.probe_args{memory: tensor(memory), steps: C.long(steps)}, steps, d.width())
	flop = float64(2 * steps * C.TILE_ROWS * int(d.kernels.panel) * d.width())
	if d.pairs {
		flop *= 2
	}
	return flop
}

// readAll has the threads read a vector once.
func (d *Device) readAll(memory device.Tensor) {
	run(d, d.kernels.stream, &C.probe_args{memory: tensor(memory)}, memory.Len())
}
