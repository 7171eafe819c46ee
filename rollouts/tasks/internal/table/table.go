// Package table reads rows from JSON Lines, JSON, CSV, TSV and Parquet files,
// gzipped or not, as people really save them. The format is told by content.
// Whatever it passes over, it notes; whatever is broken is an error with its place.
// It holds only a few rows at a time, however large the file.
package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
)

// Limits on a file. Time is linear within them.
const (
	MaxBytes    = 1 << 30 // after decompression
	MaxRowBytes = 1 << 20
	MaxDepth    = 32
	MaxColumns  = 4096
)

// ErrTooLarge is the error for a file past MaxBytes.
var ErrTooLarge = fmt.Errorf("it holds more than the limit of %d GiB; read its start with --max-rows, "+
	"or split it and give --data once for each part", MaxBytes>>30)

var (
	errLongRow = fmt.Errorf("the row is longer than the limit of %d MiB; shorten or remove it", MaxRowBytes>>20)
	errTooDeep = fmt.Errorf("values are nested deeper than the limit of %d levels; flatten them", MaxDepth)
	errTooWide = fmt.Errorf("there are more than the limit of %d columns; remove some", MaxColumns)
)

// A Table is an opened file.
type Table struct {
	Format    string   // in words, for people
	Separator byte     // of a CSV or TSV file; else 0
	Columns   []string // in file order; "1", "2", … without a header
	Notes     []string // what was assumed or passed over

	Classes map[string][]string // for a column of class numbers, the names that the file gives them

	bareTabs bool // each line is a row, and a quote is a character like any other
	source   *source
	rows     rowFormat
}

// A rowFormat finds a file's rows, which is quick, apart from decoding them, which many goroutines can do at once.
type rowFormat interface {
	// scan hands over each record until that fails. Its own errors have their place.
	scan(each func(Record) error) error
	decode(Record) (map[string]any, error)
}

// A Record is a row that is not yet decoded.
type Record struct {
	Place Place
	Size  int // in bytes

	text   string
	values parquet.Row
}

// A Place is where a row stands: its number among the rows, and the line it
// starts on, if the format has lines. Both count from 1.
type Place struct{ Row, Line int32 }

func (p Place) String() string {
	switch {
	case p.Line == 0:
		return fmt.Sprintf("row %d", p.Row)
	case p.Row == 0 || p.Row == p.Line:
		return fmt.Sprintf("line %d", p.Line)
	}
	return fmt.Sprintf("line %d (row %d)", p.Line, p.Row)
}

// Wrap puts the place in front of an error.
func (p Place) Wrap(err error) error { return fmt.Errorf("%s: %w", p, err) }

// Hints say what the caller wants of a file.
type Hints struct {
	IsColumn func(name string) bool // whether a name is one that the caller looks for
	ByNumber bool                   // the caller needs no names, so there may be no header
	Partial  bool                   // the caller may stop early, so only what it reads counts towards MaxBytes
}

// Open works out a file's format. Errors do not repeat the path.
func Open(path string, hints Hints) (*Table, error) {
	source, err := openSource(path)
	if err != nil {
		return nil, err
	}
	t := &Table{source: source}
	if err := t.identify(hints); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	if source.gzipped {
		t.Format += ", gzipped"
	}
	return t, nil
}

func (t *Table) identify(hints Hints) error {
	if t.source.info.Size() > MaxBytes && !hints.Partial {
		return ErrTooLarge
	}
	head := t.source.head()
	if bytes.HasPrefix(head, []byte("PAR1")) {
		return t.openParquet(hints)
	}
	for magic, advice := range foreignFormats {
		if bytes.HasPrefix(head, []byte(magic)) {
			return errors.New("it is " + advice)
		}
	}
	switch isJSON, err := t.source.text().checkStart(); {
	case err != nil:
		return err
	case isJSON:
		return t.openJSON(hints)
	}
	return t.openDelimited(hints)
}

func (s *source) text() *text { return newText(s.open()) }

// Close fails if the file changed while it was open.
func (t *Table) Close() error { return t.source.close() }

var errStop = errors.New("the caller wants no more rows")

// Records yields the rows from the first, and ends after an error. One loop over them must end before the next begins.
func (t *Table) Records() iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		err := t.rows.scan(func(r Record) error {
			if !yield(r, nil) {
				return errStop
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStop) {
			yield(Record{}, err)
		}
	}
}

// Fields maps a record's column names to what encoding/json would decode, with json.Number for numbers.
// It is safe for concurrent use.
func (t *Table) Fields(r Record) (map[string]any, error) {
	if !utf8.ValidString(r.text) {
		return nil, errNotUTF8
	}
	return t.rows.decode(r)
}

// Count counts the rows, up to most, without decoding them. So it finds quickly whether a file is past a limit.
func (t *Table) Count(ctx context.Context, most int) (n int, err error) {
	if p, ok := t.rows.(*parquetRows); ok {
		return p.count(ctx, most)
	}
	for _, err := range t.Records() {
		if errors.Is(err, errOpenQuote) && t.Separator == '\t' && !t.bareTabs { // TSV has no quoting by its standard, nor in GLUE's files
			t.bareTabs = true
			if n, bareErr := t.Count(ctx, most); bareErr == nil {
				t.notef("some quotes are not closed, so each line is read as a row, with its quotes as they stand")
				return n, nil
			}
		}
		if err != nil {
			return 0, err
		}
		if n++; n >= most || n%1024 == 0 && ctx.Err() != nil {
			break
		}
	}
	return n, ctx.Err()
}

func (t *Table) notef(format string, args ...any) {
	t.Notes = append(t.Notes, fmt.Sprintf(format, args...))
}
