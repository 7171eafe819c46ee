package solutions

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"

	"starling/node/internal/exchange"
	"starling/rollouts"
	"starling/rollouts/tasks"
	"starling/rollouts/tasks/ref"
)

const (
	maxLine     = 8 * rollouts.MaxSize // JSON may spend six bytes on one
	mostReasons = 10
)

// Imported counts the lines of a file.
type Imported struct {
	Imported   int      `json:"imported"`
	Held       int      `json:"already_held"`
	Refused    int      `json:"refused"`    // wrong, held out, or not on one of the home's questions
	Unreadable int      `json:"unreadable"` // not a solution in the form of a Line
	Reasons    []string `json:"reasons"`    // for the first few that were left out
}

// Import verifies each line's solution and keeps it. Those that it counts as imported are on the disk, even if it fails.
func (l Library) Import(ctx context.Context, r io.Reader) (Imported, error) {
	i := importer{Library: l, result: Imported{Reasons: []string{}}}
	err := i.read(ctx, r)
	if unsaved := l.Exchange.SaveImports(); unsaved != nil {
		return Imported{}, fmt.Errorf("the solutions could not be saved: %w", unsaved)
	}
	return i.result, err
}

type importer struct {
	Library
	result Imported

	seed maphash.Seed
	rows map[uint64][]string // the references of the data's rows, by a hash of their last message; nil until needed
}

func (i *importer) read(ctx context.Context, r io.Reader) error {
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLine)
	n := 1
	for ; lines.Scan(); n++ {
		text := bytes.Trim(lines.Bytes(), "\uFEFF \t") // files that were joined have a mark at each seam
		if len(text) == 0 {
			continue
		}
		line, err := readLine(text)
		if err == nil && !utf8.Valid(text) {
			err = errors.New("it is not UTF-8")
		}
		count := &i.result.Unreadable
		if err == nil {
			count, err = &i.result.Refused, i.take(ctx, line)
		}
		switch {
		case err == nil:
			i.result.Imported++
		case errors.Is(err, exchange.ErrHeld):
			i.result.Held++
		case errors.Is(err, exchange.ErrCannotKeep), ctx.Err() != nil:
			return fmt.Errorf("stopped at line %d: %w", n, cmp.Or(ctx.Err(), err))
		default:
			if *count++; len(i.result.Reasons) < mostReasons {
				i.result.Reasons = append(i.result.Reasons, fmt.Sprintf("line %d: %v", n, err))
			}
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return fmt.Errorf("stopped at line %d, which is past the limit of %d MiB; each line must hold one solution", n, maxLine>>20)
	} else if err != nil {
		return fmt.Errorf("stopped at line %d: %w", n, err)
	}
	return nil
}

func (i *importer) take(ctx context.Context, line Line) error {
	last := len(line.Messages) - 1
	for !line.Messages[last].isReply() {
		last--
	}
	claimed := rollouts.Question{Ref: line.Source.Ref}
	if ref.IsRow(claimed.Ref) { // for a node that takes rows which it lacks
		claimed.Answer = line.Answer
		for _, m := range line.Messages[:last] {
			claimed.Messages = append(claimed.Messages, tasks.Message{Role: m.Role, Content: m.Content})
		}
	}
	q, err := i.Exchange.Question(claimed)
	if err == nil {
		return i.solve(ctx, q, line.Messages[:last+1])
	}
	refs := i.rowsAsking(line.Messages[:last])
	if claimed.Ref == "" && len(refs) == 0 {
		return errors.New(`its prompt is that of no row in this home's data, and it has no "source" that names a question`)
	}
	// A file may give one prompt several answers.
	for _, row := range refs {
		if q, err = i.Exchange.Question(rollouts.Question{Ref: row}); err == nil {
			err = i.solve(ctx, q, line.Messages[:last+1])
		}
		if !errors.Is(err, exchange.ErrWrong) {
			break
		}
	}
	return err
}

// solve imports the last of the messages or, for an episode, all that the assistant does after the question.
func (i *importer) solve(ctx context.Context, q tasks.Question, messages []Message) error {
	if !q.Interactive() {
		return i.Exchange.Import(ctx, q, rollouts.Completion{Text: messages[len(messages)-1].Content, Ended: true})
	}
	// The episode is played here, so what the file says that the environment replied counts for nothing.
	episode, err := q.Begin(ctx, true)
	if err != nil {
		return fmt.Errorf("it could not be played: %w", err)
	}
	defer episode.Close()
	for _, m := range messages {
		var calls []string
		for _, c := range m.Calls {
			calls = append(calls, c.spell())
		}
		if m.isReply() {
			if _, err := episode.Act(ctx, m.Content, calls); err != nil {
				return fmt.Errorf("it could not be played: %w", err)
			}
		}
	}
	episode.Close() // lest it take the session that an audit needs
	played := rollouts.Completion{Text: episode.Transcript.Completion(), Ended: episode.Over, Reward: episode.Reward}
	return i.Exchange.Import(ctx, episode.Question, played)
}

// rowsAsking returns the rows whose prompts a conversation ends with. Any instruction or examples may come before.
func (i *importer) rowsAsking(asked []Message) (refs []string) {
	if i.Tasks == nil {
		return nil
	}
	if i.rows == nil {
		i.seed, i.rows = maphash.MakeSeed(), map[uint64][]string{}
		for _, file := range i.Tasks.Files() {
			for row := range file.Rows {
				if q, err := file.Question(row); err == nil {
					turns := chat(q.Turns())
					if key := i.hash(turns[len(turns)-1]); !slices.Contains(i.rows[key], q.Ref) {
						i.rows[key] = append(i.rows[key], q.Ref)
					}
				}
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(i.rows[i.hash(asked[len(asked)-1])]), func(row string) bool {
		q, err := i.Tasks.Rebuild(row)
		if err != nil {
			return false // the caller says why
		}
		turns := slices.DeleteFunc(chat(q.Turns()), func(m Message) bool { return m.Role == "system" })
		return len(turns) > len(asked) || !slices.EqualFunc(turns, asked[len(asked)-len(turns):], func(a, b Message) bool { return i.hash(a) == i.hash(b) })
	})
}

func (i *importer) hash(m Message) uint64 {
	return maphash.String(i.seed, strings.Join(strings.Fields(norm.NFC.String(m.Content)), " "))
}
