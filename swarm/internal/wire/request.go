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
)

// A Request is the one frame that the opener of a stream sends.
type Request struct {
	Kind    Kind
	Digests []Digest // Get
	After   uint64   // Recent: a Listing's cursor, or zero
	Limit   int      // Recent: the most blocks to list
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
