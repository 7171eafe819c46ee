// Package dataset turns a table's rows into prompts and answers in one canonical
// form, so that the same row is the same on every node, whatever file it came from.
package dataset

import (
	"context"
	"errors"
	"fmt"
	"regexp"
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
}

// A File is what was read, and how.
type File struct {
	Format         string
	Columns        []string
	Prompt, Answer string   // what was chosen
	Verifier       Verifier // of most rows
	Notes          []string
	Rows           []Row
}

// A Turn is one message of a prompt.
type Turn struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// A Row is one question.
type Row struct {
	Place    table.Place
	Turns    []Turn // a prompt that is a string is one turn of the user's
	Answer   string
	Verifier Verifier
	Fields   map[string]any // the whole row, for Command only

	marked bool // the answer was cut from a worked solution
	typed  bool // the file stored it as a number, so its point is a decimal point

	options      uint8 // how many the prompt letters
	quotesOption bool  // the answer is one of them, word for word
}

// Read reads every row of a file, or fails with the file, the row and the cause.
func Read(ctx context.Context, path string, o Options) (*File, error) {
	f, err := read(ctx, path, o)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func read(ctx context.Context, path string, o Options) (*File, error) {
	t, err := table.Open(path, hints(o))
	if err != nil {
		return nil, err
	}
	f := &File{Format: t.Format, Columns: t.Columns, Notes: t.Notes}
	var chosen *selection
	for fields, err := range t.Rows {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		if chosen == nil {
			if chosen, err = f.choose(o, fields.Fields); err != nil {
				if t.Separator == 0 { // without a header, the first row names the columns
					err = fields.Place.Wrap(err)
				}
				return nil, err
			}
		}
		if len(f.Rows) == MaxRows {
			return nil, fmt.Errorf("it has more than the limit of %d rows; split it and give --data once for each part", MaxRows)
		}
		row, err := chosen.row(fields, o.Verifier)
		if err != nil {
			return nil, fields.Place.Wrap(err)
		}
		f.Rows = append(f.Rows, row)
	}
	if len(f.Rows) == 0 {
		return nil, fmt.Errorf("it has no rows below the header %.200q", strings.Join(t.Columns, ", "))
	}
	if last := f.Rows[len(f.Rows)-1]; t.Separator != 0 && totals.MatchString(last.Turns[0].Content) {
		return nil, last.Place.Wrap(fmt.Errorf("%q looks like a row of totals, not a question; remove it", last.Turns[0].Content))
	}
	return f, f.settleAnswers(o, t.Separator)
}

var totals = regexp.MustCompile(`(?i)^(?:(?:grand |sub)?totals?|summe|gesamt):?$`)

func (s *selection) row(fields table.Row, verifier Verifier) (Row, error) {
	row := Row{Place: fields.Place}
	if verifier == Command {
		row.Fields = fields.Fields
	}
	prompt, err := s.prompt.value(fields.Fields)
	if err != nil {
		return row, err
	}
	turns, reply, err := conversation(prompt)
	if err != nil {
		return row, fmt.Errorf("the prompt (%s) %w", s.prompt.name, err)
	}
	row.Turns = turns

	var answer any = reply
	name := "the last assistant message"
	if s.answer != nil {
		name = s.answer.name
		if answer, err = s.answer.value(fields.Fields); err != nil && verifier != Command {
			return row, err
		}
	}
	if err := row.setAnswer(answer, verifier); err != nil && verifier != Command {
		return row, fmt.Errorf("the answer (%s) %w", name, err)
	}
	if s.options != "" {
		list, _ := lookUp(fields.Fields, s.options)
		row.setOptions(list)
	}
	return row, nil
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
