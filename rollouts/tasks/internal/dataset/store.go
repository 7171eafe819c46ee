package dataset

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"starling/rollouts/tasks/internal/scratch"
	"starling/rollouts/tasks/internal/table"
)

var errUnreadable = errors.New("cannot read the working copy of the data")

// A store holds encoded rows, each after its length. It lasts only as long as the process, so its format may change freely.
type store struct {
	bytes  scratch.Buffer
	writer *bufio.Writer
}

// A span is where a row lies in the store.
type span struct {
	offset int64
	length uint32
}

const (
	lengthBytes = 4
	bufferBytes = 256 << 10
)

func (s *store) add(row []byte) error {
	if s.writer == nil {
		s.writer = bufio.NewWriterSize(&s.bytes, bufferBytes)
	}
	_, _ = s.writer.Write(binary.LittleEndian.AppendUint32(s.writer.AvailableBuffer(), uint32(len(row)))) // its error lasts
	_, err := s.writer.Write(row)
	return err
}

func (s *store) flush() (err error) {
	if s.writer != nil {
		err, s.writer = s.writer.Flush(), nil
	}
	return err
}

func (s *store) read(at span) (string, error) {
	row := make([]byte, at.length)
	if n, err := s.bytes.ReadAt(row, at.offset); n < len(row) {
		return "", unreadable(err)
	}
	return string(row), nil
}

func unreadable(cause error) error {
	return fmt.Errorf("%w (%v); check its disk, or set TMPDIR to a folder on another", errUnreadable, cause)
}

type storedRow struct {
	span
	encoded string
}

func (s *store) all() iter.Seq2[storedRow, error] {
	return func(yield func(storedRow, error) bool) {
		in := bufio.NewReaderSize(io.NewSectionReader(&s.bytes, 0, s.bytes.Size()), bufferBytes)
		buffer := make([]byte, lengthBytes)
		for offset := int64(0); offset < s.bytes.Size(); {
			_, err := io.ReadFull(in, buffer[:lengthBytes])
			at := span{offset + lengthBytes, binary.LittleEndian.Uint32(buffer)}
			if err == nil {
				buffer = slices.Grow(buffer[:0], int(at.length))[:at.length]
				_, err = io.ReadFull(in, buffer)
			}
			if err != nil {
				yield(storedRow{}, unreadable(err))
				return
			}
			if offset = at.offset + int64(at.length); !yield(storedRow{at, string(buffer)}, nil) {
				return
			}
		}
	}
}

// encode writes a row as readRow left it. The parts that only a question needs come last, as JSON.
func encode(r *Row) ([]byte, error) {
	e := make(encoder, 0, len(r.question())+len(r.Stem)+len(r.Answer)+64)
	e.numbers(int64(r.Place.Row), int64(r.Place.Line), bit(r.IsJSON), bit(r.marked), bit(r.typed), bit(r.Unanswered))
	e.turns(r.Turns)
	e.turns(r.Solution.Turns)
	e.numbers(int64(r.Solution.Repeats), bit(r.Solution.Apart))
	e.texts(string(r.Verifier), r.Stem, r.Answer, r.Tools)
	e.list(r.Aliases)
	if e.numbers(bit(r.options != nil)); r.options != nil {
		e.list(r.options.texts)
		e.list(r.options.labels)
	}
	if e.numbers(bit(r.Puzzle != nil)); r.Puzzle != nil {
		e.numbers(r.Puzzle.Target, int64(len(r.Puzzle.Numbers)))
		e.numbers(r.Puzzle.Numbers...)
	}
	if r.TemplateOptions == nil && r.Fields == nil {
		return e, nil
	}
	objects, err := json.Marshal([...]map[string]any{r.TemplateOptions, r.Fields})
	return append(e, objects...), err
}

// decode returns the row without the parts that are JSON, and their text.
func decode(encoded string) (r *Row, objects string) {
	d := decoder(encoded)
	r = &Row{Place: table.Place{Row: int32(d.number()), Line: int32(d.number())}, IsJSON: d.bit(), marked: d.bit(), typed: d.bit()}
	r.Unanswered, r.Turns = d.bit(), d.turns()
	r.Solution = Solution{Turns: d.turns(), Repeats: int(d.number()), Apart: d.bit()}
	r.Verifier = Verifier(d.text())
	r.Stem, r.Answer, r.Tools, r.Aliases = d.text(), d.text(), d.text(), d.list()
	if d.bit() {
		r.options = &options{d.list(), d.list()}
	}
	if d.bit() {
		r.Puzzle = &Puzzle{Target: d.number()}
		for range d.number() {
			r.Puzzle.Numbers = append(r.Puzzle.Numbers, d.number())
		}
	}
	return r, string(d)
}

// Row reads the row that Keys[i] stands for.
func (f *File) Row(i int) (*Row, error) {
	encoded, err := f.store.read(f.Keys[i].span())
	if err != nil {
		return nil, err
	}
	row, objects := decode(encoded)
	if objects != "" {
		var decoded [2]map[string]any
		decoder := json.NewDecoder(strings.NewReader(objects))
		decoder.UseNumber()
		_ = decoder.Decode(&decoded) // encode wrote it
		row.TemplateOptions, row.Fields = decoded[0], decoded[1]
	}
	_ = f.settle(row) // a row has a key only if this has succeeded before
	return row, nil
}

// Sample reads up to n distinct rows, and fewer if they are long. They are in the order of their hashes, and so as good as random.
func (f *File) Sample(n int) (rows []*Row, err error) {
	const mostBytes = 8 << 20
	for i, bytes := 0, 0; i < min(n, len(f.Distinct)) && bytes < mostBytes; i++ {
		row, err := f.Row(int(f.Distinct[i]))
		if err != nil {
			return nil, err
		}
		rows, bytes = append(rows, row), bytes+int(f.Keys[f.Distinct[i]].length)
	}
	return rows, nil
}

type encoder []byte

func bit(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

func (e *encoder) numbers(numbers ...int64) {
	for _, n := range numbers {
		*e = binary.AppendVarint(*e, n)
	}
}

func (e *encoder) texts(texts ...string) {
	for _, text := range texts {
		*e = append(binary.AppendVarint(*e, int64(len(text))), text...)
	}
}

func (e *encoder) list(texts []string) {
	e.numbers(int64(len(texts)))
	e.texts(texts...)
}

func (e *encoder) turns(turns []Turn) {
	e.numbers(int64(len(turns)))
	for _, turn := range turns {
		e.texts(turn.Role, turn.Content)
	}
}

type decoder string

func (d *decoder) number() int64 {
	n, length := binary.Varint([]byte((*d)[:min(len(*d), binary.MaxVarintLen64)]))
	*d = (*d)[length:]
	return n
}

func (d *decoder) bit() bool { return d.number() == 1 }

func (d *decoder) text() string {
	length := d.number()
	text := string((*d)[:length])
	*d = (*d)[length:]
	return text
}

func (d *decoder) turns() (turns []Turn) {
	for range d.number() {
		turns = append(turns, Turn{d.text(), d.text()})
	}
	return slices.Clip(turns)
}

func (d *decoder) list() (texts []string) {
	for range d.number() {
		texts = append(texts, d.text())
	}
	return texts
}
