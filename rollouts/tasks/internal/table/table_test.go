package table

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

func open(t *testing.T, content string) (_ *Table, path string, err error) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "rows")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	table, err := Open(path, Hints{IsColumn: func(name string) bool { return name == "question" }})
	return table, path, err
}

func TestAChangeDuringReadingIsReported(t *testing.T) {
	table, path, err := open(t, "question,answer\na,1\n")
	if err == nil {
		err = os.WriteFile(path, []byte("question,answer\nab,2\n"), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	if err := table.Close(); err == nil || !strings.Contains(err.Error(), "changed while") {
		t.Error(err)
	}
}

func TestALineEndMayStraddleTwoChunks(t *testing.T) {
	for _, end := range []string{"\r\n", "\r\r\n", "\r", "\r\n" + byteOrderMark} {
		for length := 4085; length < 4100; length++ {
			line := strings.Repeat("x", length)
			text := newText(strings.NewReader(line + end + "y"))
			if err := text.fill(); err != nil || text.rest != line+"\ny" {
				t.Errorf("%q after %d bytes gave %q, %v", end, length, text.rest[length:], err)
			}
		}
	}
}

// Rows' references depend on what the last release's decoder, encoding/json, made of them.
func FuzzDecodeJSON(f *testing.F) {
	for _, seed := range []string{`{"a": [1.50, null, true, "\u00e9\ud83d\ude00\ud800\\"], "a": {}}`, `[1e3, -0, []] `, `[01]`, `"\sqrt"`, `{"a": 1, "b": 2, "a": 3}`, `[1,]`, `{"a": 1} x`, "\"\t\""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) { // such a row is refused before it is decoded
			return
		}
		var want any
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		valid := decoder.Decode(&want) == nil && json.Valid([]byte(text))
		if got, err := decodeValue(text); valid != (err == nil) || valid && !reflect.DeepEqual(got, want) {
			t.Errorf("got %#v, %v; want %#v", got, err, want)
		}
	})
}

func FuzzRecords(f *testing.F) {
	for _, seed := range []string{"question;b\n\"x\"\"\";'y\n", `{"k": [{"a": "\""}, {}]}`, `{"a": {"x": 1}, "b": {"x": 2}}`, "[1, 2]\r\n[3]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		table, _, err := open(t, content)
		if err != nil {
			return
		}
		defer func() { _ = table.Close() }()
		rows := 0
		for record, err := range table.Records() {
			if rows++; err != nil {
				return
			}
			_, _ = table.Fields(record)
		}
		if n, err := table.Count(t.Context(), rows+1); n != rows || err != nil {
			t.Errorf("counted %d of %d rows: %v", n, rows, err)
		}
	})
}
