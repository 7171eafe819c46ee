package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"starling/node/internal/model"
	"starling/node/internal/settings"
	"starling/node/internal/setup"
	"starling/rollouts/tasks"
	"starling/rollouts/tasks/transcript"
)

// gradedLine is a line of `data grade`'s output.
type gradedLine struct {
	Reward    *float64           `json:"reward"` // null if the reward skipped it
	Extracted string             `json:"extracted"`
	Parts     map[string]float64 `json:"parts,omitempty"`
}

func (a *app) dataGradeCommand() *cobra.Command {
	var questions tasks.Config
	var modelName string
	cmd := &cobra.Command{
		Use:   "grade",
		Short: "Print the rewards of given completions, and train nothing",
		Long: `Read JSON lines {"row", "completion"} from standard input, and print a JSON line
{"reward", "extracted"} for each. Rows count from 1 in file order, on through each further file.
For a reward that takes whole groups, lines in a row on one question are a group.`,
		Example: `  echo '{"row": 1, "completion": "So it is \\boxed{72}."}' | starling data grade --data train.jsonl`,
	}
	cmd.Flags().StringVar(&modelName, "model", "", "give reward functions the completions' tokens in this `MODEL`")
	addFlags(cmd.Flags(), "Question", settings.QuestionRows(&questions))

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if len(questions.Data)+len(questions.EvalData)+len(questions.ValidData) == 0 {
			return usagef("there are no rows to grade against: give --data FILE")
		}
		set, err := setup.Questions(cmd.Context(), questions, a.log, a.downloads())
		if err != nil {
			return err
		}
		defer closeInto(&err, set)
		if modelName != "" {
			var m *model.Model
			if m, err = a.openTokenizer(cmd.Context(), modelName); err != nil {
				return err
			}
			defer closeInto(&err, m)
			m.Tokenize(set)
		}
		return a.gradeInput(cmd.Context(), set)
	}
	return cmd
}

// gradeInput keeps every reward worker busy, and prints each result as soon as those before it are out.
func (a *app) gradeInput(ctx context.Context, set *tasks.Set) error {
	files, rows := set.Files(), 0
	for _, file := range files {
		rows += file.Rows
	}
	work, ctx := errgroup.WithContext(ctx)
	work.SetLimit(set.RewardWorkers())
	previous := make(chan struct{}) // closed once the group before has been printed
	close(previous)
	next := gradedGroup{first: 1}
	grade := func() {
		group, turn, printed := next, previous, make(chan struct{})
		next, previous = gradedGroup{first: group.first + len(group.completions)}, printed
		work.Go(func() error {
			grades, errs := group.question.GradeGroup(ctx, group.completions)
			select {
			case <-turn:
			case <-ctx.Done():
				return ctx.Err()
			}
			err := a.printGrades(group, grades, errs)
			if err == nil {
				close(printed)
			}
			return err
		})
	}
	inputErr := eachLine(ctx, a.stdin, func(line []byte) error {
		row, completion, err := parseGradeLine(line, rows)
		if err != nil {
			return err
		}
		if next.completions != nil && row != next.row {
			grade()
		}
		question, err := questionAt(files, row-1)
		if err != nil {
			return err
		}
		next.row, next.question = row, question
		next.completions = append(next.completions, transcript.Completion{Text: completion, Ended: true})
		if !next.question.GradesGroups() || len(next.completions) == largestGradedGroup {
			grade()
		}
		return nil
	})
	if next.completions != nil {
		grade()
	}
	return cmp.Or(work.Wait(), inputErr)
}

// A gradedGroup is lines in a row on one question, or a single line where the reward takes no groups.
type gradedGroup struct {
	first, row  int // its first line, and its question, counted from 1
	question    tasks.Question
	completions []transcript.Completion
}

const largestGradedGroup = 1024

func (a *app) printGrades(group gradedGroup, grades []tasks.Grade, errs []error) error {
	for i, grade := range grades {
		line := gradedLine{&grade.Reward, grade.Extracted, grade.Parts}
		if errors.Is(errs[i], tasks.ErrSkip) {
			line.Reward = nil
		} else if errs[i] != nil {
			return fmt.Errorf("completion %d, of row %d: %w", group.first+i, group.row, errs[i])
		}
		if err := a.printJSON(line); err != nil {
			return err
		}
	}
	return nil
}

// questionAt counts rows from 0, on through the files.
func questionAt(files []tasks.File, row int) (tasks.Question, error) {
	for row >= files[0].Rows {
		files, row = files[1:], row-files[0].Rows
	}
	return files[0].Question(row)
}

func parseGradeLine(line []byte, rows int) (row int, completion string, err error) {
	const shape = `a line must be like {"row": 1, "completion": "It is 4."}`
	var request struct {
		Row        json.Number `json:"row"` // also takes 3.0 and "3", as data frames write them
		Completion *string     `json:"completion"`
	}
	err = json.Unmarshal(line, &request)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return 0, "", fmt.Errorf("%w; %s", syntax, shape)
	}
	number, notNumber := request.Row.Float64()
	switch {
	case notNumber != nil:
		return 0, "", errors.New(`"row" is missing or not a number; ` + shape)
	case err != nil || request.Completion == nil:
		return 0, "", errors.New(`"completion" is missing or not text; ` + shape)
	case number < 1 || number > float64(rows) || number != math.Trunc(number):
		return 0, "", fmt.Errorf("there is no row %.20s: the rows count from 1 to %d", request.Row, rows)
	}
	return int(number), *request.Completion, nil
}
