package solutions

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"slices"
	"strings"

	"starling/node/internal/group"
	"starling/node/internal/library"
	"starling/rollouts/tasks"
	"starling/rollouts/tasks/kind"
	"starling/rollouts/tasks/transcript"
)

// A Selection says which solutions to write.
type Selection struct {
	Newest int // only so many, the newest first; zero is all, the oldest first
	// AsSigned keeps strangers' own words. Without it, theirs are written in canonical form, or left out.
	AsSigned bool
}

// Exported counts solutions.
type Exported struct {
	Written   int            `json:"solutions"`
	Strangers int            `json:"left_out_strangers"` // which have no canonical form
	Unusable  int            `json:"left_out_unusable"`  // under today's questions, reward, --allow or --block
	Library   library.Counts `json:"library"`
}

// Export writes a Line for each solution.
func (l Library) Export(ctx context.Context, w io.Writer, s Selection) (result Exported, err error) {
	store, out := l.Exchange.Library(), bufio.NewWriter(w)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	entries := store.Newest()
	if s.Newest == 0 {
		entries = store.Whole()
	}
	for e, err := range entries {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return result, err
		}
		g := l.Exchange.Lesson(ctx, e)
		if g == nil {
			result.Unusable += len(e.Right)
			continue
		}
		texts, leftOut := l.texts(g, s.AsSigned)
		result.Strangers, result.Unusable = result.Strangers+leftOut, result.Unusable+len(e.Right)-len(g.Completions)
		if s.Newest > 0 {
			texts = texts[:min(len(texts), s.Newest-result.Written)]
		}
		for _, text := range texts {
			if err := encoder.Encode(lineOf(e, g.Question, text)); err != nil {
				return result, err
			}
		}
		if result.Written += len(texts); s.Newest > 0 && result.Written == s.Newest {
			break
		}
	}
	result.Library = store.Counts()
	return result, cmp.Or(ctx.Err(), out.Flush())
}

// texts keeps a stranger's words out of a file that is there to be trained on.
func (l Library) texts(g *group.Group, asSigned bool) (texts []string, leftOut int) {
	for _, c := range g.Completions {
		text, known := c.Text, true
		if !g.Trusted && !asSigned {
			text, known = g.Question.Canonical(c.Text, l.Style)
		}
		if known {
			texts = append(texts, text)
		} else {
			leftOut++
		}
	}
	return texts, leftOut
}

func lineOf(e *library.Entry, q tasks.Question, text string) Line {
	// The prompt's worked examples are left out, or a trainer would imitate them in every row.
	turns := q.Turns()
	if first := q.Messages()[0]; first.Role == "system" && turns[0].Role != "system" {
		turns = slices.Insert(turns, 0, first)
	}
	if episode, err := transcript.Read(text); q.Interactive() && err == nil {
		episode.Opening = "" // it is in the question
		turns = append(turns, episode.Messages()...)
		for len(turns) > 1 && !slices.Contains([]string{"assistant", "tool_call"}, turns[len(turns)-1].Role) {
			turns = turns[:len(turns)-1] // nothing is learnt from the last replies
		}
		text = turns[len(turns)-1].Content
	} else {
		turns = append(turns, tasks.Message{Role: "assistant", Content: text})
	}
	return Line{
		Messages: chat(turns), Tools: q.Tools(), Options: q.TemplateOptions(), Answer: answerOf(q, text),
		Source: Source{e.Ref, e.Origin.String(), e.Author.String()},
	}
}

// answerOf returns the known answer or, where there is no single one, the solution's own.
func answerOf(q tasks.Question, text string) string {
	known, found := q.Answer, ""
	switch q.Kind() {
	case kind.Search:
		known, _ = q.Canonical(text, tasks.Compact)
	case kind.Known:
		if known = q.Target(tasks.Compact); known == "" { // the answer is a pattern
			grade, _ := q.Grade(context.Background(), text, true) // a verifier neither waits nor fails
			found = grade.Extracted
		}
	}
	return cmp.Or(known, found, strings.TrimSpace(text))
}
