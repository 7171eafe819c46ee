package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const (
	sectionKey = "starling-section"
	mainFlags  = "Main" // the title of the section that comes first
)

// The help lists commands in the order that they were added.
func init() { cobra.EnableCommandSorting = false }

// fileUnder puts flags that exist under a title in the help.
func fileUnder(flags *pflag.FlagSet, title string, names ...string) {
	for _, name := range names {
		_ = flags.SetAnnotation(name, sectionKey, []string{title + " flags"})
	}
}

// helpCommand differs from cobra's in refusing a command that does not exist.
func helpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "help [COMMAND]",
		Short: "Explain a command",
		RunE: func(cmd *cobra.Command, words []string) error {
			topic, rest, err := cmd.Root().Find(words)
			if err := cmp.Or(err, explainCommand(topic, rest)); err != nil {
				return err
			}
			topic.InitDefaultHelpFlag()
			return topic.Help()
		},
	}
}

// printUsage is cobra's usage text with the flags in sections, since node has dozens.
func printUsage(cmd *cobra.Command) error {
	var text strings.Builder
	if cmd.HasAvailableSubCommands() {
		fmt.Fprintf(&text, "Usage:\n  %s COMMAND [flags]\n", cmd.CommandPath())
	} else {
		fmt.Fprintf(&text, "Usage:\n  %s\n", cmd.UseLine())
	}
	if cmd.HasExample() {
		fmt.Fprintf(&text, "\nExamples:\n%s\n", cmd.Example)
	}

	title := ""
	for _, child := range cmd.Commands() {
		if !child.IsAvailableCommand() {
			continue
		}
		if next := cmp.Or(child.GroupID, "Commands"); next != title {
			title = next
			fmt.Fprintf(&text, "\n%s:\n", title)
		}
		fmt.Fprintf(&text, "  %-11s %s\n", child.Name(), child.Short)
	}

	for _, s := range flagSections(cmd) {
		if s.HasAvailableFlags() {
			fmt.Fprintf(&text, "\n%s:\n%s", s.Name(), s.FlagUsages())
		}
	}
	text.WriteString("\nEvery flag is also a variable, such as STARLING_LOG_LEVEL, and a key in the --config file.\n")
	_, err := fmt.Fprint(cmd.OutOrStdout(), text.String())
	return err
}

// flagSections sorts a command's flags into sets named by their titles, with the common flags last.
func flagSections(cmd *cobra.Command) []*pflag.FlagSet {
	newSection := func(title string) *pflag.FlagSet {
		s := pflag.NewFlagSet(title, pflag.ContinueOnError)
		s.SortFlags = false
		return s
	}
	sections, common := []*pflag.FlagSet{newSection("Flags"), newSection(mainFlags + " flags")}, newSection("Common flags")
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		titles := flag.Annotations[sectionKey]
		switch {
		case flag.Name == "help" || cmd.Root().PersistentFlags().Lookup(flag.Name) != nil:
			common.AddFlag(flag)
		case titles == nil:
			sections[0].AddFlag(flag)
		default:
			i := slices.IndexFunc(sections, func(s *pflag.FlagSet) bool { return s.Name() == titles[0] })
			if i < 0 {
				i, sections = len(sections), append(sections, newSection(titles[0]))
			}
			sections[i].AddFlag(flag)
		}
	})
	return append(sections, common)
}
