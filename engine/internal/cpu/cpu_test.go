package cpu

import (
	"testing"

	"starling/engine/internal/device"
	"starling/engine/internal/devicetest"
)

func open(t testing.TB, o Options) *Device {
	t.Helper()
	d, err := Open(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func TestOperationsOnEveryPath(t *testing.T) {
	for _, path := range runnable() {
		for name, operand := range map[string]device.Type{"f32": device.F32, "bf16": device.BF16} {
			if path.pairs && operand == device.F32 {
				continue
			}
			t.Run(path.name+"/"+name, func(t *testing.T) {
				devicetest.Run(t, open(t, Options{Path: path.name, Operand: operand}))
			})
		}
	}
}
