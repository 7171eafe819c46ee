package wire

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	ma "github.com/multiformats/go-multiaddr"
)

// A generator makes valid messages, with sizes at their limits more often than not.
type generator struct{ *rand.Rand }

func newGenerator() generator { return generator{rand.New(rand.NewPCG(4, 6))} }

func (g generator) upTo(limit int) int { return []int{0, limit, g.IntN(limit + 1)}[g.IntN(3)] }

func (g generator) bytes(n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(g.Uint32())
	}
	return b
}

func (g generator) announcement() Announcement {
	return Announcement{Digest: Digest(g.bytes(digestSize)), Size: 1 + g.upTo(MaxBlockSize-1), Tag: string(g.bytes(g.upTo(MaxTagSize)))}
}

func (g generator) listing() Listing {
	l := Listing{Cursor: g.Uint64()}
	for range g.upTo(MaxBatch) {
		l.Blocks = append(l.Blocks, g.announcement())
	}
	return l
}

func (g generator) request() Request {
	r := Request{Kind: Kind(g.IntN(int(Read) + 2))}
	switch r.Kind {
	case Get:
		for range g.upTo(MaxBatch) {
			r.Digests = append(r.Digests, g.announcement().Digest)
		}
	case Recent:
		r.After, r.Limit = g.Uint64(), g.upTo(MaxBatch)
	case Offers:
		r.After, r.UpTo, r.Limit = g.Uint64(), g.Uint64(), g.upTo(MaxOffers)
	case Read:
		r.Limit = g.upTo(MaxBlockSize)
		for range g.upTo(MaxOffers) {
			r.Numbers = append(r.Numbers, g.Uint64())
		}
	}
	return r
}

func (g generator) page() Page {
	p := Page{Edition: g.Uint64()}
	for range g.upTo(MaxBatch) {
		p.Next += 1 + g.Uint64()>>(12+g.IntN(52))
		p.Offers = append(p.Offers, Offer{p.Next, string(g.bytes(g.upTo(MaxLabelSize)))})
	}
	p.Last = p.Next + uint64(g.upTo(9))
	return p
}

func (g generator) hello() Hello {
	return Hello{Version: 1 + g.IntN(9), Swarm: "id", Name: "\"é\n", Seed: g.IntN(2) == 0, Time: g.Int64()}
}

func (g generator) addresses() (addrs []ma.Multiaddr) {
	for range g.upTo(MaxBatch) {
		addr, _ := ma.NewMultiaddrBytes(slices.Concat([]byte{ma.P_IP4}, g.bytes(4), []byte{ma.P_TCP}, g.bytes(2)))
		addrs = append(addrs, addr)
	}
	return addrs
}

// damage cuts, extends or changes a message.
func (g generator) damage(b []byte) []byte {
	b = slices.Clone(b)
	switch at := g.IntN(len(b) + 1); {
	case at == len(b) || g.IntN(3) == 0:
		return append(b, g.bytes(1+g.IntN(40))...)
	case g.IntN(2) == 0:
		return b[:at]
	default:
		b[at] ^= 1 << g.IntN(8)
		return b
	}
}

// fuzzCodec checks, on seeded messages, that decoding undoes encoding. Its fuzz
// target, seeded with damaged ones, checks that any bytes are either malformed or
// decode to something that survives a round trip.
func fuzzCodec[T any](f *testing.F, generate func(generator) T, encode func(T) []byte, decode func([]byte) (T, error), valid func(T) bool) {
	same := func(a, b T) bool { return reflect.DeepEqual(a, b) || len(encode(a))+len(encode(b)) == 0 }
	g := newGenerator()
	for range 100 {
		message := generate(g)
		b := encode(message)
		if back, err := decode(b); err != nil || !same(back, message) || len(b) > MaxMessageSize {
			f.Fatalf("%+v came back from %d bytes as %+v, %v", message, len(b), back, err)
		}
		f.Add(g.damage(b))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		message, err := decode(b)
		if err != nil {
			if !errors.Is(err, ErrMalformed) {
				t.Fatal(err)
			}
			return
		}
		if back, err := decode(encode(message)); err != nil || !same(back, message) || !valid(message) {
			t.Fatalf("%+v came back as %+v, %v", message, back, err)
		}
	})
}

func validAnnouncement(a Announcement) bool {
	return a.Size > 0 && a.Size <= MaxBlockSize && len(a.Tag) <= MaxTagSize
}

func FuzzAnnouncement(f *testing.F) {
	fuzzCodec(f, generator.announcement, Announcement.Encode, DecodeAnnouncement, validAnnouncement)
}

func FuzzListing(f *testing.F) {
	fuzzCodec(f, generator.listing, Listing.Encode, DecodeListing, func(l Listing) bool {
		return len(l.Blocks) <= MaxBatch && !slices.ContainsFunc(l.Blocks, func(a Announcement) bool { return !validAnnouncement(a) })
	})
}

func FuzzRequest(f *testing.F) {
	fuzzCodec(f, generator.request, Request.Encode, DecodeRequest, func(r Request) bool {
		return len(r.Digests) <= MaxBatch && len(r.Numbers) <= MaxOffers && r.Limit <= map[Kind]int{Recent: MaxBatch, Offers: MaxOffers, Read: MaxBlockSize}[r.Kind]
	})
}

func FuzzPage(f *testing.F) {
	fuzzCodec(f, generator.page, Page.Encode, DecodePage, func(p Page) bool {
		var last uint64
		for _, o := range p.Offers {
			if o.Number <= last || len(o.Label) > MaxLabelSize {
				return false
			}
			last = o.Number
		}
		return len(p.Offers) <= MaxOffers && last <= p.Next && p.Next <= p.Last
	})
}

func FuzzHello(f *testing.F) {
	fuzzCodec(f, generator.hello, Hello.Encode, DecodeHello, func(h Hello) bool { return h.Version > 0 })
}

func FuzzAddresses(f *testing.F) {
	fuzzCodec(f, generator.addresses, EncodeAddresses, DecodeAddresses, func(addrs []ma.Multiaddr) bool { return len(addrs) <= MaxBatch })
}

func FuzzFrame(f *testing.F) {
	const limit = 100
	encode := func(body []byte) []byte {
		var b bytes.Buffer
		w := bufio.NewWriter(&b)
		WriteFrame(w, body)
		_ = w.Flush()
		return b.Bytes()
	}
	decode := func(b []byte) ([]byte, error) {
		body, err := ReadFrame(bytes.NewReader(b), limit)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = ErrMalformed
		}
		return body, err
	}
	fuzzCodec(f, func(g generator) []byte { return g.bytes(g.upTo(limit)) }, encode, decode, func(b []byte) bool { return len(b) <= limit })
}

func TestBrokenStreamIsNotMalformed(t *testing.T) {
	if _, err := ReadFrame(bytes.NewReader([]byte{0, 0, 0, 9, 1}), 9); err == nil || errors.Is(err, ErrMalformed) {
		t.Errorf("a frame cut short: %v", err)
	}
	if _, err := ReadFrame(bytes.NewReader([]byte{255, 255, 255, 255}), 9); !errors.Is(err, ErrMalformed) {
		t.Errorf("a frame of 4 GiB: %v", err)
	}
}

func TestHelloFromANewerVersionDecodes(t *testing.T) {
	if hello, err := DecodeHello([]byte(`{"version":7,"swarm":"s","future":[1]}`)); err != nil || hello.Version != 7 {
		t.Errorf("%+v, %v", hello, err)
	}
}
