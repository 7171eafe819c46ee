package rollouts

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/fxamacker/cbor/v2"
	"github.com/ipfs/go-cid"
	car "github.com/ipld/go-car/v2"
)

// WriteCAR writes groups, of which there must be some, as a CARv1 file. Each
// is a root, so that an IPFS node that imports the file keeps them all.
func WriteCAR(w io.Writer, groups []*Signed) error {
	if len(groups) == 0 {
		return errors.New("a CAR file needs at least one group")
	}
	out := bufio.NewWriter(w)
	_, _ = out.Write(carHeader(groups)) // Flush reports the first failure
	for _, g := range groups {
		_, _ = out.Write(appendSection(out.AvailableBuffer(), g))
	}
	return out.Flush()
}

// The framing is written here because a Store appends to files, which the
// library's writers can do only after indexing them.

func carHeader(roots []*Signed) []byte {
	const linkTag = 42
	links := make([]cbor.Tag, len(roots))
	for i, g := range roots {
		links[i] = cbor.Tag{Number: linkTag, Content: append([]byte{0}, g.CID.Bytes()...)}
	}
	header := must(encoder.Marshal(map[string]any{"version": 1, "roots": links}))
	return append(binary.AppendUvarint(nil, uint64(len(header))), header...)
}

func appendSection(data []byte, g *Signed) []byte {
	data = binary.AppendUvarint(data, uint64(g.CID.ByteLen()+len(g.Block)))
	return append(append(data, g.CID.Bytes()...), g.Block...)
}

// ReadCAR yields the groups of a CAR file of either version, each verified. A
// block that is no valid group yields an error, and reading goes on. Damage
// to the file itself yields a last error.
func ReadCAR(r io.Reader) iter.Seq2[*Signed, error] {
	return func(yield func(*Signed, error) bool) {
		n := 0
		for b, err := range carBlocks(r) {
			var g *Signed
			if n++; err == nil {
				if g, err = b.decode(); err != nil {
					err = fmt.Errorf("block %d: %w", n, err)
				}
			}
			if !yield(g, err) {
				return
			}
		}
	}
}

// A carBlock is a section of a CAR file, not yet checked.
type carBlock struct {
	cid  cid.Cid
	data []byte
}

func (b carBlock) decode() (*Signed, error) {
	if len(b.data) <= MaxSize && address(b.data) != b.cid {
		return nil, fmt.Errorf("%w: its bytes do not match the CID %s", ErrMalformed, b.cid)
	}
	return Decode(b.data)
}

func carBlocks(r io.Reader) iter.Seq2[carBlock, error] {
	return func(yield func(carBlock, error) bool) {
		in := bufio.NewReader(r)
		// The library would give up at a block that does not match its CID; decode checks that instead.
		reader, err := car.NewBlockReader(in, car.WithTrustedCAR(true))
		if err != nil {
			yield(carBlock{}, fmt.Errorf("not a CAR file, or one cut short in its header: %w", err))
			return
		}
		for n := 0; ; n++ {
			// Next also says EOF if the file ends just after a block's length.
			// Only in version 2 may something, an index, follow the last block.
			_, end := in.Peek(1)
			b, err := reader.Next()
			if err == io.EOF && (end != nil || reader.Version == 2) {
				return
			}
			if err != nil {
				yield(carBlock{}, fmt.Errorf("the CAR file is cut short or damaged after %d blocks: %w", n, err))
				return
			}
			if !yield(carBlock{b.Cid(), b.RawData()}, nil) {
				return
			}
		}
	}
}
