package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"starling/node/internal/cli/internal/configure"
	"starling/node/internal/cli/internal/terminal"
	"starling/node/internal/daemon"
	"starling/node/internal/home"
	"starling/node/internal/serve"
	"starling/node/internal/settings"
	"starling/node/internal/solutions"
)

func (a *app) solutionsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "solutions",
		Short: "List, export and import a home's library of solutions",
		Long: `A home's library holds the right answers that its node and its peers have found, each
checked on this machine. These commands work whether or not the node is running.`,
	}
	cmd.AddCommand(a.solutionsListCommand(), a.solutionsExportCommand(), a.solutionsImportCommand())
	return cmd
}

// A solutionKeeper is a home's library, opened here or reached through its node.
type solutionKeeper interface {
	Export(context.Context, io.Writer, solutions.Selection) (solutions.Exported, error)
	Import(context.Context, io.Reader) (solutions.Imported, error)
}

// libraryFlags say which library a command is for.
type libraryFlags struct {
	settings.Config
	rows settings.Table // those that only count while no node runs
}

func (f *libraryFlags) add(cmd *cobra.Command, more settings.Table) {
	addHomeFlag(cmd.Flags(), &f.Home)
	f.rows = slices.Concat(more, settings.QuestionRows(&f.Questions))
	more.AddFlags(cmd.Flags())
	addFlags(cmd.Flags(), "Question", settings.QuestionRows(&f.Questions))
}

func (a *app) useLibrary(cmd *cobra.Command, f *libraryFlags, use func(solutionKeeper) error) error {
	if home.At(f.Home).Locked() {
		for _, name := range f.rows.Names() {
			if configure.OnCommandLine(cmd.Flags(), name) {
				return usagef("a node is running in %s, with its own settings: stop it, or leave out --%s", f.Home, name)
			}
		}
		return use(serve.Remote{Home: f.Home})
	}
	f.Log, f.Model.Progress = a.log, a.downloads()
	return daemon.UseSolutions(cmd.Context(), f.Config, func(l solutions.Library) error { return use(l) })
}

func (a *app) writeSolutions(cmd *cobra.Command, f *libraryFlags, w io.Writer, s solutions.Selection) (result solutions.Exported, err error) {
	if _, err := os.Stat(home.At(f.Home).Key()); os.IsNotExist(err) && !home.At(f.Home).Used() {
		return result, fmt.Errorf("there is no home at %s; name a node's with --home", f.Home)
	}
	err = a.useLibrary(cmd, f, func(l solutionKeeper) (err error) {
		result, err = l.Export(cmd.Context(), w, s)
		return err
	})
	if result.Strangers > 0 {
		a.notef("Left out %d by strangers, since their words cannot be checked; --with-strangers writes them as they are.", result.Strangers)
	}
	if result.Unusable > 0 {
		a.notef("Left out %d that the home's questions, reward, --allow or --block now rule out; --data or --tasks names other questions.", result.Unusable)
	}
	return result, err
}

func (a *app) solutionsListCommand() *cobra.Command {
	var f libraryFlags
	limit := 20
	cmd := &cobra.Command{
		Use:   "list",
		Short: "Count the solutions, and show the newest",
		RunE: func(cmd *cobra.Command, _ []string) error {
			var lines bytes.Buffer
			out := io.Writer(&lines)
			if a.json {
				out = a.stdout
			}
			result, err := a.writeSolutions(cmd, &f, out, solutions.Selection{Newest: cmp.Or(limit, math.MaxInt32), AsSigned: true})
			if err != nil || a.json {
				return err
			}
			c := result.Library
			a.printf("%d solutions to %d questions: %d this node's own (%d of them imported), and %d from peers.\n",
				c.Solutions, c.Questions, c.Own, c.Imported, c.FromPeers)
			if result.Written > 0 {
				a.printf("\n%s", solutionTable(&lines))
			}
			if int64(result.Written+result.Unusable) < c.Solutions && limit > 0 {
				a.notef("There are older solutions; --limit 0 lists them all.")
			}
			return nil
		},
	}
	cmd.Flags().Var(settings.Int(&limit, 0, math.MaxInt32), "limit", "the most solutions to list; 0 lists all")
	f.add(cmd, nil)
	return cmd
}

