package cuda

import (
	"os"
	"testing"

	"starling/engine/internal/cuda/emulator"
	"starling/engine/internal/device"
	"starling/engine/internal/devicetest"
)

// open closes the device with the test, when the emulator also looks for leaks.
func open(t *testing.T, o Options) *gpu {
	t.Helper()
	d, err := Open(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		faulted := d.Run(func() {}) != nil
		if err := d.Close(); err != nil && !faulted {
			t.Error(err)
		}
	})
	return d.(*gpu)
}

// emulated opens the card with the least shared memory of those that default to an operand type.
func emulated(t *testing.T, operand device.Type) *gpu {
	t.Helper()
	emulator.Install(t, map[device.Type]int{device.F32: 75, device.BF16: 86}[operand])
	g := open(t, Options{})
	if g.Info().Operand != operand {
		t.Fatalf("%s chose the operand type %d", g.Info().Hardware, g.Info().Operand)
	}
	return g
}

func TestOperationsOnTheEmulator(t *testing.T) {
	t.Run("f32", func(t *testing.T) { devicetest.Run(t, emulated(t, device.F32)) })
	t.Run("bf16", func(t *testing.T) { devicetest.Run(t, emulated(t, device.BF16)) })
}

func TestOperationsOnACard(t *testing.T) {
	if os.Getenv("STARLING_TEST_GPU") == "" {
		t.Skip("needs a card: set STARLING_TEST_GPU=1")
	}
	for _, precision := range []string{"f32", "auto"} {
		t.Run(precision, func(t *testing.T) { devicetest.Run(t, open(t, Options{Precision: precision})) })
	}
}
