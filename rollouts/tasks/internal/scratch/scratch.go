// Package scratch holds more bytes than should be kept in memory.
package scratch

import (
	"bytes"
	"fmt"
	"os"
)

// InMemory is how many bytes a Buffer holds before it moves them to disk.
const InMemory = 16 << 20

// A Buffer is written from start to end, and read anywhere. Its zero value is empty and ready.
//
// Its file has no name, so no other program can read or change it, and nothing is left after a crash.
// The file is closed, and its space given back, when the Buffer is garbage collected.
type Buffer struct {
	memory []byte
	file   *os.File
	size   int64
}

// Size returns how many bytes were written.
func (b *Buffer) Size() int64 { return b.size }

// Write appends to the buffer.
func (b *Buffer) Write(p []byte) (n int, err error) {
	if b.file == nil && len(b.memory)+len(p) <= InMemory {
		b.memory, b.size = append(b.memory, p...), b.size+int64(len(p))
		return len(p), nil
	}
	if b.file == nil {
		err = b.moveToDisk()
	}
	if err == nil {
		n, err = b.file.Write(p)
	}
	if b.size += int64(n); err != nil {
		return n, fmt.Errorf("cannot keep a working copy (%v); set TMPDIR to a folder with room for it", err)
	}
	return n, nil
}

func (b *Buffer) moveToDisk() (err error) {
	if os.Getenv("TMPDIR") == "" { // many systems keep /tmp in memory, and /var/tmp is for large files
		b.file, _ = os.CreateTemp("/var/tmp", "starling-")
	}
	if b.file == nil {
		if b.file, err = os.CreateTemp("", "starling-"); err != nil {
			return err
		}
	}
	if err := os.Remove(b.file.Name()); err != nil {
		return err
	}
	_, err = b.file.Write(b.memory)
	b.memory = nil
	return err
}

// ReadAt may be called from many goroutines at once, but not during a Write.
func (b *Buffer) ReadAt(p []byte, offset int64) (int, error) {
	if b.file != nil {
		return b.file.ReadAt(p, offset)
	}
	return bytes.NewReader(b.memory).ReadAt(p, offset)
}
