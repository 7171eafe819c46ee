package engine

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"starling/engine/internal/cpu"
	"starling/engine/internal/cuda"
	"starling/engine/internal/device"
)

var precisionNames = map[device.Type]string{device.F32: "f32", device.BF16: "bf16"}

func openDevice(o Options) (device.Device, error) {
	operand := cpu.FastestOperand()
	switch o.Precision {
	case "", "auto":
		o.Precision = "auto"
	case "f32":
		operand = device.F32
	case "bf16":
		operand = device.BF16
	default:
		return nil, fmt.Errorf("unknown precision %q; use auto, f32 or bf16", o.Precision)
	}

	switch o.Device {
	case "cpu":
	case "", "auto":
		gpu, err := openGPU(0, o.Precision)
		if err == nil {
			return gpu, nil
		}
		if !errors.Is(err, cuda.ErrNoCard) {
			o.Log.Warn("using the CPU, because the GPU cannot be used", "cause", err)
		}
	case "cuda":
		return openGPU(0, o.Precision)
	default:
		number, ok := strings.CutPrefix(o.Device, "cuda:")
		card, err := strconv.ParseUint(number, 10, 16)
		if !ok || err != nil {
			return nil, fmt.Errorf("unknown device %q; use auto, cpu, cuda or cuda:N", o.Device)
		}
		return openGPU(int(card), o.Precision)
	}
	return cpu.Open(cpu.Options{Threads: o.Threads, Operand: operand})
}
