package cuda

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"sync"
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
	for name, operand := range map[string]device.Type{"f32": device.F32, "bf16": device.BF16} {
		t.Run(name, func(t *testing.T) {
			g := emulated(t, operand)
			atStart := maps.Clone(g.kernels)
			devicetest.Run(t, g)
			for k := range g.kernels {
				if k.module == rowModule(operand) && atStart[k] == nil {
					t.Errorf("%s was not loaded at the start", k.name)
				}
			}
		})
	}
}

func TestOperationsOnACard(t *testing.T) {
	if os.Getenv("STARLING_TEST_GPU") == "" {
		t.Skip("needs a card: set STARLING_TEST_GPU=1")
	}
	for _, precision := range []string{"f32", "auto"} {
		t.Run(precision, func(t *testing.T) { devicetest.Run(t, open(t, Options{Precision: precision})) })
		t.Run(precision+"-crowded", func(t *testing.T) { devicetest.Run(t, open(t, Options{Precision: precision, Crowded: true})) })
	}
}

// Real models outgrow the scratch, so products and attention's parts go through it in pieces.
func TestOperationsWithLittleScratch(t *testing.T) {
	for _, operand := range []device.Type{device.F32, device.BF16} {
		g := emulated(t, operand)
		for floats, checks := range map[int][]string{
			1100:  {"Linear/frozen/67x130x72", "LinearBackwardWeight/530x17x18", "AddNorm/layer/70x130", "NormHeads/4-2x64", "Convolve/70x3"},
			2400:  {"Linear/4-bit/9x70x97", "Linear/8-bit/2x9x1650"},
			22000: {"Attend/7-1x32", "Attend/4-2x64"}, // three splits of seven, and one of two
		} {
			if err := g.Run(func() { g.scratch, g.scratchFloats = g.mustAlloc(int64(4*floats)), floats }); err != nil {
				t.Fatal(err)
			}
			for _, name := range checks {
				if err := devicetest.Check(g, name); err != nil {
					t.Errorf("%s: %v", name, err)
				}
			}
		}
	}
}

// The emulator's cards are so small that blocks always take many rows of a decode step.
func TestDecodingOnALargeCard(t *testing.T) {
	g := emulated(t, device.BF16)
	for _, g.card.multiprocessors = range []int{6, 132} {
		for _, name := range []string{"AttendCached/7-1x32", "AttendCached/4-2x64", "AttendCached/window-16"} {
			if err := devicetest.Check(g, name); err != nil {
				t.Errorf("%s on %d multiprocessors: %v", name, g.card.multiprocessors, err)
			}
		}
	}
}

// How a thin product is cut depends on how many multiprocessors there are.
func TestThinProducts(t *testing.T) {
	emulator.Install(t, 90)
	g := open(t, Options{})
	for _, c := range []struct {
		multiprocessors int
		check           string
	}{{2, "3x20x64"}, {2, "21x44x1216"}, {4, "70x160x448"}, {132, "70x160x448"}} {
		g.card.multiprocessors = c.multiprocessors
		events := emulator.Trace(t, func() {
			if err := devicetest.Check(g, "Fused/"+c.check); err != nil {
				t.Errorf("%+v: %v", c, err)
			}
		})
		if slices.ContainsFunc(events, func(e emulator.Event) bool { return e.Name == "gemm" }) {
			t.Errorf("%+v: cuBLAS did a product", c)
		}
	}
}

func TestKernelsStartEarlyOnlyWhereAGraphCanRecordThat(t *testing.T) {
	for _, c := range []struct {
		architecture int
		driver       Version
		want         bool
	}{{89, Version{13, 0}, false}, {90, Version{12, 2}, false}, {90, Version{12, 3}, true}, {120, Version{13, 0}, true}} {
		g := gpu{System: System{Driver: Library{Version: c.driver}}, target: target{architecture: c.architecture}}
		if g.overlaps() != c.want {
			t.Errorf("%+v: got %t", c, !c.want)
		}
	}
}

