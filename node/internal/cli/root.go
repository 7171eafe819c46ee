package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"starling/node/internal/cli/internal/configure"
	"starling/node/internal/cli/internal/terminal"
	"starling/node/internal/settings"
)

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "starling",
		Short: "Post-train language models with reinforcement learning on a swarm of peers",
		Example: `  starling testnet                  four small nodes learn together, offline
  starling node                     train a real model on this machine
  starling node --join INVITE       and share what it tries with a swarm`,
		Version:       readBuild().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	addGroup(root, "Train",
		a.testnetCommand(),
		a.nodeCommand(),
		a.teachCommand(),
		a.seedCommand(),
		a.swarmCommand(),
		a.sweepCommand(),
	)
	addGroup(root, "Watch a running node",
		a.statusCommand(),
		a.pauseCommand(),
		a.resumeCommand(),
	)
	addGroup(root, "Use a model",
		a.askCommand(),
		a.serveCommand(),
		a.scoreCommand(),
		a.exportCommand(),
		a.evalCommand(),
	)
	addGroup(root, "Questions and groups",
		a.solutionsCommand(),
		a.rolloutsCommand(),
		a.tasksCommand(),
		a.dataCommand(),
	)
	addGroup(root, "This machine",
		a.doctorCommand(),
		a.benchCommand(),
		a.keyCommand(),
		a.versionCommand(),
	)
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetUsageFunc(printUsage)
	root.SetFlagErrorFunc(explainFlag)
	root.SetCompletionCommandGroupID("This machine")
	root.InitDefaultCompletionCmd()
	root.SetHelpCommand(helpCommand())
	a.addCommonFlags(root)
	a.prepare(root)
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// addCommonFlags adds the flags of every command, and the step that completes and acts on them.
func (a *app) addCommonFlags(root *cobra.Command) {
	level, format := "info", "text"
	flags := root.PersistentFlags()
	flags.BoolVar(&a.json, "json", false, "print results as JSON")
	flags.String("config", "", "read flags from this TOML `FILE`")
	flags.Var(settings.Choice(&level, "debug", "info", "warn", "error"), "log-level", "the least that is logged")
	flags.Var(settings.Choice(&format, "text", "json"), "log-format", "the log's format")

	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := configure.Apply(cmd); err != nil {
			return err
		}
		if err := a.level.UnmarshalText([]byte(level)); err != nil {
			return err
		}
		a.log = terminal.NewLog(a.stderr, &a.level)
		if a.jsonLog = format == "json"; a.jsonLog {
			a.log = terminal.NewJSONLog(a.stderr, &a.level)
		}
		for typo, meant := range configure.MistypedVariables(root) {
			a.log.Warn(typo + " is ignored; did you mean " + meant + "?")
		}
		return nil
	}
}

// prepare gives cmd and the commands under it the manners that all share.
func (a *app) prepare(cmd *cobra.Command) {
	cmd.Flags().SortFlags = false
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if words := strings.Split(flag.Value.Type(), "|"); len(words) > 1 {
			// This fails only if the command has a completion of its own, which then stands.
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
		}
	})
	if cmd.HasSubCommands() && !cmd.Runnable() {
		cmd.Args = explainCommand
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	} else if cmd.Args == nil {
		cmd.Args = takes()
	}
	if work := cmd.RunE; work != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			a.started = true
			return work(cmd, args)
		}
	}
	for _, child := range cmd.Commands() {
		a.prepare(child)
	}
}

// takes accepts exactly the named arguments.
func takes(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s is missing; the usage is `%s`", names[len(args)], cmd.UseLine())
		case len(args) > len(names):
			return fmt.Errorf("unexpected argument %q; the usage is `%s`", args[len(names)], cmd.UseLine())
		}
		return nil
	}
}

// explainCommand refuses the word that stands where one of cmd's commands should.
func explainCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var names []string
	for _, child := range cmd.Commands() {
		names = append(names, child.Name())
	}
	return fmt.Errorf("unknown command %q%s", args[0], configure.Hint(args[0], names, "", seeHelp(cmd)))
}

func explainFlag(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if word := cmd.Flags().Arg(0); word != "" && cmd.HasSubCommands() {
			return explainCommand(cmd, []string{word})
		}
		var names []string
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		word := unknown.GetSpecifiedName()
		if letters := unknown.GetSpecifiedShortnames(); letters != "" {
			word, _, _ = strings.Cut(letters, "=")
		}
		return fmt.Errorf("%w%s", err, configure.Hint(word, names, "--", seeHelp(cmd)))
	}
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return configure.Refusal("--"+invalid.GetFlag().Name, invalid.GetFlag(), invalid.GetValue(), invalid.Unwrap())
	}
	return fmt.Errorf("%w%s", err, seeHelp(cmd))
}

func seeHelp(cmd *cobra.Command) string { return "; see `" + cmd.CommandPath() + " --help`" }
