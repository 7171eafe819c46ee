// Package dataset turns a table's rows into prompts and answers in one canonical
// form, so that the same row is the same on every node, whatever file it came from.
//
// A file is read in three steps. Its rows are counted, so that a limit is met before any memory is spent. They are
// copied to a private store, while a survey gathers what only the whole file can tell, such as its verifier. Then
// they are checked and indexed. Only the index stays in memory, and a later change to the file changes nothing.
package dataset

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"starling/rollouts/tasks/internal/table"
	"starling/rollouts/tasks/transcript"
)

// MaxRows bounds a file's rows.
const MaxRows = 10_000_000

// Options say how to read a file. What is empty is guessed.
type Options struct {
	Prompt, Answer string   // a column's name, its number, or a template
	Verifier       Verifier // Command makes the answer optional, and keeps whole rows
	Decimal        string   // "point" or "comma"
	Published      bool     // the user cannot edit it, so classes get their names and a few faulty rows are left out
	Unchecked      bool     // a column that the questions seem to need is noted, and not refused; a few faulty rows are left out
	Numbers        bool     // a CSV file's columns of numbers are numbers in Row.Fields, as in Hugging Face's datasets
	FirstRows      int      // read only so many; 0 is all
	MaxMemory      int64    // bytes for the index; 0 is no limit
}

// A File is what was read, and how. It is safe for concurrent use.
type File struct {
	Format         string
	Columns        []string
	Prompt, Answer string   // what was chosen
	Verifier       Verifier // of most rows
	Replies        bool     // the answers are the assistant's whole replies, from conversations or a column of completions
	Notes          []string
	Summary

	Keys []Key // of each row, in file order
	// Distinct lists rows in the order of their IDs, so that file order does not matter. Of rows with one ID it has
	// the first and, under Command, also those that differ in another column.
	Distinct []int32

	options   Options
	separator byte
	selection *selection
	numeric   []string // columns, under Options.Numbers
	isCopy    bool     // it was written by WriteCopy
	isExport  bool     // of a library, whose rows may be from any mixture of tasks
	settled   bool     // its rows came with their verifiers, and need no plan
	plan      plan
	store     store
	leftOut   leftOut
}

// A Turn is one message of a prompt.
type Turn = transcript.Message

// A Row is one question. Its JSON is what a copy of its file holds.
type Row struct {
	Place    table.Place `json:"-"`
	Verifier Verifier    `json:"verifier"`       // part of the row's identity, and so never Math: there an answer is a Number or a Text
	Turns    []Turn      `json:"prompt"`         // a prompt that is a string is one turn of the user's
	Stem     string      `json:"stem,omitempty"` // the prompt before its context or options were added, if they were
	Answer   string      `json:"answer"`
	IsJSON   bool        `json:"answer_is_json,omitempty"` // for Command, Answer spells a list or an object
	Aliases  []string    `json:"aliases,omitempty"`        // other answers that are as right
	Puzzle   *Puzzle     `json:"puzzle,omitempty"`         // under Countdown

	Tools           string         `json:"tools,omitempty"` // a JSON list in OpenAI's form, or empty
	TemplateOptions map[string]any `json:"chat_template_kwargs,omitempty"`
	Fields          map[string]any `json:"columns,omitempty"` // the whole row, for Command only

	Solution Solution `json:"-"`
	// Unanswered says that there is nothing to compare a completion with, as when a conversation ends with
	// a tool call. Such a row is kept only to be imitated.
	Unanswered bool `json:"-"`

	marked  bool // the answer was cut from a worked solution
	typed   bool // the file stored it as a number, so its point is a decimal point
	options *options
}

// question returns the last turn's text.
func (r *Row) question() string { return r.Turns[len(r.Turns)-1].Content }

// Path is the shards of a lone file.
func Path(path string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) { yield(path, nil) }
}

