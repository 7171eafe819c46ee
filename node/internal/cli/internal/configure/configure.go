// Package configure fills a command's flags from STARLING_* variables and a TOML file, and explains mistyped names.
package configure

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"starling/node/internal/settings"
)

const (
	configFlag     = "config"
	variablePrefix = "STARLING_"
	environment    = "environment" // the origin of a flag that a variable set

	// Annotations on a flag.
	originKey = "starling-origin"
	ownKey    = "starling-own"
)

// Apply fills in the flags that the command line left out: first from STARLING_* variables, then from the file that --config names.
// A flag that it sets counts as changed.
func Apply(cmd *cobra.Command) error {
	flags := cmd.Flags()
	if err := applyVariables(flags); err != nil {
		return err
	}
	path := flags.Lookup(configFlag).Value.String()
	if path == "" {
		return nil
	}
	entries, err := readFile(path)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if err := checkName(cmd.Root(), e); err != nil {
			return err
		}
	}
	// A command's own table beats the top level.
	for _, table := range []string{tableOf(cmd), ""} {
		for _, e := range entries {
			flag := flags.Lookup(e.name)
			if e.table != table || flag == nil || flag.Changed || (table == "" && isOwn(flag)) {
				continue
			}
			if err := set(flags, flag, e.place, e.key, e.values); err != nil {
				return err
			}
		}
	}
	return nil
}

// OnCommandLine reports whether the user typed the flag, as opposed to keeping it in a variable or the file.
func OnCommandLine(flags *pflag.FlagSet, name string) bool {
	return flags.Changed(name) && flags.Lookup(name).Annotations[originKey] == nil
}

// FromFile reports whether the configuration file set the flag.
func FromFile(flag *pflag.Flag) bool {
	origin := flag.Annotations[originKey]
	return origin != nil && origin[0] != environment
}

// Own marks flags whose names mean something else to other commands, such as bench's --rounds.
// The file sets them only in their command's table.
func Own(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		_ = flags.SetAnnotation(name, ownKey, []string{"true"}) // fails only for a flag that does not exist
	}
}

func isOwn(flag *pflag.Flag) bool { return flag.Annotations[ownKey] != nil }

func applyVariables(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		name := variableName(flag.Name)
		text := os.Getenv(name)
		if err != nil || text == "" || flag.Changed || flag.Name == "help" || flag.Name == "version" {
			return
		}
		values := []string{text}
		if isList(flag) {
			values = strings.Split(text, ",")
		}
		err = set(flags, flag, environment, name, values)
	})
	return err
}

func variableName(flag string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// MistypedVariables maps each variable that nearly names a flag of some command to the one meant.
// Any other STARLING_* variable may be a script's own.
func MistypedVariables(root *cobra.Command) map[string]string {
	names, typos := append(flagNames(root), configFlag), map[string]string{}
	for _, pair := range os.Environ() {
		variable, _, _ := strings.Cut(pair, "=")
		if word, ours := strings.CutPrefix(variable, variablePrefix); ours {
			if nearest := nearestName(flagName(word), names); nearest != "" && variableName(nearest) != variable {
				typos[variable] = variableName(nearest)
			}
		}
	}
	return typos
}

func isList(flag *pflag.Flag) bool {
	_, theirs := flag.Value.(pflag.SliceValue)
	ours, _ := flag.Value.(settings.Value)
	return theirs || ours.Repeats()
}

// set gives a flag the values written under key at place.
func set(flags *pflag.FlagSet, flag *pflag.Flag, place, key string, values []string) error {
	if len(values) != 1 && !isList(flag) {
		return fmt.Errorf("%s: %s takes one value, not a list", place, key)
	}
	for _, text := range values {
		if isList(flag) {
			text = strings.TrimSpace(text)
		}
		if user, err := os.UserHomeDir(); err == nil && strings.HasPrefix(text, "~/") {
			text = user + text[1:] // as a shell would on the command line
		}
		if err := flag.Value.Set(text); err != nil {
			return Refusal(place+": "+key, flag, text, err)
		}
	}
	flag.Changed = true
	return flags.SetAnnotation(flag.Name, originKey, []string{place})
}

// Refusal words the error of a flag that would not take text, for the setting called name.
func Refusal(name string, flag *pflag.Flag, text string, err error) error {
	if flag.Value.Type() == "bool" {
		err = errors.New("must be true or false")
	}
	return fmt.Errorf("%s is %q but %w", name, text, err)
}

// tableOf names the table that belongs to cmd: "rollouts" for `starling rollouts list`.
func tableOf(cmd *cobra.Command) string {
	for cmd.HasParent() && cmd.Parent().HasParent() {
		cmd = cmd.Parent()
	}
	return cmd.Name()
}

// checkName refuses an entry that no command would ever read.
func checkName(root *cobra.Command, e entry) error {
	scope := root
	if e.table != "" {
		var names []string
		for _, cmd := range root.Commands() {
			names = append(names, cmd.Name())
		}
		i := slices.Index(names, e.table)
		if i < 0 {
			return fmt.Errorf("%s: [%s] is not a command%s", e.tablePlace, e.table, Hint(e.table, names, "", "; tables are named after commands, such as [node]"))
		}
		scope = root.Commands()[i]
	}
	if names := flagNames(scope); !slices.Contains(names, e.name) {
		return fmt.Errorf("%s: unknown key %q%s", e.place, e.key, Hint(e.name, names, "", "; keys are the flags in `"+scope.CommandPath()+" --help`"))
	}
	return nil
}

// flagNames lists the flags that the file may set for cmd and the commands under it.
func flagNames(cmd *cobra.Command) (names []string) {
	add := func(flag *pflag.Flag) {
		if flag.Name != configFlag && flag.Name != "help" && flag.Name != "version" {
			names = append(names, flag.Name)
		}
	}
	cmd.LocalFlags().VisitAll(add)
	cmd.InheritedFlags().VisitAll(add)
	for _, child := range cmd.Commands() {
		names = append(names, flagNames(child)...)
	}
	return names
}
