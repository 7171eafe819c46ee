package settings

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

func (s Setting) key() string { return strings.ReplaceAll(s.Name, "-", "_") }

// plain returns the value of a row that is set, for JSON. Lengths of time are as a user would type them,
// and a seed is text since JavaScript would round it.
func (s Setting) plain() any {
	switch value := reflect.Indirect(s.field()).Interface().(type) {
	case time.Duration, uint64:
		return fmt.Sprint(value)
	case string:
		return spell(value)
	case []string:
		texts := slices.Clone(value)
		for i := range texts {
			texts[i] = spell(texts[i])
		}
		return texts
	default:
		return value
	}
}

// Flags returns the settings that are set, as status and home.json show them: with underscores for hyphens.
func Flags(c Config) map[string]any {
	flags := map[string]any{}
	for _, s := range All(&c).Without(NotRemembered).Given() {
		flags[s.key()] = s.plain()
	}
	return flags
}

// MarshalJSON writes what a home remembers of c.
func (c Config) MarshalJSON() ([]byte, error) { return json.Marshal(Flags(c)) }

// UnmarshalJSON reads what MarshalJSON wrote. It passes over the keys of settings that no longer exist.
func (c *Config) UnmarshalJSON(data []byte) error {
	var stored map[string]json.RawMessage
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	*c = Config{Swarm: &Swarm{}}
	for _, s := range All(c).Without(NotRemembered) {
		if value, ok := stored[s.key()]; ok {
			if err := s.read(value); err != nil {
				return fmt.Errorf("%s: %w", s.key(), err)
			}
		}
	}
	if reflect.ValueOf(*c.Swarm).IsZero() {
		c.Swarm = nil
	}
	return nil
}

func (s Setting) read(value json.RawMessage) error {
	err := json.Unmarshal(value, s.target)
	if text := ""; err != nil && json.Unmarshal(value, &text) == nil { // as plain wrote it
		return s.Set(text)
	}
	switch field := s.target.(type) {
	case *string:
		*field = unspell(*field)
	case *[]string:
		for i, text := range *field {
			(*field)[i] = unspell(text)
		}
	}
	return err
}

// bytesMark begins a text that is written as Go quotes it. No flag or path can hold this character.
const bytesMark = "\x00"

// spell keeps what JSON would lose: a file's name, say, need not be UTF-8.
func spell(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return bytesMark + strconv.Quote(text)
}

func unspell(text string) string {
	if quoted, marked := strings.CutPrefix(text, bytesMark); marked {
		text, _ = strconv.Unquote(quoted)
	}
	return text
}

// A Change is a setting that differs between two runs.
type Change struct{ Flag, From, To string }

// Changes compares two runs, in order of flag.
func Changes(from, to Config) (changes []Change) {
	before, after := Flags(from), Flags(to)
	for _, s := range All(&Config{Swarm: &Swarm{}}) {
		text := func(flags map[string]any) string {
			if value, set := flags[s.key()]; set {
				return fmt.Sprint(value)
			}
			return "unset"
		}
		if text(before) != text(after) {
			changes = append(changes, Change{"--" + s.Name, text(before), text(after)})
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return cmp.Compare(a.Flag, b.Flag) })
	return changes
}
