package tasks

import (
	"crypto/sha256"
	"encoding/binary"
)

// A Split says what a question may be used for.
type Split int

// A hash of the problem itself holds out 5% for validation and 5% for test.
const (
	Train      Split = iota
	Validation       // curves and the best checkpoint
	Test             // final figures
)

func (s Split) String() string {
	switch s {
	case Validation:
		return "validation"
	case Test:
		return "test"
	}
	return "train"
}

func splitOf(problem string) Split {
	sum := sha256.Sum256([]byte("starling split 1\x00" + problem))
	switch binary.BigEndian.Uint64(sum[:]) % 20 {
	case 0:
		return Validation
	case 1:
		return Test
	}
	return Train
}
