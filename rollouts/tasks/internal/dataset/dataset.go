// Package dataset turns a table's rows into prompts and answers in one canonical
// form, so that the same row is the same on every node, whatever file it came from.
package dataset

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"starling/rollouts/tasks/internal/table"
)

// MaxRows bounds a file's rows.
const MaxRows = 10_000_000

// Options say how to read a file. What is empty is guessed.
type Options struct {
	Prompt, Answer string   // a column's name, its number, or a template
	Verifier       Verifier // Command makes the answer optional, and keeps whole rows
	Decimal        string   // "point" or "comma"
	Published      bool     // the user cannot edit it, so classes get their names and unanswered rows are left out
}

// A File is what was read, and how.
type File struct {
	Format         string
	Columns        []string
	Prompt, Answer string   // what was chosen
	Verifier       Verifier // of most rows
	Notes          []string
	Rows           []Row

	separator  byte
	unanswered []table.Place
}

// A Turn is one message of a prompt. It is the same type as tasks.Message.
type Turn = struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// A Row is one question.
type Row struct {
	Place    table.Place
	Turns    []Turn // a prompt that is a string is one turn of the user's
	Stem     string // the prompt before its context or options were added, if they were
	Answer   string
	Aliases  []string // other answers that are as right
	Puzzle   *Puzzle  // under Countdown
	Verifier Verifier // part of the row's identity, and so never Math: there an answer is a Number or a Text

	Tools           string // a JSON list in OpenAI's form, or empty
	TemplateOptions map[string]any
	Fields          map[string]any // the whole row, for Command only
	IsJSON          bool           // for Command, Answer spells a list or an object

	marked  bool // the answer was cut from a worked solution
	typed   bool // the file stored it as a number, so its point is a decimal point
	options *options
}

// Read reads every row of a file, or of a data set's shards, or fails with the row and the cause.
func Read(ctx context.Context, shards []string, o Options) (*File, error) {
	f, number := &File{}, int32(0)
	var chosen *selection
	for _, path := range shards {
		t, err := table.Open(path, hints(o))
		if err != nil {
			return nil, err
		}
		f.Format, f.Columns, f.separator, f.Notes = t.Format, t.Columns, t.Separator, append(f.Notes, t.Notes...)
		for record, err := t.Next(); err != io.EOF; record, err = t.Next() {
			if number++; number > MaxRows {
				return nil, fmt.Errorf("it has more than the limit of %d rows; split it and give --data once for each part", MaxRows)
			}
			record.Place.Row = number
			if err == nil && chosen == nil {
				if chosen, err = f.choose(o, record.Fields); err != nil && t.Separator != 0 {
					return nil, err // the header's fault, not the row's
				}
			}
			if err == nil {
				err = f.add(chosen, record, o, t.Classes[f.Answer])
			}
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return nil, record.Place.Wrap(err)
			}
		}
	}
	if err := f.checkRows(o); err != nil {
		return nil, err
	}
	if err := f.settleOptions(chosen.options, o.Prompt != ""); err != nil {
		return nil, err
	}
	return f, f.settleAnswers(o)
}

func (f *File) checkRows(o Options) error {
	if n := len(f.unanswered); n > 0 && o.Published && n < len(f.Rows) {
		f.notef("%d rows have no answer and are left out, such as %s", n, f.unanswered[0])
	} else if n == 1 {
		return f.unanswered[0].Wrap(fmt.Errorf("the answer (%s) %w", f.Answer, errEmpty))
	} else if n > 1 {
		return f.unanswered[0].Wrap(fmt.Errorf("the answer (%s) %w, as with %d more: %s; or choose another column with --answer",
			f.Answer, errEmpty, n-1, f.unanswered[1:min(n, 11)]))
	}
	if len(f.Rows) == 0 && f.separator != 0 {
		return fmt.Errorf("it has no rows below the header %.200q", strings.Join(f.Columns, ", "))
	} else if len(f.Rows) == 0 {
		return errors.New("it has no rows")
	}
	if last := f.Rows[len(f.Rows)-1]; f.separator != 0 && totals.MatchString(last.Turns[0].Content) {
		return last.Place.Wrap(fmt.Errorf("%q looks like a row of totals, not a question; remove it", last.Turns[0].Content))
	}
	return nil
}

var totals = regexp.MustCompile(`(?i)^(?:(?:grand |sub)?totals?|summe|gesamt):?$`)

func (f *File) add(s *selection, record table.Row, o Options, classes []string) (err error) {
	row, fields := Row{Place: record.Place}, record.Fields
	row.TemplateOptions, _ = structured(fields["chat_template_kwargs"]).(map[string]any)
	row.Tools = readTools(fields["tools"])
	var answer any
	if s.prompt != nil {
		if row.Turns, answer, err = s.prompt.conversation(fields); err == nil {
			err = row.addContext(s, fields)
		}
		if err != nil {
			return err
		}
	}
	if s.answer != nil {
		if answer, err = s.answer.value(fields); err != nil && o.Verifier != Command {
			return err
		}
	}
	if number, ok := answer.(json.Number); ok && o.Published && classes != nil {
		answer = nil // as for -1, a label that is withheld
		if class, err := number.Int64(); err == nil && class >= 0 && class < int64(len(classes)) {
			answer = classes[class]
		}
	}
	switch {
	case s.puzzle:
		err = row.setPuzzle(fields)
	case o.Verifier == Command:
		row.Fields, err = fields, row.setCommandAnswer(answer)
	default:
		if list, ok := spelledList(answer); ok && slices.Contains(listNames, f.Answer) && o.Verifier != Text && o.Verifier != Regexp {
			answer = list
		}
		if err = row.setAnswer(answer, o.Verifier); errors.Is(err, errEmpty) {
			f.unanswered = append(f.unanswered, row.Place)
			return nil
		} else if err != nil {
			return fmt.Errorf("the answer (%s) %w", f.Answer, err)
		}
		row.options, err = readOptions(s.options, fields, row.Answer)
	}
	f.Rows = append(f.Rows, row)
	return err
}

func (f *File) notef(format string, args ...any) {
	f.Notes = append(f.Notes, fmt.Sprintf(format, args...))
}

var invisible = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ", "\u202f", " ", "\ufeff", "", "\x00", "")

// clean removes the differences that saving a text in another program makes.
// The result shares no memory with the file, which can then be freed.
func clean(text string) string {
	return strings.Clone(strings.TrimSpace(norm.NFC.String(invisible.Replace(text))))
}
