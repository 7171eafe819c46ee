package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"starling/engine"
	"starling/node/internal/cli/internal/terminal"
	"starling/node/internal/model"
	"starling/node/internal/settings"
	"starling/node/internal/setup"
	"starling/rollouts/tasks"
)

func (a *app) dataCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "data", Short: "Check a file of your own questions"}
	cmd.AddCommand(a.dataCheckCommand(), a.dataGradeCommand())
	return cmd
}

// openTokenizer loads a model for a command that only needs its tokens and its wording.
func (a *app) openTokenizer(ctx context.Context, name string) (*model.Model, error) {
	return model.Open(ctx, model.Source{Model: settings.Model{Name: name, Device: "cpu", Progress: a.downloads()}, Log: a.log})
}

type dataCheck struct {
	*app
	questions tasks.Config
	training  settings.Config // only for --imitate
	modelName string
	show      int
	model     *model.Model // nil without --model
}

func (a *app) dataCheckCommand() *cobra.Command {
	c := dataCheck{app: a, show: 2}
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Show how a file is read, and train nothing",
		Example: `  starling data check --data train.jsonl
  starling data check --data sheet.csv --prompt '{Body} {Question}' --answer 3 --model openai-community/gpt2`,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	cmd.Flags().StringVar(&c.modelName, "model", "", "count tokens and word the prompts for this `MODEL`")
	cmd.Flags().Var(settings.Int(&c.show, 0, 1000), "show", "prompts to show in full")
	addFlags(cmd.Flags(), "Question", settings.QuestionRows(&c.questions), settings.TrainingRows(&c.training).Only("imitate"))
	return cmd
}

func (c *dataCheck) run(ctx context.Context) (err error) {
	if len(c.questions.Data)+len(c.questions.EvalData)+len(c.questions.ValidData) == 0 {
		return usagef("there is nothing to check: give --data FILE")
	}
	c.questions.Worked = c.training.Imitate == "whole"
	set, err := setup.Questions(ctx, c.questions, nil, c.downloads())
	if err != nil {
		return err
	}
	defer closeInto(&err, set)
	if c.modelName != "" {
		if c.model, err = c.openTokenizer(ctx, c.modelName); err != nil {
			return err
		}
		defer closeInto(&err, c.model)
		c.model.Tokenize(set)
	}
	refusal := set.Check(ctx) // it is told last, since how the rows were read often explains it
	if c.json {
		return cmp.Or(c.printRows(ctx, set), refusal)
	}
	for _, file := range set.Files() {
		if err := c.describe(ctx, file); err != nil {
			return err
		}
	}
	return refusal
}

// checkedRow is a line of `data check --json`.
type checkedRow struct {
	Prompt   any             `json:"prompt"` // a string, or a conversation's messages
	Answer   string          `json:"answer"`
	Verifier string          `json:"verifier"`
	Messages []tasks.Message `json:"messages"` // as a chat model is given them

	Imitated *imitation `json:"imitated,omitempty"` // of a training row, if the file has worked solutions or --imitate is given
}

func (c *dataCheck) printRows(ctx context.Context, set *tasks.Set) error {
	out := bufio.NewWriter(c.stdout)
	encoder := terminal.JSON(out)
	for _, file := range set.Files() {
		for _, note := range file.Notes {
			c.log.Warn(note, "file", file.Path)
		}
		training := file.TrainingRows()
		for i := range file.Rows {
			q, err := file.Question(i)
			if err != nil {
				return err
			}
			row := checkedRow{Prompt: q.Text(), Answer: q.Answer, Verifier: q.Verifier(), Messages: q.Messages()}
			if _, trains := slices.BinarySearch(training, i); trains && c.showsImitation(file) {
				row.Imitated = new(c.imitate(file, i))
			}
			if turns := q.Turns(); len(turns) > 1 {
				row.Prompt = turns
			}
			if err := errors.Join(encoder.Encode(row), ctx.Err()); err != nil {
				return err
			}
		}
	}
	return out.Flush()
}

