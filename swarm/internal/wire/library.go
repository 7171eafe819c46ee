package wire

import "encoding/binary"

const (
	// MaxOffers is the most offers on a Page, and the most numbers in a Read request.
	MaxOffers = 1024
	// MaxLabelSize bounds an offer's label.
	MaxLabelSize = 96
	// MaxPageSize bounds a Page's frame.
	MaxPageSize = pageHeader + MaxOffers*(binary.MaxVarintLen64+1+MaxLabelSize)

	pageHeader = 24
)

// An Offer names a block in a neighbour's library. Its label says enough to tell whether the block is worth reading.
type Offer struct {
	Number uint64
	Label  string
}

// A Page answers an Offers request.
type Page struct {
	Edition uint64  // of the library; numbers from another edition mean nothing
	Last    uint64  // the library has no higher number now
	Next    uint64  // the page covers all numbers up to this
	Offers  []Offer // with rising numbers
}

// Encode returns the three numbers in eight bytes each. Then, for each offer, comes
// the rise in its number as a varint, and its label after a byte of length.
func (p Page) Encode() []byte {
	b := binary.BigEndian.AppendUint64(nil, p.Edition)
	b = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, p.Last), p.Next)
	var before uint64
	for _, o := range p.Offers {
		b, before = appendItem(binary.AppendUvarint(b, o.Number-before), []byte(o.Label)), o.Number
	}
	return b
}

// DecodePage is the inverse of Encode.
func DecodePage(b []byte) (Page, error) {
	if len(b) < pageHeader {
		return Page{}, malformed("a page of %d bytes", len(b))
	}
	p := Page{Edition: binary.BigEndian.Uint64(b), Last: binary.BigEndian.Uint64(b[8:]), Next: binary.BigEndian.Uint64(b[16:])}
	if p.Next > p.Last {
		return Page{}, malformed("a page that goes beyond its library")
	}
	var number uint64
	for b = b[pageHeader:]; len(b) > 0; {
		rise, n := binary.Uvarint(b) // a last byte of zero is no rise, or padding
		if n <= 0 || n == len(b) || b[n-1] == 0 || rise > p.Next-number || len(p.Offers) == MaxOffers {
			return Page{}, malformed("a page with a bad number, or over %d offers", MaxOffers)
		}
		size, rest := int(b[n]), b[n+1:]
		if size > min(MaxLabelSize, len(rest)) {
			return Page{}, malformed("a label of %d bytes", size)
		}
		number += rise
		p.Offers, b = append(p.Offers, Offer{number, string(rest[:size])}), rest[size:]
	}
	return p, nil
}
