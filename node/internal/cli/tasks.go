package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"starling/node/internal/cli/internal/terminal"
	"starling/node/internal/settings"
	"starling/rollouts/tasks"
	"starling/rollouts/tasks/catalog"
)

func (a *app) tasksCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "tasks", Short: "List the built-in tasks and show their questions"}
	cmd.AddCommand(a.tasksListCommand(), a.tasksShowCommand())
	return cmd
}

func (a *app) tasksListCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the built-in tasks",
		RunE: func(*cobra.Command, []string) error {
			var table terminal.Table
			table.Row("TASK", "FAMILY", "LEVELS", "ASKS")
			for _, task := range catalog.List() {
				table.Row(task.Name, task.Family, fmt.Sprintf("1-%d", len(task.Levels)), task.Summary)
			}
			return a.report(catalog.List(), table.String())
		},
	}
}

// sampleQuestion is a line of `tasks show --json`.
type sampleQuestion struct {
	Task     string          `json:"task"`
	Level    int             `json:"level"`
	Ref      string          `json:"ref"`
	Question string          `json:"question"`
	Answer   string          `json:"answer"`
	Messages []tasks.Message `json:"messages"`
}

func (a *app) tasksShowCommand() *cobra.Command {
	count, seed := 3, uint64(100) // the first seeds give the worked examples
	cmd := &cobra.Command{
		Use:     "show NAME[:LEVEL]",
		Short:   "Show sample questions with their answers",
		Example: "  starling tasks show bf\n  starling tasks show basic_arithmetic:4 --count 100 --json",
		Args:    takes("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.showTask(cmd.Context(), args[0], count, seed)
		},
	}
	cmd.Flags().Var(settings.Int(&count, 1, 1_000_000), "count", "questions for each level")
	cmd.Flags().Var(settings.Seed(&seed), "seed", "which questions")
	return cmd
}

func (a *app) showTask(ctx context.Context, spec string, count int, seed uint64) (err error) {
	set, err := tasks.Open(ctx, tasks.Config{Tasks: []string{spec}})
	if err != nil {
		return err
	}
	defer closeInto(&err, set)
	about := map[string][]string{}
	for _, task := range catalog.List() {
		about[task.Name] = task.Levels
	}
	for _, source := range set.Sources() {
		for _, level := range set.Levels(source) {
			if !a.json {
				a.printf("%s  %s\n", level, about[level.Task][level.Level-1])
			}
			for i := range uint64(count) {
				q, err := set.Draw(level, seed+i)
				if err == nil {
					err = a.showQuestion(q, i == 0)
				}
				if err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (a *app) showQuestion(q tasks.Question, withInstruction bool) error {
	messages := q.Messages()
	text := labelled("Q", q.Text()) + labelled("A", cmp.Or(q.Answer, "any valid solution")) + "\n"
	if withInstruction {
		text = "  " + messages[0].Content + "\n\n" + text
	}
	return a.report(sampleQuestion{q.Source.Task, q.Source.Level, q.Ref, q.Text(), q.Answer, messages}, text)
}

// labelled indents text under a label, so that none of its lines can pass for one of ours.
func labelled(label, text string) string {
	head := "  " + label + ": "
	return head + strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", len(head))) + "\n"
}
