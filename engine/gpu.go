package engine

import (
	"fmt"

	"starling/engine/internal/cuda"
	"starling/engine/internal/device"
)

// GPUs is the number of NVIDIA cards, or zero if the libraries to use them are missing.
func GPUs() int { return cuda.Count() }

// openGPU opens a card, if it agrees with the CPU on a tiny model.
func openGPU(card int, precision string) (device.Device, error) {
	options := cuda.Options{Card: card, Precision: precision}
	gpu, err := cuda.Open(options)
	if err != nil {
		return nil, err
	}
	// The check has a device of its own, so that it leaves nothing on the one that is used.
	probe, err := cuda.Open(options)
	if err == nil {
		_, err = selfCheck(probe)
	}
	if err != nil {
		_ = gpu.Close()
		return nil, fmt.Errorf("%s failed its self-check: %w; --device cpu does without it", gpu.Info().Hardware, err)
	}
	return gpu, nil
}