// Read reads a file, or a data set's shards, or fails with the row and the cause.
// It asks for a second shard only once the first has the columns that it needs.
func Read(ctx context.Context, paths iter.Seq2[string, error], o Options) (*File, error) {
	f := &File{options: o}
	shards, err := f.open(ctx, paths)
	var s *survey
	if err == nil {
		s, err = f.copyRows(ctx, shards)
	}
	for _, shard := range shards {
		if closeErr := shard.Close(); closeErr != nil { // a change to the file explains any other error
			err = closeErr
		}
	}
	if err == nil {
		err = f.decide(ctx, s)
	}
	if err == nil {
		err = f.index(ctx)
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

// A shard is an open file, and how many of its rows are to be read.
type shard struct {
	*table.Table
	rows int
}

// open counts the rows and chooses the columns. With an error, too, it returns the shards to close.
func (f *File) open(ctx context.Context, paths iter.Seq2[string, error]) (shards []shard, err error) {
	total, wanted := 0, MaxRows+1
	if f.options.FirstRows > 0 {
		wanted = min(wanted, f.options.FirstRows)
	}
	for path, err := range paths {
		var s shard
		if err == nil {
			s.Table, err = table.Open(path, hints(f.options))
		}
		if err != nil {
			return shards, err
		}
		s.rows, err = s.Count(ctx, wanted-total)
		f.Format, f.Columns, f.separator, f.Notes = s.Format, s.Columns, s.Separator, append(f.Notes, s.Notes...)
		if shards, total = append(shards, s), total+s.rows; err == nil {
			err = f.checkCount(total)
		}
		if err == nil && f.selection == nil && s.rows > 0 {
			err = f.chooseColumns(s)
		}
		if err != nil {
			return shards, err
		} else if total == wanted {
			f.Notef("only the first %d rows are read, as --max-rows says", total)
			break
		}
	}
	if total == 0 && f.separator != 0 {
		return shards, fmt.Errorf("it has no rows below the header %.200q", f.Columns[:min(len(f.Columns), 12)])
	} else if total == 0 {
		return shards, errors.New("it has no rows")
	}
	f.Keys = make([]Key, 0, total) // now, since the garbage collector runs less often with a larger heap
	return shards, nil
}

// bytesPerRow is the memory that a row's part of the index takes, with the room that the garbage collector wants.
const bytesPerRow = 112

// Memory returns how many bytes the file keeps in memory.
func (f *File) Memory() int64 { return bytesPerRow * int64(len(f.Keys)) }

func (f *File) checkCount(rows int) error {
	switch allowed := f.options.MaxMemory; {
	case rows > MaxRows:
		return fmt.Errorf("it has more than the limit of %d rows; read its start with --max-rows, "+
			"or split it and give --data once for each part", MaxRows)
	case allowed > 0 && bytesPerRow*int64(rows) > allowed:
		return fmt.Errorf("the index of its %d rows needs %.1f MB, which is more than --max-memory leaves; raise that, or give --max-rows",
			rows, bytesPerRow*float64(rows)/1e6)
	}
	return nil
}

// chooseColumns goes by a shard's first rows.
func (f *File) chooseColumns(s shard) (err error) {
	const headRows, headBytes = 100, 2 * table.MaxRowBytes
	var head []map[string]any
	var places []table.Place
	size := 0
	for record, err := range s.Records() {
		if err != nil {
			return err
		}
		if fields, err := s.Fields(record); err == nil {
			head, places, size = append(head, fields), append(places, record.Place), size+record.Size
		} else if !f.options.skipsFaults() && head == nil || int(record.Place.Row) == s.rows && head == nil {
			return record.Place.Wrap(err)
		}
		if len(head) == headRows || size > headBytes || int(record.Place.Row) == s.rows {
			break
		}
	}
	if f.options.Numbers && f.separator != 0 {
		f.numeric = numericColumns(f.Columns, head)
	}
	if len(head) > 0 && head[0][copyColumn] != nil {
		return f.openCopy(head[0])
	}
	if len(head) > 0 && isSolution(head[0]) { // nobody can mend its rows one by one
		f.isExport, f.options.Published = true, true
	}
	notes := slices.Clip(f.Notes)
	for i := range head { // in a published set, the first row may be one to leave out
		var fault error
		f.Notes = notes
		if f.selection, fault = f.choose(promptNames, head[i:]); fault == nil {
			return nil
		}
		_, badPrompt := errors.AsType[promptError](fault)
		if err == nil && (badPrompt || f.separator == 0) {
			err = places[i].Wrap(fault)
		} else if err == nil {
			err = fault // the header's, not the row's
		}
		if !badPrompt || !f.options.skipsFaults() {
			break
		}
	}
	return err
}

// isSolution reports whether a row is from `starling solutions export`.
func isSolution(fields map[string]any) bool {
	source, _ := structured(fields["source"]).(map[string]any)
	return source["ref"] != nil && source["origin"] != nil && source["author"] != nil
}

// Notef adds to the notes. It may be called only until the file is shared between goroutines.
func (f *File) Notef(format string, args ...any) {
	f.Notes = append(f.Notes, fmt.Sprintf(format, args...))
}
