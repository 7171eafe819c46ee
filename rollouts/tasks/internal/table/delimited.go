package table

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const separators = "\t;,|"

var formats = map[byte]string{'\t': "TSV", ';': "CSV with semicolons", ',': "CSV", '|': "CSV with bars"}

// A sampled record is one of a file's first.
type sampled struct {
	line  int32
	cells []string
}

// A layout is one reading of a file's first records.
type layout struct {
	separator  byte
	sample     []sampled
	err        error // what ended the sample early
	width      int   // the commonest number of cells, preferring more than one
	regular    int   // records of that width
	top        int   // index in sample of the table's first record
	knownNames int   // in that record
}

func (t *Table) openDelimited(hints Hints) error {
	var layouts []layout
	for _, separator := range []byte(separators) {
		layouts = append(layouts, survey(&scanner{text: t.source.text(), separator: separator}, hints))
	}
	l := slices.MaxFunc(layouts, func(a, b layout) int { return cmp.Or(a.knownNames-b.knownNames, a.regular-b.regular) })
	if l.regular == 0 && l.knownNames > 0 { // one column; a comma in it is most likely a mistake to report
		l = layouts[2]
	}
	stopped := slices.IndexFunc(layouts, func(l layout) bool { return errors.Is(l.err, errTooWide) || errors.Is(l.err, errSingleQuotes) })
	if stopped >= 0 && l.regular == 0 && l.knownNames == 0 { // and not one long column under another separator
		return layouts[stopped].err
	} else if len(l.sample) == 0 {
		return cmp.Or(l.err, errors.New("it has no rows"))
	}

	t.Format, t.Separator = formats[l.separator], l.separator
	top, skip := l.sample[l.top], l.top
	if !utf8.ValidString(strings.Join(top.cells, " ")) {
		return Place{Line: top.line}.Wrap(errNotUTF8)
	} else if len(top.cells) > 1 && !slices.ContainsFunc(top.cells, func(cell string) bool { return !singleQuoted.MatchString(cell) }) {
		return Place{Line: top.line}.Wrap(errSingleQuotes)
	}
	if skip > 0 {
		t.notef("the lines above line %d are taken for a title", top.line)
	}
	if l.knownNames > 0 || !hints.ByNumber || l.namesOverNumbers() {
		t.Columns, skip = columnNames(top.cells), skip+1
		if l.knownNames == 0 && hints.ByNumber {
			t.notef("line %d is taken for a header, since it has a word above a column of numbers", top.line)
		}
	} else {
		t.Columns = columnNames(make([]string, max(l.width, len(top.cells))))
		t.notef("line %d is read as a row; if it is a header, choose the columns by name", top.line)
	}
	t.rows = delimitedRows{t, skip}
	return nil
}

var singleQuoted = regexp.MustCompile(`^'.*'$`)

type delimitedRows struct {
	*Table
	above int // records of title and header
}

func (t delimitedRows) scan(each func(Record) error) error {
	s := scanner{text: t.source.text(), separator: t.Separator, bare: t.bareTabs}
	for number := int32(1 - t.above); ; number++ {
		r, err := s.next()
		switch r.Place.Row = max(number, 0); {
		case err == io.EOF:
			return nil
		case err != nil && r.Place.Line > 0:
			return r.Place.Wrap(err)
		case err == nil && number > 0 && t.bareTabs && strings.Count(r.text, "\t") != len(t.Columns)-1:
			return r.Place.Wrap(errOpenQuote)
		case err == nil && number > 0:
			err = each(r)
		}
		if err != nil {
			return err
		}
	}
}

func (t delimitedRows) decode(r Record) (map[string]any, error) {
	cells, _, _ := split(r.text, t.Separator, t.bareTabs, make([]string, 0, len(t.Columns))) // the scan has split it without fault
	if len(cells) > len(t.Columns) {
		return nil, fmt.Errorf("%d values for %d columns; put quotes around a value that holds %q", len(cells), len(t.Columns), t.Separator)
	}
	if len(cells) > 1 && slices.Equal(cells, t.Columns) {
		return nil, fmt.Errorf("the header %q stands here again; remove it", strings.Join(cells, string(t.Separator)))
	}
	fields := make(map[string]any, len(t.Columns))
	for i, name := range t.Columns {
		fields[name] = ""
		if i < len(cells) {
			fields[name] = cells[i]
		}
	}
	return fields, nil
}

// survey finds where the table starts: at the record with the most known column
// names, else at the first of the usual width.
func survey(s *scanner, hints Hints) layout {
	const sampleSize, sampleBytes, maxTitle = 100, 8 * MaxRowBytes, 20
	l := layout{separator: s.separator, width: 1}
	widths := map[int]int{}
	for size := 0; len(l.sample) < sampleSize && size < sampleBytes; {
		r, err := s.next()
		if err == io.EOF {
			break
		} else if err != nil {
			l.err = Place{Line: s.line}.Wrap(err)
			break
		}
		l.sample, size = append(l.sample, sampled{r.Place.Line, slices.Clone(s.cells)}), size+r.Size
		if width := len(s.cells); width > 1 {
			if widths[width]++; widths[width] > l.regular {
				l.width, l.regular = width, widths[width]
			}
		}
	}
	head := l.sample[:min(len(l.sample), maxTitle)]
	l.top = max(0, slices.IndexFunc(head, func(r sampled) bool { return len(r.cells) >= min(2, l.width) }))
	for i, r := range head {
		known := 0
		for _, cell := range r.cells {
			if hints.IsColumn(cell) {
				known++
			}
		}
		// Where there may be no header, one usual word could be a row's value.
		if known > l.knownNames && (known > 1 || !hints.ByNumber) {
			l.top, l.knownNames = i, known
		}
	}
	return l
}

var numeric = regexp.MustCompile(`^[-+]?[\d.,]+$`)

// namesOverNumbers reports whether the first record has a word above a column of numbers.
func (l layout) namesOverNumbers() bool {
	below := l.sample[l.top+1:]
	for column, name := range l.sample[l.top].cells {
		notNumber := func(r sampled) bool { return column >= len(r.cells) || !numeric.MatchString(r.cells[column]) }
		if len(below) > 0 && name != "" && !strings.ContainsAny(name, "0123456789") && !slices.ContainsFunc(below, notNumber) {
			return true
		}
	}
	return false
}

// columnNames names an unnamed column by its number, and pads a repeated name
// with spaces, so that it is a distinct key yet still reads as the same name.
func columnNames(header []string) []string {
	names, uses := make([]string, len(header)), map[string]int{}
	for i, name := range header {
		name = cmp.Or(strings.Clone(name), strconv.Itoa(i+1))
		names[i] = name + strings.Repeat(" ", uses[name])
		uses[name]++
	}
	return names
}