func TestAGroupReadsItsPromptOnce(t *testing.T) {
	const rows, promptRows = 16, 96
	g, heads := emulated(t, device.BF16), device.Heads{Query: 14, KV: 2, Size: 64} // Qwen2.5-0.5B's
	var sequences []device.Sequence
	for row := range int32(rows) {
		sequences = append(sequences, device.Sequence{
			Prompt: device.Span{Start: row / 8 * promptRows, Len: promptRows},
			Own:    device.Span{Start: 2*promptRows + row*device.CacheBlock, Len: 1},
		})
	}
	events := emulator.Trace(t, func() {
		err := g.Run(func() {
			cache, listed := g.tensor(device.BF16, 512, heads.KV*heads.Size), g.tensor(device.I32, rows, device.SequenceFields)
			g.Upload(listed, device.Bytes(sequences))
			g.AttendCached(g.tensor(device.BF16, rows, heads.Query*heads.Size), g.tensor(device.BF16, rows, heads.Width()),
				cache, cache, listed, device.Arrival{}, heads)
		})
		if err != nil {
			t.Fatal(err)
		}
	})
	want := emulator.Event{Name: "attend_cached", Bytes: 2 * promptRows * 2 * heads.KV * heads.Size * device.BF16.Size()}
	if !slices.Contains(events, want) {
		t.Errorf("the card did %v; want %v: each prompt's keys and values", events, want)
	}
}

// Steps that are each read after the next is queued go round the staging ring, and never wait for all.
func TestTheStagingRingIsReused(t *testing.T) {
	const steps, size = 12, stagingBytes/7 + 1
	g := emulated(t, device.F32)
	events := emulator.Trace(t, func() {
		err := g.Run(func() {
			x, check := g.tensor(device.U8, 1, size), func() {}
			for step := range byte(steps) {
				want, got := bytes.Repeat([]byte{step}, size), make([]byte, size)
				g.Upload(x, want)
				wait := g.StartDownload(got, x)
				check()
				check = func() {
					if wait(); !bytes.Equal(got, want) {
						t.Errorf("step %d came back changed", step)
					}
				}
			}
			check()
		})
		if err != nil {
			t.Fatal(err)
		}
	})
	if idle := slices.Index(events, emulator.Event{Name: "idle"}); idle < 2*steps {
		t.Errorf("the card was idle after %v", events[:idle])
	}
}

func TestAReaderWorksWhileItsDeviceRecordsAStep(t *testing.T) {
	g := emulated(t, device.F32)
	want, got := []int32{1, 2, 3}, make([]int32, 3)
	reader, err := g.OpenReader()
	if err != nil {
		t.Fatal(err)
	}
	failure := g.Run(func() {
		read := device.Tensor{Addr: g.mustAlloc(12), Type: device.I32, Rows: 3, Cols: 1}
		cleared := device.Tensor{Addr: g.mustAlloc(12), Type: device.I32, Rows: 3, Cols: 1}
		g.Upload(read, device.Bytes(want))
		g.wait()
		for range 2 { // the second is recorded
			g.Replay("step", func() {
				g.Zero(cleared)
				done := make(chan error)
				go func() { done <- reader.Read(device.Bytes(got), read) }()
				err = <-done
			})
		}
	})
	if err := errors.Join(failure, err, reader.Close()); err != nil || !slices.Equal(got, want) {
		t.Errorf("the reader gave %v, %v", got, err)
	}
}

func TestCopiesLargerThanTheStagingBuffer(t *testing.T) {
	g := emulated(t, device.F32)
	want, got := make([]byte, 2*stagingBytes+12345), make([]byte, 2*stagingBytes+12345)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	err := g.Run(func() {
		t := g.tensor(device.U8, len(want), 1)
		g.Upload(t.Slice(0, 100), want[:100])
		g.Upload(t.Slice(100, len(want)), want[100:])
		g.Download(got, t)
	})
	if err != nil || !bytes.Equal(got, want) {
		t.Errorf("the bytes changed (%v)", err)
	}
}

