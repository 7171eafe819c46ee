package table

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// looksLikeJSON tells JSON from a CSV file whose title begins with a bracket.
var looksLikeJSON = regexp.MustCompile(`^(?:\{\s*(?:["'}]|$)|\[\s*(?:[\[\]{"]|\d+\s*,|$))`)

// A span is a JSON value's text and where it starts in the file.
type span struct {
	text   string
	offset int
}

func (s span) from(n int) span { return span{s.text[n:], s.offset + n} }

func (s span) skip(chars string) span {
	return s.from(len(s.text) - len(strings.TrimLeft(s.text, chars)))
}

const blank = " \t\n"

func openJSON(text string) (*Table, error) {
	t := &Table{Format: "JSON Lines"}
	rows := span{text, 0}.skip(blank)
	first, rest, err := cutValue(rows, len(text))
	if err != nil {
		return nil, Place{Line: 1 + int32(strings.Count(text[:rest.offset], "\n"))}.Wrap(err)
	}
	if rest.skip(blank).text == "" {
		if array, err := t.findArray(first); err != nil {
			return nil, err
		} else if array.text != "" {
			t.Format, rows = "JSON", span{array.text[1 : len(array.text)-1], array.offset + 1}
		}
	}
	if first, _, err = cutValue(rows.skip(blank), MaxRowBytes); err == nil {
		if first.text == "" {
			return nil, errNoRows
		}
		t.Columns, _ = members(first)
	}

	t.Rows = func(yield func(Row, error) bool) {
		place, counted := Place{Line: 1}, 0
		for rest := rows.skip(blank + ","); rest.text != ""; rest = rest.skip(blank + ",") {
			place.Row++
			place.Line += int32(strings.Count(text[counted:rest.offset], "\n"))
			counted = rest.offset
			fields, after, err := cutRow(rest)
			if err != nil {
				yield(Row{}, place.Wrap(err))
				return
			}
			if rest = after; !yield(Row{place, fields}, nil) {
				return
			}
		}
	}
	for _, err := range t.Rows { // a broken first row would otherwise show as missing columns
		return t, err
	}
	return nil, errNoRows
}

// findArray returns the array of rows in a file's only value, or nothing if that
// value is itself a row.
func (t *Table) findArray(value span) (span, error) {
	if value.text[0] == '[' {
		return value, nil
	}
	var keys []string
	var array span
	names, values := members(value)
	for i, v := range values {
		if v.text[0] != '[' {
			continue
		}
		first, _, _ := cutValue(v.from(1).skip(blank), MaxRowBytes)
		inner, _ := members(first)
		if strings.HasPrefix(first.text, "{") && !slices.Contains(inner, "role") && !slices.Contains(inner, "from") {
			keys, array = append(keys, names[i]), v
		}
	}
	if len(keys) > 1 {
		return span{}, fmt.Errorf("it has rows under several keys, %q; save the one you want as its own file", keys)
	}
	if len(keys) == 1 {
		t.notef("the rows are the array under %q", keys[0])
	}
	return array, nil
}

// members lists an object's keys and values in order, or an array's positions.
func members(container span) (names []string, values []span) {
	if container.text == "" || !strings.Contains("[{", container.text[:1]) {
		return nil, nil
	}
	rest := span{container.text[1 : len(container.text)-1], container.offset + 1}
	next := func() (value span) {
		value, rest, _ = cutValue(rest.skip(blank+",:"), len(rest.text)) // decoding reports what is broken
		return value
	}
	for len(names) < MaxColumns {
		name := strconv.Itoa(len(names) + 1)
		if container.text[0] == '{' && json.Unmarshal([]byte(next().text), &name) != nil {
			break
		}
		value := next()
		if value.text == "" {
			break
		}
		names, values = append(names, name), append(values, value)
	}
	return names, values
}

// cutValue finds the end of the first value without decoding it, and enforces
// the limits on length and nesting. On an error, rest is where the fault is.
func cutValue(s span, limit int) (value, rest span, err error) {
	depth, quoted := 0, false
	for i := 0; i < len(s.text); i++ {
		switch c := s.text[i]; {
		case i >= limit && strings.Contains(s.text[:i], "\n"):
			return span{}, s, fmt.Errorf("a closing bracket is missing, or %w", errLongRow)
		case i >= limit:
			return span{}, s, errLongRow
		case quoted && c == '\\':
			i++
			continue
		case quoted && c == '\n':
			return span{}, s.from(i), errors.New(`a string is not closed on its line; write a line break inside it as \n`)
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[' || c == '{':
			if depth++; depth > MaxDepth {
				return span{}, s.from(i), errTooDeep
			}
		case c == ']' || c == '}':
			depth--
		case depth == 0 && i+1 < len(s.text) && !strings.Contains(blank+",", s.text[i+1:i+2]):
			continue // within a number or a word
		}
		if depth <= 0 && !quoted {
			return span{s.text[:i+1], s.offset}, s.from(i + 1), nil
		}
	}
	if s.text == "" {
		return s, s, nil
	}
	return span{}, s, errors.New("the JSON that starts here is never closed: a bracket is missing, or the file is cut short")
}

func cutRow(s span) (fields map[string]any, rest span, err error) {
	value, rest, err := cutValue(s, MaxRowBytes)
	if err != nil {
		return nil, rest, err
	}
	decoded, err := DecodeJSON(value.text)
	if err != nil {
		return nil, rest, fmt.Errorf("the row is not valid JSON: %w", err)
	}
	switch decoded := decoded.(type) {
	case map[string]any:
		return decoded, rest, nil
	case []any:
		fields = make(map[string]any, len(decoded))
		for i, item := range decoded {
			fields[strconv.Itoa(i+1)] = item
		}
		return fields, rest, nil
	}
	return nil, rest, fmt.Errorf("%.40s is not a JSON object with a prompt and an answer", value.text)
}

// DecodeJSON decodes exactly one value, keeping its numbers as they are written.
func DecodeJSON(text string) (value any, err error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	if _, err := decoder.Token(); err != io.EOF {
		return nil, errors.New("text follows the value")
	}
	return value, nil
}
