package cli

import (
	"context"
	"fmt"
	"slices"

	"starling/node/internal/learner"
	"starling/node/internal/sample"
	"starling/rollouts/tasks"
)

// An imitation is what supervised steps make of a row.
type imitation struct {
	Messages []imitatedMessage `json:"messages,omitempty"` // the whole conversation, with any instruction
	Spans    []imitatedSpan    `json:"spans,omitempty"`    // the same in the tokens of --model
	LeftOut  string            `json:"left_out,omitempty"` // why it is not imitated
}

type imitatedMessage struct {
	tasks.Message
	Trained bool `json:"trained"`
}

type imitatedSpan struct {
	Text    string  `json:"text"` // without control tokens
	Tokens  []int32 `json:"tokens"`
	Trained bool    `json:"trained"`
}

// imitate goes the way of a supervised step, as far as the update. The row must be one to train on.
func (c *dataCheck) imitate(file tasks.File, row int) (i imitation) {
	whole := c.training.Imitate != "answer"
	q, solution, right, err := file.Solution(row)
	if !whole {
		q, err = file.Question(row)
		solution, right = nil, true
	}
	if err != nil {
		return imitation{LeftOut: err.Error()}
	}
	if target := q.Target(tasks.Chat); solution == nil && target != "" {
		solution = []tasks.Message{{Role: "assistant", Content: target}}
	}
	switch {
	case solution == nil:
		return imitation{LeftOut: "it has no known solution"}
	case !right:
		return imitation{LeftOut: learner.ErrWrongSolution.Error()}
	}
	for _, m := range q.Messages() {
		i.Messages = append(i.Messages, imitatedMessage{m, false})
	}
	for _, m := range solution {
		i.Messages = append(i.Messages, imitatedMessage{m, m.Role == "assistant" || m.Role == "tool_call"})
	}
	if c.model == nil {
		return i
	}
	encoder := c.model.Encoder()
	var encoded sample.Encoded
	if whole {
		encoded, err = learner.EncodeRow(encoder, file, row)
	} else {
		encoded, err = encoder.Imitation(q, nil)
	}
	if err != nil {
		return imitation{LeftOut: err.Error()}
	}
	for _, span := range slices.Concat([]sample.Span{{Tokens: encoded.Prompt}}, encoded.Samples[0].Spans) {
		if last := len(i.Spans) - 1; last < 0 || i.Spans[last].Trained != span.Trained {
			i.Spans = append(i.Spans, imitatedSpan{Trained: span.Trained})
		}
		last := &i.Spans[len(i.Spans)-1]
		last.Tokens = append(last.Tokens, span.Tokens...)
		last.Text = c.model.Policy().Decode(last.Tokens)
	}
	return i
}

// text shows an imitation from where training on it begins.
func (i imitation) text() (text string) {
	if i.LeftOut != "" {
		return labelled("not imitated", i.LeftOut)
	}
	add := func(trained bool, role, content string) {
		if trained {
			text += labelled("imitated"+role, content)
		} else if text != "" {
			text += labelled("shown"+role, content)
		}
	}
	for _, span := range i.Spans {
		add(span.Trained, fmt.Sprintf(" (%d tokens)", len(span.Tokens)), span.Text)
	}
	for _, m := range i.Messages {
		if i.Spans == nil && m.Content != "" {
			add(m.Trained, " ("+m.Role+")", m.Content)
		}
	}
	return text
}

// sumUpImitation says what supervised steps make of a file. It is empty for a file that is not trained on.
func (c *dataCheck) sumUpImitation(ctx context.Context, file tasks.File) (string, error) {
	rows, leftOut, tokens, example := file.TrainingRows(), 0, 0, ""
	for _, row := range rows {
		if err := ctx.Err(); err != nil {
			return "", err
		}
		i := c.imitate(file, row)
		if i.LeftOut != "" {
			if leftOut++; leftOut == 1 {
				example = fmt.Sprintf("row %d, since %s", row+1, i.LeftOut)
			}
		}
		for _, span := range i.Spans {
			if span.Trained {
				tokens += len(span.Tokens)
			}
		}
	}
	if len(rows) == 0 {
		return "", nil
	}
	text := "the known answers"
	if file.WorkedRows > 0 && c.training.Imitate != "answer" {
		text = "the worked solutions"
	}
	if text += fmt.Sprintf(" of %d training rows", len(rows)-leftOut); c.model != nil {
		text += fmt.Sprintf(", %d tokens in all", tokens)
	}
	if leftOut > 0 {
		text += fmt.Sprintf("; %d are left out, such as %s", leftOut, example)
	}
	return text, nil
}
