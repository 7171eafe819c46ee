package engine

import (
	"bytes"
	"errors"
	"io"
	"os"
	"testing"
	"testing/synctest"

	"starling/engine/internal/cuda/emulator"
	"starling/engine/internal/fixture"
)

// A slowSave writes only as many tensors as the test has allowed.
type slowSave struct {
	bytes.Buffer
	allowed chan struct{} // a signal for each write; closed for all
	done    chan error
}

func startSlowSave(t *testing.T, p *Policy, optimizer bool) *slowSave {
	s := &slowSave{allowed: make(chan struct{}), done: make(chan error, 1)}
	if err := p.StartSave(optimizer, func(write func(io.Writer) error) { s.done <- write(s) }); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *slowSave) Write(data []byte) (int, error) {
	<-s.allowed
	return s.Buffer.Write(data)
}

func (s *slowSave) finish(t *testing.T, want []byte) {
	t.Helper()
	close(s.allowed)
	if err := <-s.done; err != nil || !bytes.Equal(s.Bytes(), want) {
		t.Errorf("the save does not hold the policy as it was when the save began (%v)", err)
	}
}

func takeStep(t *testing.T, p *Policy, seed uint64) {
	if report, err := p.Update(t.Context(), raggedGroups(seed, 2), Step{Rate: 1e-2}); err != nil || !report.Stepped {
		t.Errorf("the update gave %+v, %v", report, err)
	}
}

func heldBytes(p *Policy) (held int64) {
	_ = p.run(func() error { held, _ = p.device.Allocated(); return nil })
	return held
}

func TestASaveHoldsTheWeightsThatItBeganWith(t *testing.T) {
	for name, o := range map[string]Options{"f32": {}, "bf16": {Precision: "bf16"}, "LoRA": {LoRARank: 4}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				o.Model, o.Threads = fixture.LoadModel(t, "llama").Dir, 1
				p, undisturbed := onCPU(t, o), onCPU(t, o)
				takeStep(t, p, 1)
				first, held := savedState(t, p, true), heldBytes(p)
				early := startSlowSave(t, p, true)
				for range 4 {
					early.allowed <- struct{}{}
				}
				takeStep(t, p, 1)
				second := savedState(t, p, false)
				late := startSlowSave(t, p, false)
				takeStep(t, p, 1)
				early.finish(t, first)
				late.finish(t, second)
				if synctest.Wait(); heldBytes(p) != held {
					t.Errorf("the policy holds %d bytes after the saves, and held %d before", heldBytes(p), held)
				}
				for range 3 {
					takeStep(t, undisturbed, 1)
				}
				if !bytes.Equal(savedState(t, p, true), savedState(t, undisturbed, true)) {
					t.Error("saving changed the training")
				}
			})
		})
	}
}

func TestASaveStaysWithinTheMemoryAllowed(t *testing.T) {
	for _, lent := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			o := Options{Model: fixture.LoadModel(t, "llama").Dir, Threads: 1, Workload: Workload{2, 2, 40, 8}}
			roomy := onCPU(t, o)
			size := int64(len(savedState(t, roomy, true)))
			o.MaxMemory = roomy.Info().Plan.HostBytes + size // half of which is for copies
			p := onCPU(t, o)
			takeStep(t, p, 1)
			want, before := savedState(t, p, true), p.PeakMemory()
			if lent {
				defer p.LendSpareMemory()()
			}
			save, stepped := startSlowSave(t, p, true), make(chan struct{})
			go func() { takeStep(t, p, 1); close(stepped) }()
			for synctest.Wait(); !isClosed(stepped); synctest.Wait() {
				save.allowed <- struct{}{}
			}
			grown, left := p.PeakMemory()-before, size-int64(save.Len())
			if lent && grown != 0 || !lent && (grown > size/2 || left < size/4) {
				t.Errorf("lent %v: of %d bytes, %d were copied, and %d were unwritten at the step", lent, size, grown, left)
			}
			save.finish(t, want)
		})
	}
}

func isClosed(signal chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func TestRestoreAndCloseWaitForASave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := onCPU(t, Options{Model: fixture.LoadModel(t, "llama").Dir, Threads: 1})
		start := savedState(t, p, false)
		takeStep(t, p, 1)
		for _, change := range []func() error{func() error { return p.Restore(bytes.NewReader(start)) }, p.Close} {
			want, changed := savedState(t, p, true), make(chan error)
			save := startSlowSave(t, p, true)
			go func() { changed <- change() }()
			synctest.Wait()
			save.finish(t, want)
			if err := <-changed; err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestASaveThatFailsOrNeverWritesHoldsNothingUp(t *testing.T) {
	p := onCPU(t, Options{Model: fixture.LoadModel(t, "llama").Dir})
	defer p.LendSpareMemory()()
	_, full := io.Pipe()
	_ = full.Close()
	if err := p.Save(full, true); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("saving to a closed pipe gave %v", err)
	}
	if err := p.StartSave(true, func(func(io.Writer) error) {}); err != nil {
		t.Fatal(err)
	}
	takeStep(t, p, 1)
}

func TestGPUWaitsOnceForASave(t *testing.T) {
	onGPUs(t, func(t *testing.T, precision string) {
		emulator.SkipChecks(t)
		p, _, err := loadLogged(t, Options{Model: fixture.LoadModel(t, "llama").Dir}, openUnchecked(precision))
		if err != nil {
			t.Fatal(err)
		}
		takeStep(t, p, 1)
		count := func(work func()) map[string]int {
			counts := map[string]int{}
			for _, event := range emulator.Trace(t, work) {
				counts[event.Name]++
			}
			return counts
		}
		plain := count(func() { takeStep(t, p, 1) })
		want, got := savedState(t, p, true), new(bytes.Buffer)
		begin, written := make(chan struct{}), make(chan error)
		if err := p.StartSave(true, func(write func(io.Writer) error) { <-begin; written <- write(got) }); err != nil {
			t.Fatal(err)
		}
		saving := count(func() { takeStep(t, p, 1) })
		close(begin)
		takeStep(t, p, 2) // beside the reader's stream
		if err := <-written; err != nil || !bytes.Equal(got.Bytes(), want) {
			t.Errorf("the save does not hold the policy as it was when the save began (%v)", err)
		}
		if os.Getenv("STARLING_TEST_GPU") == "" && (saving["copy"] < 20 || saving["idle"] != plain["idle"]+1 || saving["download"] != plain["download"]) {
			t.Errorf("an update did %v, and with a save unwritten %v", plain, saving)
		}
	})
}
