package rollouts

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
)

// jsonGroup is a Signed as JSON. The CID is a plain string, not an IPLD link.
type jsonGroup struct {
	Version int    `json:"version"`
	CID     string `json:"cid"`
	plainSigned
}

type plainSigned Signed // without its methods

// MarshalJSON implements json.Marshaler.
func (s Signed) MarshalJSON() ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false) // that is for the caller's encoder to choose
	err := encoder.Encode(jsonGroup{int(s.version()), s.CID.String(), plainSigned(s)})
	return out.Bytes(), err
}

// UnmarshalJSON rebuilds the block and verifies it as Decode does, so a group
// that has been edited is refused.
func (s *Signed) UnmarshalJSON(data []byte) error {
	var g jsonGroup
	err := json.Unmarshal(data, &g)
	if g.Version > episodeVersion {
		return laterVersion(uint64(g.Version))
	} else if err != nil {
		return fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	block, err := assemble(g.Group, g.Author, g.Signature)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	decoded, err := Decode(block)
	if err != nil {
		return err
	}
	if g.CID != decoded.CID.String() {
		return fmt.Errorf("%w: its CID is %s, not %q", ErrMalformed, decoded.CID, g.CID)
	}
	*s = *decoded
	return nil
}

// ReadJSONLines is ReadCAR for a file with one group a line.
func ReadJSONLines(r io.Reader) iter.Seq2[*Signed, error] {
	const maxLine = 8 * MaxSize // JSON may spend six bytes on one
	return func(yield func(*Signed, error) bool) {
		lines := bufio.NewScanner(r)
		lines.Buffer(nil, maxLine)
		n := 1
		for ; lines.Scan(); n++ {
			line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF")))
			if len(line) == 0 {
				continue
			}
			g := new(Signed)
			err := g.UnmarshalJSON(line)
			if err != nil {
				g, err = nil, fmt.Errorf("line %d: %w", n, err)
			}
			if !yield(g, err) {
				return
			}
		}
		if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(nil, fmt.Errorf("reading stopped at line %d, which is past the limit of %d MiB: %w", n, maxLine>>20, ErrTooLarge))
		} else if err != nil {
			yield(nil, fmt.Errorf("reading stopped at line %d: %w", n, err))
		}
	}
}
