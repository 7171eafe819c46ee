package table

import (
	"errors"
	"fmt"
	"io"
	"strings"
)

var (
	errOpenQuote    = errors.New(`a quoted value is not closed where it should be; write a quote inside quotes as ""`)
	errSingleQuotes = errors.New(`a value is in single quotes, and only double quotes count; write "a, b" for 'a, b'`)
)

// A scanner splits delimited text into records. encoding/csv will not do: when
// strict it refuses `5" nail` and padded quotes, and when lazy it lets one stray
// quote swallow the rows that follow.
type scanner struct {
	*text
	separator byte
	bare      bool     // quotes mean nothing
	cells     []string // of the last record: trimmed, and without the empty ones at its end
}

// next returns the next record that is not blank, or io.EOF.
func (s *scanner) next() (Record, error) {
	for {
		if err := s.skip("\n"); err != nil {
			return Record{}, err
		} else if s.rest == "" {
			return Record{}, io.EOF
		}
		r := Record{Place: Place{Line: s.line}}
		var err error
		if s.cells, r.Size, err = split(s.rest, s.separator, s.bare, s.cells[:0]); err != nil {
			return r, err
		}
		if r.text = s.take(r.Size); len(s.cells) > 0 {
			return r, nil
		}
		// Spreadsheets leave blank rows by the million, and those need no splitting.
		blank := len(s.rest) - len(strings.TrimLeft(s.rest, "\n "+string(s.separator)))
		s.take(strings.LastIndexByte(s.rest[:blank], '\n') + 1)
	}
}

// split appends the cells of the first record, and returns its length with its line end.
func split(text string, separator byte, bare bool, cells []string) (_ []string, length int, err error) {
	lineEnd, inSingleQuotes := -1, false
	for last := false; !last; length++ {
		cell, n := "", 0
		if !bare {
			cell, n, err = quotedCell(text[length:], separator)
		}
		if n == 0 && err == nil {
			if lineEnd < length {
				lineEnd = length + indexOrEnd(text[length:], '\n')
			}
			n = indexOrEnd(text[length:lineEnd], separator)
			cell = strings.TrimSpace(text[length : length+n])
			inSingleQuotes, err = followSingleQuotes(cell, inSingleQuotes && separator != '\t')
		}
		switch length += n; {
		case err != nil:
			return cells, 0, err
		case length > MaxRowBytes:
			return cells, 0, errLongRow
		case len(cells) == MaxColumns && cell != "":
			return cells, 0, errTooWide
		case len(cells) < MaxColumns:
			cells = append(cells, cell)
		}
		last = length == len(text) || text[length] == '\n'
	}
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return cells, min(length, len(text)), nil
}

func indexOrEnd(text string, c byte) int {
	if i := strings.IndexByte(text, c); i >= 0 {
		return i
	}
	return len(text)
}

// followSingleQuotes refuses 'a, b', which would be cut into two cells. Apostrophes within words do not count.
func followSingleQuotes(cell string, open bool) (stillOpen bool, err error) {
	starts, ends := strings.HasPrefix(cell, "'"), strings.HasSuffix(cell, "'")
	if starts == ends || strings.Count(cell, "'")%2 == 0 {
		return open, nil
	} else if ends && open {
		return false, errSingleQuotes
	}
	return starts, nil
}

// quotedCell reads a value in double quotes, up to its separator or line end. The length is 0 if there is none.
func quotedCell(text string, separator byte) (cell string, length int, err error) {
	quoted, ok := strings.CutPrefix(strings.TrimLeft(text, " "), `"`)
	if !ok {
		return "", 0, nil
	}
	end := closingQuote(quoted)
	if end < 0 && len(text) > MaxRowBytes {
		return "", 0, fmt.Errorf("%w, or else %w", errOpenQuote, errLongRow)
	} else if end < 0 {
		return "", 0, errOpenQuote
	}
	if after := strings.TrimLeft(quoted[end+1:], " "); after == "" || after[0] == separator || after[0] == '\n' {
		return strings.TrimSpace(strings.ReplaceAll(quoted[:end], `""`, `"`)), len(text) - len(after), nil
	}
	if strings.ContainsAny(quoted[:end], string([]byte{'\n', separator})) {
		return "", 0, errOpenQuote
	}
	return "", 0, nil // the value merely begins with a quotation: "Hello" in French?
}

func closingQuote(text string) int {
	for at := 0; ; at += 2 {
		next := strings.IndexByte(text[at:], '"')
		if next < 0 {
			return -1
		}
		if at += next; !strings.HasPrefix(text[at+1:], `"`) {
			return at
		}
	}
}
