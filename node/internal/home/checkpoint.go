package home

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
)

// A checkpoint file is a header, the node's state as JSON, the engine's tensors,
// and the SHA-256 of all that. Every version must end with that checksum, so
// that damage is never mistaken for a newer format.
type header struct {
	Magic      [8]byte
	Version    uint32
	StateBytes uint32
}

const checkpointVersion = 1

var magic = [8]byte([]byte("starckpt"))

// ErrDamaged is wrapped by errors about a checkpoint that fails its checksum.
var ErrDamaged = errors.New("damaged")

// WriteCheckpoint replaces a file of the home with state and what tensors writes.
func (d Dir) WriteCheckpoint(name string, state any, tensors func(io.Writer) error) error {
	encoded, err := json.Marshal(state)
	if err != nil {
		return err
	}
	return d.replaceFile(name, func(file *os.File) error {
		if err := binary.Write(file, binary.LittleEndian, header{magic, checkpointVersion, uint32(len(encoded))}); err != nil {
			return err
		}
		if _, err := file.Write(encoded); err != nil {
			return err
		}
		if err := tensors(file); err != nil {
			return err
		}
		// Hashing is slower than writing, and the next update waits for the tensors, so they are hashed once they are written.
		sum, err := checksum(io.NewSectionReader(file, 0, math.MaxInt64))
		if err == nil {
			_, err = file.Write(sum)
		}
		return err
	})
}

func checksum(body io.Reader) ([]byte, error) {
	sum := sha256.New()
	_, err := io.Copy(sum, body)
	return sum.Sum(nil), err
}

// Checkpoint is an open file that has passed its checksum. It stays readable
// when a running node replaces or deletes it.
type Checkpoint struct {
	path    string
	file    *os.File
	tensors *io.SectionReader
}

// OpenCheckpoint checks the whole of a file in the home, then decodes its state into state.
func (d Dir) OpenCheckpoint(name string, state any) (*Checkpoint, error) {
	file, err := d.OpenFile(name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{path: d.join(name), file: file}
	if err := c.read(state); err != nil {
		_ = file.Close()
		return nil, err
	}
	return c, nil
}

func (c *Checkpoint) read(state any) error {
	body, err := c.verify()
	if err != nil {
		return err
	}
	var h header
	if err := binary.Read(body, binary.LittleEndian, &h); err != nil || h.Magic != magic {
		return fmt.Errorf("%s is %w: it is not a checkpoint", c.Path(), ErrDamaged)
	}
	if h.Version > checkpointVersion {
		return newerVersion(c.Path(), int(h.Version), checkpointVersion)
	}
	if err := json.NewDecoder(io.LimitReader(body, int64(h.StateBytes))).Decode(state); err != nil {
		return fmt.Errorf("%s: %w", c.Path(), err)
	}
	start := int64(binary.Size(h)) + int64(h.StateBytes)
	c.tensors = io.NewSectionReader(body, start, body.Size()-start)
	return nil
}

// verify returns what precedes the checksum, if it matches.
func (c *Checkpoint) verify() (*io.SectionReader, error) {
	info, err := c.file.Stat()
	if err != nil {
		return nil, err
	}
	size := info.Size() - sha256.Size
	if size < 0 {
		return nil, fmt.Errorf("%s is %w: it is cut short", c.Path(), ErrDamaged)
	}
	body, stored := io.NewSectionReader(c.file, 0, size), make([]byte, sha256.Size)
	sum, err := checksum(body)
	if err == nil {
		_, err = c.file.ReadAt(stored, size)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is %w: %w", c.Path(), ErrDamaged, err)
	}
	if !bytes.Equal(sum, stored) {
		return nil, fmt.Errorf("%s is %w: its checksum does not match", c.Path(), ErrDamaged)
	}
	return io.NewSectionReader(c.file, 0, size), nil
}

// Path is where the checkpoint was opened.
func (c *Checkpoint) Path() string { return c.path }

// Tensors reads what the engine saved.
func (c *Checkpoint) Tensors() io.Reader {
	return bufio.NewReader(io.NewSectionReader(c.tensors, 0, c.tensors.Size()))
}

// Close releases the file.
func (c *Checkpoint) Close() { _ = c.file.Close() }
