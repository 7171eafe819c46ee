package engine

import (
	"errors"

	"starling/engine/internal/device"
)

// GPUs is the number of cards.
func GPUs() int { return 0 }

func openGPU(int, string) (device.Device, error) { return nil, errors.New("this build has no CUDA") }
