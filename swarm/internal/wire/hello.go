package wire

import (
	"bytes"
	"encoding/json"
)

const (
	// MaxHelloSize bounds a greeting's frame.
	MaxHelloSize = 2048
	// MaxNoteSize bounds its note.
	MaxNoteSize = 512
)

// A Hello is what a node tells anyone who asks. It is JSON that only ever gains
// fields, so that nodes with nothing else in common can say why.
type Hello struct {
	Version int    `json:"version"`
	Swarm   string `json:"swarm"`
	Name    string `json:"name"`
	Seed    bool   `json:"seed,omitempty"`
	Time    int64  `json:"time"` // Unix seconds
	About   string `json:"about,omitempty"`
	Listed  bool   `json:"listed,omitempty"`
	Note    []byte `json:"note,omitempty"` // opaque to the swarm
	// SharedKey says that two running nodes have the key of the one that asks.
	SharedKey bool `json:"shared_key,omitempty"`
}

// Encode returns the greeting as JSON.
func (h Hello) Encode() []byte {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false) // that could make it six times as long
	_ = encoder.Encode(h)        // strings and numbers always encode
	return bytes.TrimSpace(b.Bytes())
}

// DecodeHello is the inverse of Encode.
func DecodeHello(b []byte) (Hello, error) {
	var h Hello
	if err := json.Unmarshal(b, &h); err != nil || h.Version < 1 {
		return Hello{}, malformed("a greeting that is not JSON with a version")
	}
	if len(h.Note) == 0 {
		h.Note = nil
	}
	return h, nil
}