func solutionTable(lines io.Reader) string {
	var table terminal.Table
	table.Row("FROM", "TASK", "QUESTION", "SOLUTION")
	for decoder := json.NewDecoder(lines); ; {
		var line solutions.Line
		if decoder.Decode(&line) != nil || len(line.Messages) < 2 {
			return table.String()
		}
		from, reply := line.Source.Origin, line.Messages[len(line.Messages)-1].Content
		if from == "peer" {
			from = line.Source.Author[max(len(line.Source.Author)-8, 0):] // all IDs start alike
		}
		task, _, _ := strings.Cut(line.Source.Ref, "/")
		question := line.Messages[max(slices.IndexFunc(line.Messages, func(m solutions.Message) bool { return m.Role == "user" }), 0)].Content
		table.Row(from, task, terminal.Clip(question, 44), terminal.Clip(cmp.Or(strings.TrimSpace(reply), line.Answer), 32))
	}
}

func (a *app) solutionsExportCommand() *cobra.Command {
	var f libraryFlags
	var out string
	var s solutions.Selection
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Write the solutions as JSON lines, for --data or TRL's SFTTrainer",
		Example: `  starling solutions export --out solutions.jsonl
  starling node --home pupil --data solutions.jsonl --supervised-steps 200 --rounds 0`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var result solutions.Exported
			write := func(w io.Writer) (err error) {
				if result, err = a.writeSolutions(cmd, &f, w, s); err == nil && result.Written == 0 {
					err = fmt.Errorf("there are no solutions to export in %s; a node keeps the right answers that it and its peers find", f.Home)
				}
				return err
			}
			if out == "" || out == "-" {
				return write(a.stdout)
			}
			if err := writeNewFile(out, write); err != nil {
				return err
			}
			return a.report(struct {
				solutions.Exported
				Out string `json:"out"`
			}{result, out}, fmt.Sprintf("Solutions written to %s: %d\n", out, result.Written))
		},
	}
	cmd.Flags().Var(settings.Path(&out, "FILE"), "out", "a new file to write (default: standard output)")
	cmd.Flags().BoolVar(&s.AsSigned, "with-strangers", false, "keep strangers' own words, of which only the final answer was checked")
	configure.Own(cmd.Flags(), "out", "with-strangers")
	f.add(cmd, nil)
	return cmd
}

func (a *app) solutionsImportCommand() *cobra.Command {
	var f libraryFlags
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Check the solutions in a file, and keep the right ones as your own",
		Long: `Check the solutions in a file of JSON lines with "messages", and keep the right ones.
"-" reads standard input. The node imitates them word for word, and hands them to its
swarm as its own. Each line must be from an export, or ask a row of the home's data.`,
		Args: takes("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			in, done, err := a.openInput(args[0])
			if err != nil {
				return err
			}
			defer done()
			var result solutions.Imported
			err = a.useLibrary(cmd, &f, func(l solutionKeeper) (err error) {
				result, err = l.Import(cmd.Context(), in)
				return err
			})
			if err = a.reportImport(result, err); err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			return nil
		},
	}
	f.add(cmd, settings.TrainingRows(&f.Config).Only("max-library"))
	return cmd
}

// reportImport fails if the file could not be read whole, or gave nothing. That some solutions are wrong is no failure.
func (a *app) reportImport(r solutions.Imported, failure error) error {
	leftOut := r.Refused + r.Unreadable
	if r.Imported+r.Held+leftOut == 0 {
		return cmp.Or(failure, errors.New("it holds no solutions"))
	}
	for _, reason := range r.Reasons {
		a.notef("Left out %s", terminal.Line(reason))
	}
	err := a.report(r, fmt.Sprintf("Solutions imported: %d; already held: %d; left out: %d\n", r.Imported, r.Held, leftOut))
	switch {
	case err != nil || failure != nil:
		return cmp.Or(failure, err)
	case r.Unreadable > 0:
		return fmt.Errorf(`%d of its lines cannot be read; each must be a JSON object with "messages"`, r.Unreadable)
	case r.Imported+r.Held == 0:
		return errors.New("none of its solutions could be kept")
	}
	return nil
}
