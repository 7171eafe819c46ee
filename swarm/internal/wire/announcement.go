package wire

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/ipfs/go-cid"
	"github.com/multiformats/go-multihash"
)

// A Digest is the part of a block's CID that varies.
type Digest [sha256.Size]byte

// CID returns the address of the block.
func (d Digest) CID() cid.Cid {
	return cid.NewCidV1(cid.DagCBOR, append([]byte{multihash.SHA2_256, sha256.Size}, d[:]...))
}

// An Announcement says "I hold this block". It is comparable, and one that lies
// about a block's size or tag differs from the true one.
type Announcement struct {
	Digest Digest
	Size   int
	Tag    string
}

const announcementHeader = sha256.Size + 4

// Announce describes a block.
func Announce(tag, block []byte) Announcement {
	return Announcement{Digest: sha256.Sum256(block), Size: len(block), Tag: string(tag)}
}

// Describes reports whether block is the one announced.
func (a Announcement) Describes(block []byte) bool {
	return len(block) == a.Size && sha256.Sum256(block) == a.Digest
}

// Encode returns the digest, the size in four bytes, and the tag.
func (a Announcement) Encode() []byte {
	b := append(make([]byte, 0, announcementHeader+len(a.Tag)), a.Digest[:]...)
	return append(binary.BigEndian.AppendUint32(b, uint32(a.Size)), a.Tag...)
}

// DecodeAnnouncement is the inverse of Encode.
func DecodeAnnouncement(b []byte) (Announcement, error) {
	if len(b) < announcementHeader || len(b) > announcementHeader+MaxTagSize {
		return Announcement{}, malformed("an announcement of %d bytes", len(b))
	}
	size := binary.BigEndian.Uint32(b[sha256.Size:])
	if size == 0 || size > MaxBlockSize {
		return Announcement{}, malformed("a block of %d bytes", size)
	}
	return Announcement{Digest: Digest(b), Size: int(size), Tag: string(b[announcementHeader:])}, nil
}

// A Listing answers a Recent request.
type Listing struct {
	Cursor uint64         // as a later request's After, it leaves out all that is held now
	Blocks []Announcement // newest first
}

// Encode returns the cursor in eight bytes, then the list.
func (l Listing) Encode() []byte {
	b := binary.BigEndian.AppendUint64(nil, l.Cursor)
	for _, a := range l.Blocks {
		b = appendItem(b, a.Encode())
	}
	return b
}

// DecodeListing is the inverse of Encode.
func DecodeListing(b []byte) (Listing, error) {
	if len(b) < 8 {
		return Listing{}, malformed("a listing of %d bytes", len(b))
	}
	blocks, err := decodeList(b[8:], DecodeAnnouncement)
	return Listing{Cursor: binary.BigEndian.Uint64(b), Blocks: blocks}, err
}
