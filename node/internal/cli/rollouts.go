package cli

import (
	"fmt"
	"iter"
	"math"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"starling/node/internal/cli/internal/terminal"
	"starling/node/internal/home"
	"starling/node/internal/settings"
	"starling/rollouts"
	"starling/rollouts/tasks/transcript"
)

func (a *app) rolloutsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollouts",
		Short: "Read, export and import stored groups",
		Long: `A node stores the newest groups that it made or accepted from peers. These
commands work while it runs. Rewards are shown as each group's author gave them.`,
	}
	cmd.AddCommand(a.rolloutsListCommand(), a.rolloutsShowCommand(), a.rolloutsExportCommand(), a.rolloutsImportCommand())
	return cmd
}

func (a *app) rolloutsListCommand() *cobra.Command {
	var dir, author string
	limit := 20
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List stored groups, newest first",
		RunE: func(*cobra.Command, []string) error {
			store, err := openStore(dir)
			if err != nil {
				return err
			}
			var table terminal.Table
			table.Row("CID", "MADE", "AUTHOR", "RIGHT", "REWARD", "QUESTION")
			listed, more := 0, false
			for g := range a.storedGroups(store, "") {
				if !strings.Contains(g.Author.String(), author) {
					continue
				}
				if more = limit > 0 && listed == limit; more {
					break
				}
				if listed++; !a.json {
					table.Row(groupRow(g)...)
				} else if err := a.printJSON(g); err != nil {
					return err
				}
			}
			if listed == 0 {
				a.notef("No such groups are stored in %s.", dir)
			} else if !a.json {
				a.printf("%s", table.String())
			}
			if more {
				a.notef("There are older groups; --limit 0 lists them all.")
			}
			return nil
		},
	}
	addHomeFlag(cmd.Flags(), &dir)
	cmd.Flags().Var(settings.Int(&limit, 0, math.MaxInt32), "limit", "the most groups to list; 0 lists all")
	cmd.Flags().StringVar(&author, "author", "", "list only this author's groups; part of an `ID` will do")
	return cmd
}

func groupRow(g *rollouts.Signed) []any {
	right, mean := 0, 0.0
	for _, c := range g.Completions {
		if mean += c.Reward / float64(len(g.Completions)); c.Reward >= 1 {
			right++
		}
	}
	question := g.Question.Ref
	if n := len(g.Question.Messages); n > 0 {
		question = g.Question.Messages[n-1].Content
	}
	task, _, _ := strings.Cut(g.Question.Ref, "/")
	author := g.Author.String() // all IDs start alike
	return []any{
		g.CID, g.Time.Local().Format("Jan _2 15:04:05"), author[len(author)-8:],
		fmt.Sprintf("%d/%d", right, len(g.Completions)), reward(&mean), terminal.Clip(task+": "+question, 40),
	}
}

func (a *app) rolloutsShowCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "show CID",
		Short: "Print a stored group; the start of its CID will do",
		Args:  takes("CID"),
		RunE: func(_ *cobra.Command, args []string) error {
			store, err := openStore(dir)
			if err != nil {
				return err
			}
			g, err := a.findGroup(store, args[0])
			if err != nil {
				return err
			}
			return a.report(g, describeGroup(g))
		},
	}
	addHomeFlag(cmd.Flags(), &dir)
	return cmd
}

// describeGroup indents a peer's lines, so that none can pass for one of ours.
func describeGroup(g *rollouts.Signed) string {
	var head terminal.Table
	head.Row("CID", g.CID)
	head.Row("Author", g.Author)
	head.Row("Model", fmt.Sprintf("%s, round %d", g.Model, g.Round))
	head.Row("Made", g.Time.Local().Format(time.RFC3339))
	if g.Swarm != "" {
		head.Row("Swarm", g.Swarm)
	}
	head.Row("Question", g.Question.Ref)
	head.Row("Answer", g.Question.Answer)

	sections := []string{head.String()}
	section := func(title, text string) {
		sections = append(sections, title+"\n    "+strings.ReplaceAll(text, "\n", "\n    ")+"\n")
	}
	for _, m := range g.Question.Messages {
		section("Message from "+terminal.Line(m.Role), m.Content)
	}
	for i, c := range g.Completions {
		title := fmt.Sprintf("Completion %d: reward %g, log-probability %.2f", i+1, c.Reward, c.LogProb)
		if !c.Ended {
			title += ", cut off"
		}
		if g.Episodes {
			c.Text = describeEpisode(c.Text)
		}
		section(title, c.Text)
	}
	return strings.Join(sections, "\n")
}

var speakers = map[string]string{"assistant": "model", "tool_call": "call", "tool": "result", "user": "reply"}

// describeEpisode indents each message under its speaker, so that none can pass for another's.
func describeEpisode(completion string) string {
	transcript, err := transcript.Read(completion)
	if err != nil {
		return completion
	}
	transcript.Opening = "" // it is in the question
	var lines []string
	for _, m := range transcript.Messages() {
		if m.Content != "" {
			lines = append(lines, fmt.Sprintf("%-8s%s", speakers[m.Role], strings.ReplaceAll(m.Content, "\n", "\n        ")))
		}
	}
	return strings.Join(lines, "\n")
}

func openStore(dir string) (*rollouts.Store, error) {
	if _, err := os.Stat(dir); os.IsNotExist(err) {
		return nil, fmt.Errorf("there is no home at %s; name a node's with --home", dir)
	}
	store := &rollouts.Store{Dir: home.At(dir).Groups()}
	_, err := store.Size() // finds out whether it can be read
	return store, err
}

// storedGroups yields the sound groups whose CID starts with prefix, and reports the others.
func (a *app) storedGroups(store *rollouts.Store, prefix string) iter.Seq[*rollouts.Signed] {
	return func(yield func(*rollouts.Signed) bool) {
		for g, err := range store.Groups(prefix) {
			if err != nil {
				a.notef("Skipped: %v", err)
			} else if !yield(g) {
				return
			}
		}
	}
}

func (a *app) findGroup(store *rollouts.Store, prefix string) (*rollouts.Signed, error) {
	var found *rollouts.Signed
	for g := range a.storedGroups(store, prefix) {
		if found != nil {
			return nil, fmt.Errorf("several groups have a CID that starts with %q; give more of it", prefix)
		}
		found = g
	}
	if found == nil {
		return nil, fmt.Errorf("no stored group has the CID %q; `starling rollouts list` shows those that are kept", prefix)
	}
	return found, nil
}
