package rollouts

import (
	"bytes"
	"crypto/sha256"
	"fmt"

	"github.com/ipfs/go-cid"
	"github.com/multiformats/go-multihash"

	"starling/identity"
)

// The versions of the format. They differ only in what a completion's text is.
const (
	textVersion    = 1
	episodeVersion = 2
)

func (g *Group) version() uint64 {
	if g.Episodes {
		return episodeVersion
	}
	return textVersion
}

// A Signed is a group as it travels and is stored. It must not be changed.
// Its JSON holds all that is needed to rebuild the block and verify it.
type Signed struct {
	CID    cid.Cid     `json:"-"` // version 1, DAG-CBOR, sha2-256 of Block
	Author identity.ID `json:"author"`
	Group
	Signature []byte `json:"signature"`
	Block     []byte `json:"-"`
}

// Sign encodes g with key's owner as its author. Bytes that are not UTF-8,
// which models do emit, become U+FFFD.
func Sign(g Group, key *identity.Key) (*Signed, error) {
	body, version := toWire(g, key.ID()), g.version()
	g = body.group(version) // as receivers will see it
	if err := g.validate(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	encoded, err := encoder.Marshal(body)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	signature := key.Sign(signedMessage(version, encoded))
	block, err := encoder.Marshal(envelope{version, encoded, signature})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	if len(block) > MaxSize {
		return nil, tooLarge(block)
	}
	return &Signed{address(block), key.ID(), g, signature, block}, nil
}

// Decode reads a block and verifies its signature. It accepts only the bytes
// that Sign would write, so one group has one CID. The result keeps block.
func Decode(block []byte) (*Signed, error) {
	if len(block) > MaxSize {
		return nil, tooLarge(block)
	}
	// The version is read alone and first: later formats may change all the rest.
	var head struct {
		Version uint64 `cbor:"version"`
	}
	if err := peeker.Unmarshal(block, &head); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	if head.Version > episodeVersion {
		return nil, laterVersion(head.Version)
	}

	var outer envelope
	var body wireGroup
	if err := decoder.Unmarshal(block, &outer); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	if err := decoder.Unmarshal(outer.Body, &body); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	g := body.group(head.Version)
	if err := g.validate(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	if again, err := assemble(g, body.Author, outer.Signature); err != nil || !bytes.Equal(again, block) {
		return nil, fmt.Errorf("%w: its encoding is not canonical", ErrMalformed)
	}
	if !identity.ID(body.Author).Verify(signedMessage(head.Version, outer.Body), outer.Signature) {
		return nil, ErrSignature
	}
	return &Signed{address(block), body.Author, g, outer.Signature, block}, nil
}

// Reread returns the group in a block that Decode or Sign has passed before. It verifies nothing, and so is many times faster.
func Reread(block []byte) (Group, error) {
	var stored struct {
		Version uint64    `cbor:"version"`
		Body    wireGroup `cbor:"body"`
	}
	if err := decoder.Unmarshal(block, &stored); err != nil {
		return Group{}, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return stored.Body.group(stored.Version), nil
}

// assemble returns the canonical block of a group that is already signed.
func assemble(g Group, author identity.ID, signature []byte) ([]byte, error) {
	body, err := encoder.Marshal(toWire(g, author))
	if err != nil {
		return nil, err
	}
	return encoder.Marshal(envelope{g.version(), body, signature})
}

// signedMessage starts with a domain, so that nothing else a key signs, a group of another version
// included, can pass for a group.
func signedMessage(version uint64, body []byte) []byte {
	return append(fmt.Appendf(nil, "starling/group/%d\n", version), body...)
}

func address(block []byte) cid.Cid {
	sum := sha256.Sum256(block)
	return cid.NewCidV1(cid.DagCBOR, append(multihash.Multihash{multihash.SHA2_256, sha256.Size}, sum[:]...))
}

func tooLarge(block []byte) error {
	return fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrTooLarge, len(block), MaxSize)
}

func laterVersion(v uint64) error {
	return fmt.Errorf("%w: it has version %d and this Starling reads up to version %d; upgrade to read it",
		ErrVersion, v, episodeVersion)
}
