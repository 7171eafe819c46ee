package dataset

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"starling/rollouts/tasks/internal/table"
)

// copyRows puts the shards' rows into the store, and surveys them on the way.
func (f *File) copyRows(ctx context.Context, shards []shard) (*survey, error) {
	type copied struct {
		row     *Row
		stored  []byte
		traits  traits
		sampled *sampledRow
		err     error
	}
	s, before := &survey{sample: f.newSample()}, int32(0)
	for _, shard := range shards {
		records := func(yield func(table.Record, error) bool) {
			for record, err := range shard.Records() {
				if !yield(record, err) || int(record.Place.Row) == shard.rows && f.options.FirstRows > 0 {
					return
				}
			}
		}
		work := func(record table.Record) (c copied) {
			c.row = &Row{Place: table.Place{Row: before + record.Place.Row, Line: record.Place.Line}}
			fields, err := shard.Fields(record)
			if c.err = err; err == nil {
				c.err = f.readRow(c.row, fields, shard.Classes[f.Answer])
			}
			if c.err == nil {
				c.stored, c.err = encode(c.row)
			}
			if c.err != nil {
				return c
			}
			if c.traits = f.traitsOf(c.row); c.row.Place.Row <= sampleRows {
				c.sampled = s.sample.study(c.row, fields)
			}
			return c
		}
		take := func(c copied) error {
			if c.err != nil {
				return f.rowFault(c.row.Place, c.err, s.sample)
			}
			s.add(c.row, c.traits)
			s.sample.add(c.sampled)
			return f.store.add(c.stored)
		}
		if err := inOrder(ctx, records, func(r table.Record) int { return r.Size }, work, take); err != nil {
			return nil, err
		}
		before += int32(shard.rows)
	}
	return s, f.store.flush()
}

// rowFault leaves a row out or fails. A wrong choice of columns is told first, since it may be all that ails the row.
func (f *File) rowFault(at table.Place, fault error, before *sample) error {
	const enough = 20 // rows to judge the columns by
	err := f.leaveOut(at, fault)
	if err != nil && before.rows >= enough {
		return cmp.Or(f.checkUnused(before), err)
	}
	return err
}

// readRow takes a row's parts from their columns. What depends on the other rows is left to settle.
func (f *File) readRow(row *Row, fields map[string]any, classes []string) error {
	if f.isCopy {
		return f.readCopiedRow(row, fields)
	}
	err := f.readQuestion(row, fields, classes)
	if err != nil && !errors.Is(err, errUnanswered) {
		return err
	}
	if f.readSolution(row, fields); err != nil && f.Replies && row.Solution.Turns != nil {
		row.Unanswered, row.Answer, row.Aliases = true, "", nil
		return nil
	}
	return err
}

// readQuestion reads the prompt and the answer.
func (f *File) readQuestion(row *Row, fields map[string]any, classes []string) (err error) {
	s, o := f.selection, f.options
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
		if s.options == nil && row.Stem == "" {
			row.unwrapChatML()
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
	if s.puzzle {
		return row.setPuzzle(fields)
	} else if o.Verifier == Command {
		makeNumbers(fields, f.numeric)
		row.Fields = fields
		return row.setCommandAnswer(answer)
	}
	if list, ok := spelledList(answer); ok && slices.Contains(listNames, f.Answer) && o.Verifier != Text && o.Verifier != Regexp {
		answer = list
	}
	if _, isObject := answer.(map[string]any); isObject && s.options == nil && !s.isChat && o.allowsOptions() {
		if scored, right := scoredOptions(answer); right != "" {
			row.options, row.Answer = scored, right
			return nil
		}
	}
	if letters, ok := row.severalOptions(answer, s.options, fields); ok && o.allowsOptions() {
		answer = letters
	}
	if err = row.setAnswer(answer, o.Verifier); errors.Is(err, errEmpty) {
		return errUnanswered
	} else if err != nil {
		return fmt.Errorf("the answer (%s) %w", f.Answer, err)
	}
	row.options, err = readOptions(s.options, fields, row.Answer)
	return err
}

var (
	invisibles = []string{"\r\n", "\n", "\r", "\n", "\u00a0", " ", "\u202f", " ", "\ufeff", "", "\x00", ""}
	invisible  = strings.NewReplacer(invisibles...)
)

// Clean removes the differences that saving a text in another program makes.
func Clean(text string) string {
	if isASCII(text) && !strings.Contains(text, "\r") && !strings.Contains(text, "\x00") { // as most texts are
		return strings.TrimSpace(text)
	}
	for i := 0; i < len(invisibles); i += 2 { // searching is far quicker than replacing
		if strings.Contains(text, invisibles[i]) {
			text = invisible.Replace(text)
			break
		}
	}
	return strings.TrimSpace(norm.NFC.String(text))
}

func isASCII(text string) bool {
	for ; len(text) >= 8; text = text[8:] {
		if binary.LittleEndian.Uint64([]byte(text[:8]))&0x8080808080808080 != 0 {
			return false
		}
	}
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}
