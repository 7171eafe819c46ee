package engine

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"starling/engine/internal/cpu"
)

// Save writes the trained weights and, if asked, the optimizer's state, in a
// form that does not depend on the device. It adds no checksum.
func (p *Policy) Save(w io.Writer, optimizer bool) error {
	written := make(chan error, 1)
	if err := p.StartSave(optimizer, func(write func(io.Writer) error) { written <- write(w) }); err != nil {
		return err
	}
	return <-written
}

// StartSave returns at once, and calls save on a new goroutine. The function that save is given writes, once,
// what Save would write now, while the policy goes on generating and learning.
//
// An Update that comes before all is written copies the rest into spare memory. It waits for the writing only as far
// as that memory is too small. Restore and Close wait for all of it. So save must not wait for any call of the policy.
func (p *Policy) StartSave(optimizer bool, save func(write func(io.Writer) error)) error {
	return p.run(func() error {
		bits := 0
		if p.info.Plan.LoRARank > 0 {
			bits = p.info.Plan.BaseBits
		}
		snapshot := p.model.Snapshot(p.origin(p.ownHead, bits), optimizer)
		go func() {
			if save(snapshot.Write); snapshot.End() {
				_ = p.run(func() error { p.model.FreeCopies(); return nil }) // a closed policy has freed them
			}
		}()
		return nil
	})
}

// roomForCopies is how many bytes an unfinished save may take. It is half of what the memory
// allowed has to spare, which leaves the other half to a server's buffers and to the rest of the program.
func (p *Policy) roomForCopies() int64 {
	if p.borrowers.Load() > 0 {
		return 0
	}
	held, _ := p.device.Allocated()
	spare := p.limit - max(held, p.info.Plan.Bytes)
	if p.info.Device == "cpu" {
		spare = min(spare-(p.info.Plan.HostBytes-p.info.Plan.Bytes), cpu.FreeMemory())
	}
	return spare / 2
}

// LendSpareMemory keeps saves out of the memory that the plan leaves over, until takeBack is called,
// so that another policy can be loaded into it.
func (p *Policy) LendSpareMemory() (takeBack func()) {
	p.borrowers.Add(1)
	_ = p.run(func() error { p.model.AwaitCopies(); return nil }) // a closed policy holds none
	return func() { p.borrowers.Add(-1) }
}

// Restore reads what a policy of the same fingerprint saved. Adapters need the same LoRA rank and the same
// bits under them; whole weights become the frozen base of a policy with adapters.
// After an error the weights are undefined.
func (p *Policy) Restore(r io.Reader) error {
	if err := p.run(func() error { return p.model.Restore(r, p.acceptOrigin) }); err != nil {
		return fmt.Errorf("restoring the saved policy: %w", err)
	}
	return nil
}

// origin identifies the weights that training started from, as they were read.
func (p *Policy) origin(ownHead bool, baseBits int) [32]byte {
	name := p.fingerprint
	if ownHead {
		name += " with its own head"
	}
	if baseBits != 0 {
		name += fmt.Sprintf(" in %d bits", baseBits)
	}
	return sha256.Sum256([]byte(name))
}

func (p *Policy) acceptOrigin(origin [32]byte, adapters bool) error {
	// The first release tied every model whose config.json said so. What it trained goes on that way.
	if p.ownHead && origin == p.origin(false, 0) {
		p.model.Tie()
		p.ownHead, p.config.Tied = false, true
	}
	for _, bits := range []int{0, 8, 4} {
		if origin != p.origin(p.ownHead, bits) {
			continue
		}
		if adapters && bits != p.info.Plan.BaseBits {
			return fmt.Errorf("its adapters were trained on other bits; load the model with --base-bits %d", cmp.Or(bits, 16))
		}
		return nil
	}
	return errors.New("it was trained from other weights than this model's")
}
