package dataset

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"starling/rollouts/tasks/internal/table"
	"starling/rollouts/tasks/internal/verify"
)

// A copy is JSON Lines that hold rows as they were read, and nothing else of their file. Whoever reads it
// has nothing to guess, so each row keeps its ID and its split, whichever other rows and columns are left out.
const (
	copyColumn  = "starling_copy"
	copyVersion = 1
)

type copiedRow struct {
	Version      int      `json:"starling_copy"`
	FileVerifier Verifier `json:"file_verifier"`
	Row
}

// WriteCopy writes the rows that keep accepts, without their worked solutions, and returns their number.
func (f *File) WriteCopy(w io.Writer, keep func(Problems) bool) (rows int, err error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	for i := range f.Keys {
		if !keep(f.Keys[i].Problems) {
			continue
		}
		r, err := f.Row(i)
		if err != nil {
			return rows, err
		}
		if r.Unanswered {
			continue
		}
		err = encoder.Encode(copiedRow{copyVersion, f.Verifier, *r})
		if err == nil && line.Len() > table.MaxRowBytes {
			err = fmt.Errorf("its copy is longer than the limit of %d MiB", table.MaxRowBytes>>20)
		}
		if err != nil {
			return rows, r.Place.Wrap(err)
		}
		if _, err := line.WriteTo(w); err != nil {
			return rows, err
		}
		rows++
	}
	return rows, nil
}

// openCopy takes the place of choosing columns. A copy's rows are settled, unless the reader wants them judged another way.
func (f *File) openCopy(first map[string]any) error {
	c, err := parseCopiedRow(first)
	f.selection, f.Prompt, f.Answer, f.isCopy = &selection{}, "prompt", "answer", true
	asked := f.options.Verifier
	if f.settled = asked == c.FileVerifier || asked == "" && c.FileVerifier != Command; f.settled {
		f.Verifier = c.FileVerifier
	}
	return err
}

// parseCopiedRow refuses what no file could have given, since a copy comes from a stranger.
func parseCopiedRow(fields map[string]any) (c copiedRow, err error) {
	text, err := json.Marshal(fields)
	if err != nil {
		return c, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&c)
	known := []Verifier{Number, Text, Choice, Choices, Regexp, Countdown, Command}
	switch {
	case c.Version > copyVersion:
		return c, errors.New("it was shared by a newer starling: upgrade this one")
	case err != nil:
		return c, err
	case !slices.Contains(known, c.Verifier), !slices.Contains(known, c.FileVerifier) && c.FileVerifier != Math,
		(c.Verifier == Command) != (c.FileVerifier == Command):
		return c, fmt.Errorf("its verifier %.40q is unknown here: upgrade starling", c.Verifier)
	case len(c.Turns) == 0 || slices.ContainsFunc(c.Turns, func(t Turn) bool { return t.Role == "" || roles[t.Role] != t.Role }):
		return c, errors.New("its prompt is not a list of messages")
	case (c.Verifier == Countdown) != (c.Puzzle != nil):
		return c, errors.New("it needs both a puzzle and the countdown verifier, or neither")
	}
	for i := 0; c.Verifier == Regexp && i <= len(c.Aliases) && err == nil; i++ {
		_, err = verify.Regexp(append(c.Aliases, c.Answer)[i])
	}
	return c, err
}

// readCopiedRow is readRow for a copy.
func (f *File) readCopiedRow(row *Row, fields map[string]any) error {
	c, err := parseCopiedRow(fields)
	switch judged := f.options.Verifier == Command; {
	case err != nil:
		return err
	case f.settled && c.FileVerifier != f.Verifier:
		return errors.New("it is from another file than the first row")
	case !judged && (c.Answer == "" || slices.Contains(c.Aliases, "")):
		return errUnanswered
	case f.options.Verifier == Countdown && c.Puzzle == nil:
		return errors.New("it has no puzzle, as Countdown needs")
	case !judged:
		c.Fields = nil
	case c.Fields == nil:
		c.Fields = map[string]any{"prompt": c.question(), "answer": c.Answer}
	}
	if !f.settled {
		c.Verifier = ""
	}
	c.Place = row.Place
	*row = c.Row
	return nil
}
