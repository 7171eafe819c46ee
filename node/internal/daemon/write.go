package daemon

import (
	"io"
	"time"

	"starling/engine"
)

// A write is a checkpoint that goes to the disk while training goes on.
type write struct {
	began time.Time
	done  chan struct{}

	// These may be read once done is closed.
	ended time.Time
	err   error
}

// startWrite has store write the policy's tensors as they are now. It does so once an earlier write has ended,
// so that a crash finds the home's files as if each had been written at once.
func startWrite(policy *engine.Policy, optimizer bool, earlier *write, store func(tensors func(io.Writer) error) error) *write {
	w := &write{began: time.Now(), done: make(chan struct{})}
	err := policy.StartSave(optimizer, func(tensors func(io.Writer) error) {
		earlier.wait()
		w.end(store(tensors))
	})
	if err != nil {
		w.end(err)
	}
	return w
}

func endedWrite(err error) *write {
	w := &write{began: time.Now(), done: make(chan struct{})}
	w.end(err)
	return w
}

func (w *write) end(err error) {
	w.ended, w.err = time.Now(), err
	close(w.done)
}

func (w *write) wait() {
	if w != nil {
		<-w.done
	}
}

// hasResult reports whether there is a write, and it has ended.
func (w *write) hasResult() bool {
	if w == nil {
		return false
	}
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}
