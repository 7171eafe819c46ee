package model

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"

	"starling/engine/internal/device"
)

// A Snapshot is what training had changed at one moment. It is written out on another goroutine while the model goes on.
//
// Taking one copies nothing: it reads the model's own tensors, which only an optimizer step changes.
// Before such a step, MakeWay copies those that it has yet to read.
type Snapshot struct {
	device device.Device
	header stateHeader

	mu      sync.Mutex      // held while a tensor is read
	read    sync.Cond       // signalled when unread shrinks
	unread  []device.Tensor // in the order of the file
	copies  uintptr         // the memory that holds them, once they have been copied
	failure error
}

// Snapshot takes a snapshot. The model may wait for it, so its Write or End must be called soon, on another goroutine than the model's.
func (m *Model) Snapshot(origin [32]byte, optimizer bool) *Snapshot {
	m.FreeCopies()
	s := &Snapshot{device: m.device, header: m.stateHeader(origin, optimizer)}
	s.read.L, s.unread = &s.mu, m.stateTensors(s.header.Moments != noMoments)
	m.snapshots = append(m.snapshots, s)
	return s
}

// Write writes the snapshot as a saved state. It may be called once, from outside the device's Run.
func (s *Snapshot) Write(w io.Writer) (err error) {
	defer s.End()
	s.mu.Lock()
	count := len(s.unread)
	s.mu.Unlock()
	if count == 0 {
		return errors.New("the snapshot has been written already")
	}
	reader, err := s.device.OpenReader()
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, reader.Close()) }()
	err = binary.Write(w, binary.LittleEndian, s.header)
	var buffer staging
	for ; count > 0 && err == nil; count-- {
		var data []byte
		if data, err = s.next(reader, &buffer); err == nil {
			_, err = w.Write(data)
		}
	}
	return err
}

// next reads the first of the unread tensors.
func (s *Snapshot) next(reader device.Reader, buffer *staging) (data []byte, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.read.Broadcast()
	if s.failure != nil {
		return nil, s.failure
	}
	t := s.unread[0]
	s.unread = s.unread[1:]
	if t.Type == device.BF16 || t.Type.Quantized() {
		values := device.ReadFloats(func(dst []byte, t device.Tensor) { err = reader.Read(dst, t) }, t)
		return device.Bytes(values), err
	}
	data = device.Bytes(buffer.floats(t.Len()))[:t.Len()*t.Type.Size()]
	return data, reader.Read(data, t)
}

// End gives up whatever has not been written. It reports whether there are copies for FreeCopies to free.
func (s *Snapshot) End() (copied bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unread = nil
	s.read.Broadcast()
	return s.copies != 0
}

// MakeWay returns when no snapshot needs the model's own tensors any more, so that they may change. It copies those that are
// unread. If they take more than the bytes that room allows, it first waits until enough of them have been written.
// It reports whether any was unfinished.
func (m *Model) MakeWay(room func() int64) (needed bool) {
	m.FreeCopies()
	for _, s := range slices.Clone(m.snapshots) {
		if m.FreeCopies(); s.copies == 0 { // only this goroutine sets that field
			s.copyUnread(room())
			needed = true
		}
	}
	return needed
}

func (s *Snapshot) copyUnread(room int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	bytes := s.awaitAtMost(room)
	if bytes == 0 {
		return
	}
	base, err := s.device.Alloc(bytes)
	if err != nil {
		s.awaitAtMost(0)
		return
	}
	copies := s.place(&arena{memory: s.device, base: base})
	if !s.device.Copy(copies, s.unread) {
		s.failure = errors.New("the device failed while the weights were being saved")
	}
	s.unread, s.copies = copies, base
}

// awaitAtMost waits, with s.mu held, until the unread tensors take at most limit bytes. It returns what they take.
func (s *Snapshot) awaitAtMost(limit int64) int64 {
	for ; ; s.read.Wait() {
		size := measuring(s.device)
		if s.place(size); size.used <= max(limit, 0) {
			return size.used
		}
	}
}

func (s *Snapshot) place(a *arena) (placed []device.Tensor) {
	for _, t := range s.unread {
		placed = append(placed, a.place(t))
	}
	return placed
}

// FreeCopies forgets the snapshots that have read all their tensors, and frees their copies.
func (m *Model) FreeCopies() {
	m.snapshots = slices.DeleteFunc(m.snapshots, func(s *Snapshot) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(s.unread) == 0 && s.copies != 0 {
			m.device.Free(s.copies)
		}
		return len(s.unread) == 0
	})
}

// AwaitReads returns when every snapshot has read all its tensors. It does not use the device.
func (m *Model) AwaitReads() {
	for _, s := range m.snapshots {
		s.await()
	}
}

// AwaitCopies returns when snapshots hold no memory.
func (m *Model) AwaitCopies() {
	for _, s := range m.snapshots {
		if s.copies != 0 {
			s.await()
		}
	}
	m.FreeCopies()
}

func (s *Snapshot) await() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.awaitAtMost(0)
}
