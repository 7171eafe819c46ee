package library

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/fxamacker/cbor/v2"

	"starling/identity"
)

// An Entry is one author's solutions to one question: a signed group, and what this node found when it checked it.
// It must not be changed once it is in a library.
type Entry struct {
	Number uint64      `cbor:"1,keyasint"` // rises in order of arrival; set by Add
	Ref    string      `cbor:"2,keyasint"` // of the question
	Author identity.ID `cbor:"3,keyasint"`
	Origin Origin      `cbor:"4,keyasint"`
	Block  []byte      `cbor:"5,keyasint"` // the signed group
	Right  []Solution  `cbor:"6,keyasint"`
	// Grader names what verified the solutions, so that those of a former reward can be told apart.
	Grader uint32 `cbor:"7,keyasint,omitempty"`
	// Rank says what goes when the library is full: the highest first and, among equals, the newest.
	Rank uint64 `cbor:"8,keyasint,omitempty"`
	// Swarm is what Library.SwarmNumber gave for the swarm in which the entry was made or received.
	Swarm uint32 `cbor:"9,keyasint,omitempty"`

	First    bool `cbor:"10,keyasint,omitempty"` // sampled here, when the library had nothing on the question; set by Add
	Private  bool `cbor:"11,keyasint,omitempty"` // on the user's data or environment
	Withheld bool `cbor:"12,keyasint,omitempty"` // no peer could check it
}

// A Solution is a right completion of an entry's group.
type Solution struct {
	_      struct{} `cbor:",toarray"`
	Index  int      // among the group's completions
	Reward float64  // this node's own
}

// An Origin says how an entry came to be in the library.
type Origin uint8

// The origins. Their values are stored.
const (
	FromPeer Origin = iota
	Sampled         // by this node
	Imported        // by its user
)

func (o Origin) String() string { return [...]string{"peer", "own", "imported"}[o] }

// size is about what the entry takes, on disk or in memory.
func (e *Entry) size() int64 { return int64(len(e.Block) + 2*len(e.Ref) + 160) }

var errDamaged = errors.New("the file is damaged")

// A mark starts each record of a file, so that those of a damaged one can be found.
type mark [8]byte

// markOf returns a mark that no peer can know, and so none can hide a record of its own in a solution.
func markOf(key *identity.Key) mark { return mark(key.Sign([]byte("starling/library/mark"))) }

const sealSize = len(mark{}) + 8

// seal makes a record: the mark, the body's length and its checksum, and the body. bbolt has no checksums for its values.
func seal(m mark, body []byte) []byte {
	record := binary.BigEndian.AppendUint32(append(make([]byte, 0, sealSize+len(body)), m[:]...), uint32(len(body)))
	return append(binary.BigEndian.AppendUint32(record, crc32.ChecksumIEEE(body)), body...)
}

// unseal returns the body of the record that data starts with, or nil if that is damaged.
func unseal(data []byte) []byte {
	if len(data) < sealSize {
		return nil
	}
	size, sum, rest := binary.BigEndian.Uint32(data[sealSize-8:]), binary.BigEndian.Uint32(data[sealSize-4:]), data[sealSize:]
	if int64(size) > int64(len(rest)) || crc32.ChecksumIEEE(rest[:size]) != sum {
		return nil
	}
	return rest[:size]
}

func (e *Entry) encode(m mark) []byte {
	body, _ := cbor.Marshal(e) // fails only for types that an Entry does not have
	return seal(m, body)
}

// decodeEntry keeps no part of data.
func decodeEntry(data []byte) (*Entry, error) {
	e := new(Entry)
	if cbor.Unmarshal(unseal(data), e) != nil || e.Origin > Imported || e.Ref == "" || e.Number == 0 {
		return nil, errDamaged
	}
	return e, nil
}

// Counts says what a library holds. Own and FromPeers add up to Solutions.
type Counts struct {
	Solutions   int64 `json:"solutions"`
	Questions   int64 `json:"questions"`
	Own         int64 `json:"own"` // sampled here, or imported
	FromPeers   int64 `json:"from_peers"`
	Imported    int64 `json:"imported"`
	SolvedFirst int64 `json:"solved_first"` // questions that this node solved before it had anyone else's solution
}

// count adds an entry or, with a sign of -1, takes it away. alone says that its question has no other.
func (c *Counts) count(e *Entry, alone bool, sign int64) {
	n := sign * int64(len(e.Right))
	c.Solutions += n
	if e.Origin == FromPeer {
		c.FromPeers += n
	} else {
		c.Own += n
	}
	if e.Origin == Imported {
		c.Imported += n
	}
	if alone {
		c.Questions += sign
	}
	if e.First {
		c.SolvedFirst += sign
	}
}
