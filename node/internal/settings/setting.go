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

	"github.com/spf13/pflag"
)

// A Setting is a row of the table, bound to a field of one Config.
type Setting struct {
	Name    string // of the flag. The variable and the keys in TOML and JSON follow from it
	Value          // the field, its type and its bounds
	Help    string
	Default string // in words; leave it out if the default is off, or is one value in defaults.go
	Page    string // where docs/ says more
	Traits  Traits
}

// Traits are the ways in which a setting differs from the usual, which is a flag that the home remembers.
type Traits int

// The traits.
const (
	NotRemembered Traits = 1 << iota // it holds for one start, and is in neither home.json nor status
	NoFlag                           // the home remembers it, but the node itself sets it
	Joins                            // giving it puts a node in a swarm
	OneSwarm                         // it is granted to one swarm, and a home does not take it along to another
	OwnWork                          // it names the user's own files, words or programs, which a new swarm sees only if they are given again
)

// A Table is a list of settings.
type Table []Setting

// Only returns the rows of these names.
func (t Table) Only(names ...string) Table {
	return t.where(func(s Setting) bool { return slices.Contains(names, s.Name) })
}

// With returns the rows that have a trait.
func (t Table) With(trait Traits) Table {
	return t.where(func(s Setting) bool { return s.Traits&trait != 0 })
}

// Without returns the rows that lack a trait.
func (t Table) Without(trait Traits) Table {
	return t.where(func(s Setting) bool { return s.Traits&trait == 0 })
}

// Given returns the rows whose fields are set.
func (t Table) Given() Table { return t.where(Setting.isSet) }

func (t Table) where(keep func(Setting) bool) Table {
	return slices.DeleteFunc(slices.Clone(t), func(s Setting) bool { return !keep(s) })
}

// Names lists the rows' names.
func (t Table) Names() (names []string) {
	for _, s := range t {
		names = append(names, s.Name)
	}
	return names
}

// AddFlags adds a flag for each row.
func (t Table) AddFlags(flags *pflag.FlagSet) {
	for _, s := range t.Without(NoFlag) {
		help := s.Help
		if usual := s.DefaultText(); usual != "" {
			help += " (default: " + usual + ")"
		}
		if flag := flags.VarPF(s.Value, s.Name, "", help); s.Type() == "bool" {
			flag.NoOptDefVal = "true"
		}
	}
}

// DefaultText is the default as the help and the docs give it. It is empty for a setting that is off unless given.
func (s Setting) DefaultText() string {
	if rows := usualRows().Only(s.Name); s.Default == "" && len(rows) > 0 {
		return fmt.Sprint(rows[0].plain())
	}
	return s.Default
}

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

// inherit gives c each of past's settings that c does not set, but for those named.
func (c *Config) inherit(past Config, except ...string) {
	inherited := All(&past).Without(NotRemembered).Given().where(func(s Setting) bool { return !slices.Contains(except, s.Name) })
	if c.Swarm != nil || past.Swarm != nil {
		c.Swarm = new(valueOr(c.Swarm, Swarm{})) // a copy, since the caller's must not change
	}
	rows := All(c)
	for _, from := range inherited {
		if to := rows.Only(from.Name)[0]; !to.isSet() {
			to.field().Set(from.field())
		}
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

func valueOr[T any](value *T, fallback T) T {
	if value == nil {
		return fallback
	}
	return *value
}
