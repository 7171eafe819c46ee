// Package engine runs a policy: a language model that generates completions,
// scores them and learns from a weight on each token. It reads Hugging Face
// models of the families in docs/models.md, and computes on the CPU
// or an NVIDIA GPU. It holds no learning rule, and knows nothing of tasks or swarms.
package engine

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"starling/engine/internal/device"
	"starling/engine/internal/grammar"
	"starling/engine/internal/model"
)

var (
	// ErrTooLong is wrapped when a prompt or a sequence does not fit the context, or the memory allowed.
	ErrTooLong = model.ErrTooLong
	// ErrNotFinite is wrapped when a gradient is infinite or NaN. The weights are left as they were.
	ErrNotFinite = errors.New("the gradient is not finite")
)

// A Policy is a model, loaded on a device. It is safe for concurrent use: calls
// that need the device take turns.
type Policy struct {
	source
	info Info
	log  *slog.Logger

	queue *queue

	sortOnce sync.Once
	sorted   *grammar.Vocabulary

	mu     turns
	device device.Device
	model  *model.Model
	kept   *model.Generation // the last batch of answers, for the prefix in its cache
	keptAt uint64            // the turn in which it ran

	limit     int64        // the bytes that it may take on its device
	borrowers atomic.Int32 // of its spare memory
}

// Info describes a Policy.
type Info struct {
	Model       string // as it was asked for
	Fingerprint string // identifies the starting weights, wherever they were read from
	Family      string
	Parameters  int64
	Vocabulary  int
	Context     int  // the most tokens in a prompt and its completion: the model's context, if memory allows
	Chat        bool // whether it has a chat template
	Device      string
	Hardware    string
	Precision   string
	Plan        Plan
}

// Info describes the policy as it was loaded.
func (p *Policy) Info() Info { return p.info }

// PeakMemory is the most bytes that the policy has held on its device.
func (p *Policy) PeakMemory() (peak int64) {
	_ = p.run(func() error {
		_, peak = p.device.Allocated()
		return nil
	})
	return peak
}

// Close frees the device, once any save has read what it needs.
func (p *Policy) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.model == nil {
		return nil
	}
	p.model.AwaitReads()
	p.model = nil
	return p.device.Close()
}

// run does work on the device's thread.
func (p *Policy) run(work func() error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.runLocked(work)
}

func (p *Policy) runLocked(work func() error) error {
	if p.model == nil {
		return errors.New("the policy is closed")
	}
	var err error
	// After a device's failure, work goes on with wrong numbers: its own error would mislead.
	if failure := p.device.Run(func() { err = work() }); failure != nil {
		return failure
	}
	return err
}

// retry runs work that can be repeated, in smaller pieces for as long as the device runs out of memory.
func (p *Policy) retry(work func() error) error {
	for {
		err := p.runLocked(work)
		if !errors.Is(err, device.ErrOutOfMemory) {
			return err
		}
		shrunk := false
		if failure := p.device.Run(func() { shrunk = p.model.Shrink() }); failure != nil || !shrunk {
			return err
		}
		p.log.Warn("out of memory; trying again in smaller pieces", "tokens", p.model.Plan().PieceTokens)
	}
}
