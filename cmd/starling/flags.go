package main

import (
	"github.com/spf13/pflag"

	"starling/cmd/starling/internal/settings"
	"starling/rollouts/tasks"
)

// addQuestionFlags adds the flags that choose built-in tasks and read the user's own questions.
func addQuestionFlags(flags *pflag.FlagSet, c *tasks.Config) {
	defer section(flags, "Question")()
	flags.StringSliceVar(&c.Tasks, "tasks", nil, "built-in tasks, each with an optional level: `a,b:2`")
	flags.StringArrayVar(&c.Data, "data", nil, "a `FILE` of your own questions (repeatable)")
	flags.StringArrayVar(&c.EvalData, "eval-data", nil, "a `FILE` of held-out questions, never trained on (repeatable)")
	flags.StringVar(&c.Prompt, "prompt", "", "the prompt's `COLUMN`: a name, a number from 1, or a template such as '{Body} {Question}'")
	flags.StringVar(&c.Answer, "answer", "", "the answer's `COLUMN`, likewise")
	flags.StringVar(&c.System, "system", "", "`TEXT` that replaces the instruction")
	flags.Var(settings.Choice(&c.Verifier, "number", "text", "choice", "regex"), "verifier", "how answers are compared (default: guessed)")
	flags.Var(settings.Choice(&c.Decimal, "point", "comma"), "decimal", "the decimal mark of the answers (default: guessed)")
	flags.StringVar(&c.RewardCommand, "reward-command", "", "a `COMMAND` of yours that scores completions of the data")
	flags.Var(settings.Duration(&c.RewardTimeout), "reward-timeout", "its time limit for one completion (default 10s)")
}
