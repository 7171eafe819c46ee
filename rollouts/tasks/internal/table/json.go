package table

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// looksLikeJSON tells JSON from a CSV file whose title begins with a bracket.
var looksLikeJSON = regexp.MustCompile(`^(?:\{\s*(?:["'}]|$)|\[\s*(?:[\[\]{"]|\d+\s*,|$))`)

// jsonRows are a file's values, or the items of its only value, or those of one member of that value.
type jsonRows struct {
	source *source
	depth  int    // of the rows: 0, 1 or 2
	key    string // of that member
}

func (t *Table) openJSON(hints Hints) error {
	rows := &jsonRows{source: t.source}
	t.Format, t.rows = "JSON Lines", rows
	if err := rows.find(t, hints); err != nil {
		return err
	}
	if rows.depth > 0 {
		t.Format = "JSON"
	}
	for first := range t.Records() { // what is broken is reported when the rows are read
		t.Columns = keysOf(first.text)
		break
	}
	return nil
}

// find works out where the rows are.
func (r *jsonRows) find(t *Table, hints Hints) error {
	j := r.source.text()
	if err := j.skip(gap); err != nil {
		return err
	}
	start, isArray := Place{Line: j.line}, strings.HasPrefix(j.rest, "[")
	_, rowErr := j.value(0)
	if rowErr != nil && !errors.Is(rowErr, errLongRow) {
		return Place{Line: j.line}.Wrap(rowErr)
	} else if err := j.skip(" \t\n"); err != nil || rowErr == nil && j.rest != "" {
		return err
	} else if isArray {
		r.depth = 1
		return nil
	}

	j = r.source.text()
	o, err := surveyObject(j, hints)
	if o.arrays == nil && !o.hasColumn { // else the object is one row, with a table in it
		o.arrays = o.tables
	}
	switch {
	case err != nil && rowErr == nil: // it is one row, and decoding reports what is broken
	case err != nil:
		return Place{Line: j.line}.Wrap(err)
	case len(o.arrays) > 1:
		return fmt.Errorf("it has rows under several keys, %.60q; save the one you want as its own file, as `jq .KEY FILE` does", o.arrays)
	case len(o.arrays) == 1:
		r.depth, r.key = 2, o.arrays[0]
		t.notef("the rows are the array under %q", r.key)
	case o.members > 1 && o.numbered == o.members:
		return errors.New("it is saved column by column, as pandas does by default; save it with to_json(orient='records')")
	case o.members > 1 && o.objects == o.members && !o.hasColumn:
		r.depth = 1
		t.notef("the file is one object, whose values are the rows")
	case rowErr != nil && !o.hasColumn && j.skip(gap) == nil && j.rest == "":
		return errors.New("it is one object, with no array of rows directly in it; take the rows out, as `jq -c '.KEY[][]' FILE` does")
	case rowErr != nil:
		return start.Wrap(rowErr)
	}
	return nil
}

// An objectSurvey describes the members of a file's only object.
type objectSurvey struct {
	members   int
	objects   int      // members that are objects
	numbered  int      // those whose first key is "0"
	arrays    []string // the keys of some members that are arrays of rows
	tables    []string // and of some that are arrays of arrays
	hasColumn bool     // a key is a column's name, as in an object that is itself a row
}

var numberedObject = regexp.MustCompile(`^\{\s*"0"`)

func surveyObject(j *text, hints Hints) (o objectSurvey, err error) {
	const enough = 10
	err = j.items(func(key string) error {
		o.hasColumn = o.hasColumn || o.members < MaxColumns && hints.IsColumn(key)
		if o.members++; j.rest[0] == '{' {
			o.objects++
		}
		if o.numbered == o.members-1 && numberedObject.MatchString(j.rest) {
			o.numbered++
		}
		switch item := strings.TrimLeft(j.rest[1:], gap); {
		case j.rest[0] != '[':
		case len(o.arrays) < enough && isRow(key, item):
			o.arrays = append(o.arrays, key)
		case len(o.tables) < enough && strings.HasPrefix(item, "["):
			o.tables = append(o.tables, key)
		}
		return j.skipValue(1)
	})
	return o, err
}

// isRow reports whether an array's first item is an object other than a chat's message or tool.
func isRow(arrayKey, item string) bool {
	if !strings.HasPrefix(item, "{") {
		return false
	}
	keys := keysOf(item)
	has := func(key string) bool { return slices.Contains(keys, key) }
	return !has("role") && !has("from") && (arrayKey != "tools" || !has("function") && !has("parameters"))
}

// keysOf lists the keys of the object that a text starts with, in order, or an array's positions.
func keysOf(container string) (keys []string) {
	j := &text{rest: container}
	_ = j.items(func(key string) error { // decoding reports what is broken
		if len(keys) == MaxColumns {
			return errTooWide
		} else if container[0] == '[' {
			key = strconv.Itoa(len(keys) + 1)
		}
		keys = append(keys, key)
		_, err := j.value(1)
		return err
	})
	return keys
}

func (r *jsonRows) scan(each func(Record) error) error {
	j, number := r.source.text(), int32(0)
	var rowErr error // which has its place already
	row := func(string) error {
		number++
		place := Place{number, j.line}
		if value, err := j.value(r.depth); err != nil {
			rowErr = Place{number, j.line}.Wrap(err)
		} else {
			rowErr = each(Record{Place: place, Size: len(value), text: value})
		}
		return rowErr
	}
	var err error
	switch r.depth {
	case 0:
		for err = j.skip(gap); err == nil && j.rest != "" && row("") == nil; {
			err = j.skip(gap)
		}
	case 1:
		err = j.items(row)
	case 2:
		err = j.items(func(key string) error {
			if key == r.key && j.rest[0] == '[' {
				return j.items(row)
			}
			return j.skipValue(1)
		})
	}
	if err == nil {
		err = j.skip(gap)
	}
	switch {
	case rowErr != nil:
		return rowErr
	case errors.Is(err, ErrTooLarge):
		return err
	case err != nil:
		return Place{Line: j.line}.Wrap(err)
	case j.rest != "":
		return Place{Line: j.line}.Wrap(fmt.Errorf("more follows the first JSON value: either the rows are not all within it, or %w", errLongRow))
	}
	return nil
}

func (*jsonRows) decode(r Record) (map[string]any, error) {
	decoded, err := decodeValue(r.text)
	if err != nil {
		return nil, invalidJSON(r.text)
	}
	fields, isObject := decoded.(map[string]any)
	list, isList := decoded.([]any)
	switch {
	case len(fields)+len(list) > MaxColumns:
		return nil, errTooWide
	case isList:
		fields = make(map[string]any, len(list))
		for i, item := range list {
			fields[strconv.Itoa(i+1)] = item
		}
	case !isObject:
		return nil, fmt.Errorf("%.40q is not a JSON object with a prompt and an answer", r.text)
	}
	return fields, nil
}

// invalidJSON has the standard library word the fault, since the fast decoder does not say where it is.
func invalidJSON(row string) error {
	err := json.Unmarshal([]byte(row), new(any))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok && syntax.Offset > 0 {
		return fmt.Errorf("the row is not valid JSON at %.20q: %w", row[syntax.Offset-1:], err)
	}
	return errors.New("the row is not valid JSON")
}
