package settings

import (
	"fmt"
	"slices"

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

func valueOr[T any](value *T, fallback T) T {
	if value == nil {
		return fallback
	}
	return *value
}