func (c *dataCheck) describe(ctx context.Context, file tasks.File) error {
	var splits [tasks.Test + 1]int
	var lengths []int
	var shown []tasks.Question
	tooLong, imitable := 0, c.questions.Thinking != "on"
	for row := range file.Rows {
		q, err := file.Question(row)
		if err != nil {
			return err
		}
		splits[q.Split]++
		imitable = imitable && isWholeCompletion(q, file)
		length, err := c.promptLength(q)
		if errors.Is(err, engine.ErrTooLong) {
			tooLong, err = tooLong+1, nil
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return fmt.Errorf("%s: row %d: %w", file.Path, row+1, err)
		}
		if lengths = append(lengths, length); len(shown) < c.show {
			shown = append(shown, q)
		}
	}
	slices.Sort(lengths)

	var table terminal.Table
	table.Row("File", file.Path+" ("+file.Format+")")
	table.Row("Rows", fmt.Sprintf("%d: %d train, %d validation, %d test", len(lengths), splits[tasks.Train], splits[tasks.Validation], splits[tasks.Test]))
	table.Row("Columns", terminal.Clip(strings.Join(file.Columns, ", "), 300))
	table.Row("Prompt", file.Prompt)
	table.Row("Answer", file.Answer)
	table.Row("Verifier", file.Verifier)
	tokens := fmt.Sprintf("shortest %d, median %d, longest %d", lengths[0], lengths[len(lengths)/2], lengths[len(lengths)-1])
	if c.model == nil {
		tokens += " (estimated; --model counts them exactly)"
	}
	table.Row("Prompt tokens", tokens)
	if c.showsImitation(file) {
		if imitated, err := c.sumUpImitation(ctx, file); err != nil {
			return err
		} else if imitated != "" {
			table.Row("Imitated", imitated)
		}
	}
	if tooLong > 0 {
		table.Row("Note", fmt.Sprintf("%d prompts are past the model's context of %d tokens", tooLong, c.model.Policy().Info().Context))
	}
	for _, note := range file.Notes {
		table.Row("Note", note)
	}
	if imitable && !file.Unjudged && splits[tasks.Train] > 0 {
		table.Row("Advice", "the known answer is the whole completion, so plain imitation is a better tool than "+
			"reinforcement or a swarm: give --supervised-steps")
	}
	c.printf("%s\n", table.String())
	training := file.TrainingRows()
	for i, q := range shown {
		text := c.render(q)
		if q.Answer != "" {
			text += labelled("answer", q.Answer)
		}
		if slices.Contains(training, i) && c.showsImitation(file) {
			text += c.imitate(file, i).text()
		}
		c.printf("Row %d (%s)\n%s\n", i+1, q.Split, terminal.Text(text))
		if err := c.tryCommand(ctx, q); err != nil {
			return err
		}
	}
	return nil
}

func (c *dataCheck) showsImitation(file tasks.File) bool {
	return file.WorkedRows > 0 || c.training.Imitate != ""
}

// isWholeCompletion reports whether the model is to write a class, a letter or a short text, and nothing before it.
func isWholeCompletion(q tasks.Question, file tasks.File) bool {
	return (file.Verifier == "text" || file.Verifier == "choice") && q.Target(tasks.Chat) == q.Answer
}

func (c *dataCheck) promptLength(q tasks.Question) (int, error) {
	if c.model != nil {
		tokens, err := c.model.Encoder().Prompt(q)
		return len(tokens), err
	}
	const bytesPerToken, tokensPerMessage = 4, 5
	length := 0
	for _, message := range q.Messages() {
		length += len(message.Content)/bytesPerToken + tokensPerMessage
	}
	return length, nil
}

func (c *dataCheck) render(q tasks.Question) (text string) {
	switch {
	case c.modelName == engine.Starter:
		return labelled("prompt", q.Compact())
	case c.model != nil && !c.model.Policy().Info().Chat:
		return labelled("prompt", q.Plain())
	}
	for _, message := range q.Messages() {
		text += labelled(message.Role, message.Content)
	}
	return text
}

// tryCommand shows a reward command at work before any training relies on it.
func (c *dataCheck) tryCommand(ctx context.Context, q tasks.Question) error {
	if !q.RunsCommand() {
		return nil
	}
	tried := "that answer"
	if q.Answer == "" {
		tried = "an empty completion"
	}
	reward, err := q.Score(ctx, q.Answer, true)
	switch {
	case errors.Is(err, tasks.ErrSkip):
		c.printf("  The reward skips %s.\n\n", tried)
	case err != nil:
		return err
	default:
		c.printf("  The reward gives %s %g.\n\n", tried, reward)
	}
	return nil
}
