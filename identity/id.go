// Package identity holds the two secrets of a node: its own Ed25519 key, which
// names it and signs its groups, and the pre-shared key of a private swarm.
package identity

import (
	"crypto/ed25519"
	"fmt"

	"github.com/libp2p/go-libp2p/core/peer"
)

// An ID names a node. It is the node's Ed25519 public key, so a signature can
// be checked from the ID alone. Its text is the libp2p peer ID, "12D3KooW…".
type ID [ed25519.PublicKeySize]byte

// peerIDPrefix is what a binary peer ID holds before an Ed25519 key: an
// identity multihash of 36 bytes, then the protobuf header of the key.
const peerIDPrefix = "\x00\x24\x08\x01\x12\x20"

// ParseID reads the text of an ID.
func ParseID(text string) (ID, error) {
	p, err := peer.Decode(text)
	if err != nil {
		return ID{}, fmt.Errorf("%.80q is not a node ID: it should look like 12D3KooW…, as `starling key show` prints it", text)
	}
	return FromPeer(p)
}

// FromPeer returns the ID of a libp2p peer, which must have an Ed25519 key.
func FromPeer(p peer.ID) (ID, error) {
	var id ID
	if len(p) != len(peerIDPrefix)+len(id) || p[:len(peerIDPrefix)] != peerIDPrefix {
		return id, fmt.Errorf("%s is not a node ID: it does not hold an Ed25519 key", p)
	}
	copy(id[:], p[len(peerIDPrefix):])
	return id, nil
}

// Peer returns the ID as libp2p knows it.
func (id ID) Peer() peer.ID { return peer.ID(peerIDPrefix + string(id[:])) }

// String returns the text that ParseID reads.
func (id ID) String() string { return id.Peer().String() }

// Verify reports whether signature is this node's signature of message.
func (id ID) Verify(message, signature []byte) bool {
	return ed25519.Verify(id[:], message, signature)
}

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error {
	parsed, err := ParseID(string(text))
	if err == nil {
		*id = parsed
	}
	return err
}
