package configure

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 1 << 20

// entry is one key of the file with its values, as text for a flag to parse.
type entry struct {
	table, tablePlace string // empty at the top level
	key               string // as written
	name              string // as a flag
	place             string // "file:line"
	values            []string
}

func readFile(path string) ([]entry, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	// The decoder checks the whole grammar, and the parser under it knows each key's line.
	if err := toml.Unmarshal(text, new(map[string]any)); err != nil {
		return nil, syntaxError(path, text, err)
	}
	var parser unstable.Parser
	parser.Reset(text)
	var entries []entry
	var table, tablePlace string
	seen := map[[2]string]string{}
	for parser.NextExpression() {
		expression := parser.Expression()
		key, line := keyOf(&parser, expression)
		place := fmt.Sprintf("%s:%d", path, line)
		if expression.Kind != unstable.KeyValue {
			table, tablePlace = flagName(key), place
			continue
		}
		e := entry{table: table, tablePlace: tablePlace, key: key, name: flagName(key), place: place}
		if command, name, dotted := strings.Cut(e.name, "."); dotted && table == "" {
			e.table, e.tablePlace, e.name = command, place, name
		}
		if e.values, err = valuesOf(expression.Value()); err != nil {
			return nil, fmt.Errorf("%s: %s %w", place, key, err)
		}
		if first, ok := seen[[2]string{e.table, e.name}]; ok {
			return nil, fmt.Errorf("%s: %s is already set at %s; keep one", place, key, first)
		}
		seen[[2]string{e.table, e.name}] = place
		entries = append(entries, e)
	}
	return entries, parser.Error()
}

// readText returns the file as UTF-8 with Unix line ends, however an editor saved it.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration file: %w", err)
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(file, maxFileBytes+1), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration file: %w", err)
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is over 1 MiB; --config takes a short TOML file", path)
	}
	text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	for i, line := range bytes.Split(text, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("%s:%d: this line is not UTF-8 text; save the file as UTF-8", path, i+1)
		}
	}
	return text, nil
}

func syntaxError(path string, text []byte, err error) error {
	cause := strings.TrimPrefix(err.Error(), "toml: ")
	var decoding *toml.DecodeError
	if !errors.As(err, &decoding) {
		return fmt.Errorf("%s: %s", path, cause)
	}
	line, _ := decoding.Position()
	lines := strings.Split(string(text), "\n")
	return fmt.Errorf("%s:%d: %.80q is not TOML (%s)\nWrite one key = value a line, with text in straight quotes: model = \"starter\"",
		path, line, strings.TrimSpace(lines[min(line, len(lines))-1]), cause)
}

func keyOf(parser *unstable.Parser, expression *unstable.Node) (key string, line int) {
	var parts []string
	for it := expression.Key(); it.Next(); {
		parts = append(parts, string(it.Node().Data))
		line = parser.Shape(it.Node().Raw).Start.Line
	}
	return strings.Join(parts, "."), line
}

// flagName lets max_tokens and Max-Tokens both stand for --max-tokens.
func flagName(key string) string { return strings.ToLower(strings.ReplaceAll(key, "_", "-")) }

func valuesOf(node *unstable.Node) ([]string, error) {
	switch node.Kind {
	case unstable.String, unstable.Bool:
		return []string{string(node.Data)}, nil
	case unstable.Integer, unstable.Float:
		return []string{strings.TrimPrefix(strings.ReplaceAll(string(node.Data), "_", ""), "+")}, nil
	case unstable.Array:
		var all []string
		for it := node.Children(); it.Next(); {
			values, err := valuesOf(it.Node())
			if err != nil {
				return nil, err
			}
			all = append(all, values...)
		}
		return all, nil
	}
	return nil, errors.New("must be text in quotes, a number, true, false or a list")
}
