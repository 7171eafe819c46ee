package wire

import (
	"encoding/binary"
	"slices"

	ma "github.com/multiformats/go-multiaddr"
)

// A Kind is a request's first byte. One that is not listed here comes from a
// newer peer: it decodes, and is left unanswered.
type Kind byte

const (
	Ping   Kind = iota // answered by an empty frame
	Get                // by a frame for each digest, empty if the block is not to be had
	Recent             // by a Listing
	Peers              // by the addresses of some neighbours
	Offers             // by a Page; if that would be empty, and UpTo is beyond the library, it may wait for news
	Read               // by a frame for each of the first few numbers, empty if the block is not to be had
)

// A Request is the one frame that the opener of a stream sends.
type Request struct {
	Kind    Kind
	Digests []Digest // Get
	Numbers []uint64 // Read
	After   uint64   // Recent: a Listing's cursor, or zero. Offers: only higher numbers are listed
	UpTo    uint64   // Offers: and none higher than this
	Limit   int      // Recent, Offers: the most blocks to list. Read: the answer ends once it has so many bytes
}

const digestSize = len(Digest{})

// Encode returns the kind and then its fields.
func (r Request) Encode() []byte {
	b := []byte{byte(r.Kind)}
	switch r.Kind {
	case Get:
		for _, d := range r.Digests {
			b = append(b, d[:]...)
		}
	case Recent:
		b = append(binary.BigEndian.AppendUint64(b, r.After), byte(r.Limit))
	case Offers:
		b = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, r.After), r.UpTo)
		b = binary.BigEndian.AppendUint16(b, uint16(r.Limit))
	case Read:
		b = binary.BigEndian.AppendUint32(b, uint32(r.Limit))
		for _, number := range r.Numbers {
			b = binary.BigEndian.AppendUint64(b, number)
		}
	}
	return b
}

// DecodeRequest is the inverse of Encode.
func DecodeRequest(b []byte) (Request, error) {
	if len(b) == 0 {
		return Request{}, malformed("an empty request")
	}
	r, fields := Request{Kind: Kind(b[0])}, b[1:]
	switch r.Kind {
	case Get:
		if len(fields)%digestSize != 0 || len(fields) > MaxBatch*digestSize {
			return Request{}, malformed("%d bytes of digests", len(fields))
		}
		for d := range slices.Chunk(fields, digestSize) {
			r.Digests = append(r.Digests, Digest(d))
		}
	case Recent:
		if len(fields) != 9 || fields[8] > MaxBatch {
			return Request{}, malformed("a bad request for recent blocks")
		}
		r.After, r.Limit = binary.BigEndian.Uint64(fields), int(fields[8])
	case Offers:
		if len(fields) != 18 || binary.BigEndian.Uint16(fields[16:]) > MaxOffers {
			return Request{}, malformed("a bad request for offers")
		}
		r.After, r.UpTo, r.Limit = binary.BigEndian.Uint64(fields), binary.BigEndian.Uint64(fields[8:]), int(binary.BigEndian.Uint16(fields[16:]))
	case Read:
		if len(fields)%8 != 4 || len(fields) > 4+8*MaxOffers || binary.BigEndian.Uint32(fields) > MaxBlockSize {
			return Request{}, malformed("a bad request to read a library")
		}
		r.Limit = int(binary.BigEndian.Uint32(fields))
		for number := range slices.Chunk(fields[4:], 8) {
			r.Numbers = append(r.Numbers, binary.BigEndian.Uint64(number))
		}
	}
	return r, nil
}

// EncodeAddresses lists as many of addrs as fit.
func EncodeAddresses(addrs []ma.Multiaddr) []byte {
	var list []byte
	for _, addr := range addrs[:min(len(addrs), MaxBatch)] {
		if b := addr.Bytes(); len(b) <= maxItemSize {
			list = appendItem(list, b)
		}
	}
	return list
}

// DecodeAddresses is the inverse of EncodeAddresses. It skips addresses that do
// not parse, since a newer peer may know more transports.
func DecodeAddresses(list []byte) ([]ma.Multiaddr, error) {
	addrs, err := decodeList(list, func(b []byte) (ma.Multiaddr, error) {
		addr, _ := ma.NewMultiaddrBytes(b)
		return addr, nil
	})
	return slices.DeleteFunc(addrs, func(addr ma.Multiaddr) bool { return len(addr) == 0 }), err
}