func TestAFailureStopsOneRun(t *testing.T) {
	g := emulated(t, device.F32)
	var x device.Tensor
	var got []float32
	err := g.Run(func() {
		x = g.tensor(device.F32, 1, 1)
		device.UploadFloats(g, x, []float32{7})
		if _, err := g.Alloc(1 << 40); !errors.Is(err, device.ErrOutOfMemory) || g.err != nil {
			t.Errorf("a huge allocation gave %v, and left %v", err, g.err)
		}
		g.launch("missing", grid{})
		g.Zero(x)
	})
	wantError(t, err, "cuda:0: cuModuleGetFunction missing")
	if err := g.Run(func() { got = device.DownloadFloats(g, x) }); err != nil || got[0] != 7 {
		t.Errorf("the next run read %v, %v; want 7", got, err)
	}
	if err := errors.Join(g.Close(), g.Close()); err != nil {
		t.Error(err)
	}
	wantError(t, g.Run(func() { t.Error("a closed device ran") }), "closed")
}

func TestAVagueFailureOfCUBLASOnAFullCardIsOutOfMemory(t *testing.T) {
	g := emulated(t, device.F32)
	var x, out device.Tensor
	if err := g.Run(func() { x, out = g.tensor(device.F32, 1, 1), g.tensor(device.F32, 1, 1) }); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name string
		work func()
		want bool
	}{
		{"with room", func() { g.checkBLAS("cublasGemmEx", 13) }, false},
		{"on a full card", func() { emulator.SetMemory(t, g.now-1); g.Linear(out, x, x, device.Tensor{}, false) }, true},
		{"a bad argument on a full card", func() { g.Linear(x, x, x, device.Tensor{}, false) }, false},
		{"in a recording", func() { g.record(func() { g.Linear(out, x, x, device.Tensor{}, false) }) }, false},
	} {
		if err := g.Run(c.work); err == nil || errors.Is(err, device.ErrOutOfMemory) != c.want {
			t.Errorf("%s: got %v", c.name, err)
		}
	}
}

// replays runs a step that adds 1 to a total, and returns the total and how often the step's code ran.
func replays(g *gpu, times int, between func(turn int)) (total float32, calls int, err error) {
	err = g.Run(func() {
		one, sum := g.tensor(device.F32, 1, 1), g.tensor(device.F32, 1, 1)
		device.UploadFloats(g, one, []float32{1})
		for turn := range times {
			between(turn)
			g.Replay(sum, func() {
				calls++
				g.Linear(sum, one, one, device.Tensor{}, true)
			})
		}
		total = device.DownloadFloats(g, sum)[0]
	})
	return total, calls, err
}

func TestStepsAreReplayedAsGraphs(t *testing.T) {
	g := emulated(t, device.F32)
	for _, c := range []struct {
		name    string
		between func(turn int)
		calls   int
	}{
		{"run, recorded, then replayed", func(int) {}, 2},
		{"recorded again after Free", func(turn int) {
			if turn == 4 {
				g.Free(g.mustAlloc(4))
			}
		}, 4},
		{"run directly on a card with no room for a graph", func(turn int) {
			if turn == 0 {
				g.forgetGraphs()
				emulator.SetMemory(t, g.now)
			}
		}, 1 + 2*7},
	} {
		if total, calls, err := replays(g, 8, c.between); err != nil || total != 8 || calls != c.calls {
			t.Errorf("%s: the total is %g after %d calls (%v); want 8 after %d", c.name, total, calls, err, c.calls)
		}
	}
}

func TestARecordedStepMayOnlyQueue(t *testing.T) {
	g := emulated(t, device.F32)
	for key, step := range map[string]func(){
		"Alloc":  func() { g.mustAlloc(4) },
		"Upload": func() { g.Upload(g.scratchTensor(1, 1), make([]byte, 4)) },
	} {
		wantError(t, g.Run(func() { g.Replay(key, step); g.Replay(key, step) }), errRecording.Error())
	}
}

// Closing a device waits for its whole card, which would spoil another's recording.
func TestDevicesShareCards(t *testing.T) {
	emulator.Install(t, 75, 75)
	var nodes sync.WaitGroup
	for node := range 6 {
		nodes.Go(func() {
			d, err := Open(Options{Card: node % 2})
			if err != nil {
				t.Error(err)
				return
			}
			for range 5 * (node + 1) {
				if total, _, err := replays(d.(*gpu), 3, func(int) { runtime.Gosched() }); err != nil || total != 3 {
					t.Errorf("node %d: the total is %g (%v)", node, total, err)
				}
			}
			if err := d.Close(); err != nil {
				t.Error(err)
			}
		})
	}
	nodes.Wait()
}
