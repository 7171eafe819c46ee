package table

import (
	"errors"
	"fmt"
	"strings"

	"github.com/parquet-go/jsonlite"
)

// gap is what may stand between values. Commas are optional, since people join and trim files by hand.
const gap = " \t\n,"

var errNeverClosed = errors.New("the JSON that starts here is never closed: a bracket is missing, or the file is cut short")

// value consumes the JSON value that the window starts with, which lies within depth brackets. It finds the value's
// end without decoding it, and enforces the limits on length and nesting.
func (t *text) value(depth int) (string, error) {
	s, level := t.rest[:min(len(t.rest), MaxRowBytes)], depth
	for i := 0; i < len(s); i++ {
		switch s[i] {
		case '"':
			length := stringLength(s[i:])
			if strings.Contains(s[i:i+length], "\n") {
				t.take(i)
				return "", errors.New(`a string is not closed on its line; write a line break inside it as \n`)
			}
			if i += length; i == len(s) {
				continue
			}
		case '[', '{':
			if level++; level > MaxDepth {
				t.take(i)
				return "", errTooDeep
			}
		case ']', '}':
			level--
		default:
			if level == depth && i+1 < len(t.rest) && !strings.Contains(gap+"]}", t.rest[i+1:i+2]) {
				continue // within a number or a word
			}
		}
		if level <= depth {
			return t.take(i + 1), nil
		}
	}
	switch {
	case len(t.rest) <= MaxRowBytes:
		return "", errNeverClosed
	case strings.Contains(s, "\n"):
		return "", fmt.Errorf("a closing bracket is missing, or %w", errLongRow)
	}
	return "", errLongRow
}

// stringLength returns the index of the quote that closes the one which s starts with, or len(s).
func stringLength(s string) int {
	for end := 1; ; end++ {
		if end += indexOrEnd(s[end:], '"'); end == len(s) {
			return end
		}
		if backslashes := end - len(strings.TrimRight(s[:end], `\`)); backslashes%2 == 0 {
			return end
		}
	}
}

// items consumes an array or an object of any length. It calls each with the window at an item, which each must
// consume. An array's items have no key.
func (t *text) items(each func(key string) error) error {
	if err := t.skip(gap); err != nil {
		return err
	} else if t.rest == "" || t.rest[0] != '[' && t.rest[0] != '{' {
		return errors.New("a JSON array or object should start here")
	}
	isObject := t.take(1) == "{"
	for {
		key, err := "", t.skip(gap)
		if err == nil && t.rest != "" && (t.rest[0] == ']' || t.rest[0] == '}') {
			t.take(1)
			return nil
		}
		if err == nil && isObject && t.rest != "" {
			key, err = t.key()
		}
		if err == nil && t.rest == "" {
			err = errors.New("the JSON is never closed: a bracket is missing, or the file is cut short")
		}
		if err == nil {
			err = each(key)
		}
		if err != nil {
			return err
		}
	}
}

func (t *text) key() (key string, err error) {
	quoted, err := t.value(0)
	if err != nil {
		return "", err
	} else if key, err = jsonlite.Unquote(quoted); err != nil {
		return "", errors.New("a key in double quotes should stand here, or a closing bracket is missing above")
	}
	return strings.Clone(key), t.skip(gap + ":")
}

// skipValue consumes a value of any length, whose strings are no longer than a row may be.
func (t *text) skipValue(depth int) error {
	_, err := t.value(depth)
	if errors.Is(err, errLongRow) && (t.rest[0] == '[' || t.rest[0] == '{') {
		return t.items(func(string) error { return t.skipValue(depth + 1) })
	}
	return err
}

// DecodeJSON decodes exactly one value, within the limits on a row, and keeps its numbers as they are written.
func DecodeJSON(value string) (any, error) {
	if _, err := (&text{rest: value}).value(0); errors.Is(err, errTooDeep) || errors.Is(err, errLongRow) {
		return nil, err
	}
	return decodeValue(value)
}

// decodeValue gives what encoding/json does, several times as fast. Its strings may share the text's memory.
func decodeValue(text string) (any, error) {
	if !jsonlite.Valid(text) { // parsing alone does not look into strings
		return nil, errors.New("it is not valid JSON")
	}
	parsed, err := jsonlite.Parse(text)
	if err != nil {
		return nil, err
	}
	return plainValue(parsed), nil
}

func plainValue(v *jsonlite.Value) any {
	switch v.Kind() {
	case jsonlite.String:
		return v.String()
	case jsonlite.Number:
		return v.Number()
	case jsonlite.True, jsonlite.False:
		return v.Kind() == jsonlite.True
	case jsonlite.Array:
		items := make([]any, 0, v.Len())
		for item := range v.Array {
			items = append(items, plainValue(item))
		}
		return items
	case jsonlite.Object:
		members := make(map[string]any, v.Len())
		for key, member := range v.Object {
			members[key] = plainValue(member)
		}
		return members
	}
	return nil
}
