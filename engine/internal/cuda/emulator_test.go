package cuda

import (
	"bytes"
	"strings"
	"testing"

	"starling/engine/internal/cuda/emulator"
	"starling/engine/internal/device"
	"starling/engine/internal/devicetest"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v; want an error about %q", err, text)
	}
}

func TestEmulatorCatchesPlantedFaults(t *testing.T) {
	emulator.Thorough(t)
	for _, c := range []struct{ name, text, replacement, check, want string }{
		{"a write past a tensor", "int row = blockIdx.x, id = ids.at(row)", "d_table.at(d_table.rows) = 0; int row = blockIdx.x, id = ids.at(row)",
			"Embed/7x13", "a write out of bounds in embed_backward"},
		{"a read past a tensor", "base + lane() < ids.rows && ", "", "Embed/7x13", "a read out of bounds in embed_backward"},
		{"a write past shared memory", "partial[threadIdx.x] = sum", "partial[threadIdx.x + 1] = sum", "SumSquares/1x13", "a write out of bounds"},
		{"a misaligned vector", " && reinterpret_cast<size_t>(data) % (4 * sizeof(T)) == 0", "", "Activate/gelu/7x13", "misaligned"},
		{"no barrier before a read", "__syncthreads(); // every warp's part", "//", "AddNorm/rms/5x1096", "a race on shared memory"},
		{"no barrier before a write", "__syncthreads(); // no warp still", "//", "Attend/flat", "a race on shared memory in attend"},
		{"no barrier in a warp", "__syncwarp(); // every lane", "//", "AttendCached/long", "a race on shared memory"},
		{"two blocks with one new key", "!is_query && blockIdx.z == 0", "!is_query", "AttendCached/18-1x8", "a race on global memory"},
		{"a barrier in a branch", "partial[threadIdx.x] = sum;", "if (warp() > 0) { return; } partial[threadIdx.x] = sum;",
			"LinearBackwardWeight/131x47x24", "a barrier that some threads miss"},
		{"two blocks with one sum", "if (other < row) return;", "", "Embed/70x130", "a race on global memory"},
		{"an input that is not awaited", "  await_earlier_kernels();\n  UNROLL for (int turn", "UNROLL for (int turn",
			"Fused/3x20x64", "a race on global memory in thin_product"},
		{"a batch that is not waited for", "<WEIGHTS_AHEAD - 1>", "<WEIGHTS_AHEAD>", "Fused/3x20x64", "= NaN"},
		{"a copy that is not waited for", "  finish_copies();\n  __syncthreads(); // every", "__syncthreads(); //", "Attend/flat", "= NaN"},
		{"shared memory that is not written", "*reinterpret_cast<uint4 *>(row + col) = {};", "", "Attend/one-row", "= NaN"},
	} {
		t.Run(c.name, func(t *testing.T) {
			emulator.Plant(t, c.text, c.replacement)
			emulator.Install(t, 90)
			wantError(t, devicetest.Check(open(t, Options{}), c.check), c.want)
		})
	}
}

// tensor fails the Run if there is no room.
func (g *gpu) tensor(kind device.Type, rows, cols int) device.Tensor {
	t := device.Tensor{Type: kind, Rows: rows, Cols: cols}
	t.Addr = g.mustAlloc(g.Size(t))
	return t
}

func TestEmulatorEnforcesNVIDIAsRules(t *testing.T) {
	var x, y, narrow device.Tensor
	activate := func(shape grid, arguments ...any) func(*gpu) {
		return func(g *gpu) { g.launch("activate", shape, append([]any{y, x, x, 4, 1}, arguments...)...) }
	}
	// inCapture goes around the device's own refusals, to reach the driver.
	inCapture := func(step func(*gpu)) func(*gpu) {
		return func(g *gpu) {
			g.capture(func() {
				g.recording = false
				step(g)
			})
		}
	}
	for want, misuse := range map[string]func(*gpu){
		"the grid is outside":       activate(grid{blocks: [3]int{1, 65536}, threads: 32}),
		"the block is outside":      activate(grid{threads: 1056}),
		"than the launch bounds":    activate(grid{threads: 512}),
		"than the card has":         func(g *gpu) { clear(g.kernels); g.card.sharedBytes++; activate(grid{threads: 32})(g) },
		"too many parameters":       activate(grid{threads: 32}, 1),
		"than the kernel is":        activate(grid{threads: 32, sharedBytes: 65 << 10}),
		"waiting for a stream":      inCapture((*gpu).wait),
		"during a capture":          inCapture(func(g *gpu) { g.mustAlloc(4) }),
		"already being captured":    inCapture(func(g *gpu) { g.capture(func() {}); g.wait() }),
		"a leading dimension":       func(g *gpu) { g.multiply(view{Tensor: y, stride: 3}, whole(x), whole(x), false) },
		"no such combination":       func(g *gpu) { g.multiply(whole(y), whole(x), whole(narrow), false) },
		"bfloat16 needs sm_80":      func(g *gpu) { g.multiply(whole(y), whole(narrow), whole(narrow), false) },
		"overlaps an operand":       func(g *gpu) { g.multiply(whole(x), whole(x), whole(y), false) },
		"out of bounds of the card": func(g *gpu) { g.multiply(view{Tensor: y, stride: 5}, whole(x), whole(x), false) },
	} {
		t.Run(want, func(t *testing.T) {
			g := emulated(t, device.F32)
			wantError(t, g.Run(func() {
				x, y, narrow = g.tensor(device.F32, 4, 4), g.tensor(device.F32, 4, 4), g.tensor(device.BF16, 4, 4)
				misuse(g)
			}), want)
		})
	}
}

func TestEmulatorPoisonsFreshMemory(t *testing.T) {
	g, got := emulated(t, device.F32), make([]byte, 64)
	err := g.Run(func() {
		g.err = errClosed // so that Alloc does not zero it
		fresh := g.tensor(device.U8, 1, len(got))
		g.err = nil
		g.Download(got, fresh)
	})
	if err != nil || bytes.Count(got, []byte{0xff}) != len(got) {
		t.Errorf("got %x, %v", got, err)
	}
}

func TestACardWithUnifiedMemoryHasWhatTheSystemHas(t *testing.T) {
	const driversFigure = 64 << 20
	emulator.SetMemory(t, driversFigure)
	t.Setenv("EMULATED_INTEGRATED", "1")
	emulator.Install(t, 121)
	if info := open(t, Options{}).Info(); info.Free <= driversFigure {
		t.Errorf("got %+v", info)
	}
}
