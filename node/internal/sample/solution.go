package sample

import (
	"fmt"
	"slices"
	"strings"

	"starling/engine"
	"starling/rollouts/tasks"
)

// Imitation encodes what a supervised step is to copy: the worked solution that follows a question or, if there
// is none, the known answer. It has no sample if there is neither. What does not fit is refused whole, with [ErrUnfit].
func (e Encoder) Imitation(q tasks.Question, solution []tasks.Message) (Encoded, error) {
	if solution == nil {
		return e.KnownAnswer(q, q.Target(e.Style))
	}
	var s Sample
	for rest := solution; len(rest) > 0; {
		var written, replies []tasks.Message
		written, replies, rest = nextExchange(rest)
		text := e.Policy.WriteTurn(written)
		if e.Style == tasks.Plain { // where a line break ends the answer
			text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == '\n' }), " ")
		}
		turn := e.turn(q, text, true)
		if len(turn.Spans) == 0 {
			return Encoded{}, fmt.Errorf("%w of %s: its solution has a thought that never ends", ErrUnfit, q.Source)
		}
		for _, span := range turn.Spans { // any empty thought too: the policy must learn to reach its answer
			s.Spans = append(s.Spans, Span{Tokens: span.Tokens, Trained: true})
		}
		after, err := e.afterTurn(q, replies, len(rest) == 0)
		if err != nil {
			return Encoded{}, fmt.Errorf("%w of %s: %w", ErrUnfit, q.Source, err)
		}
		s.Spans = append(s.Spans, after...)
	}
	return e.fitted(q, s)
}

// KnownAnswer is Imitation for one completion, which may be empty.
func (e Encoder) KnownAnswer(q tasks.Question, text string) (Encoded, error) {
	if text == "" {
		return Encoded{}, nil
	}
	s := e.Answer(q, text, true)
	if s.Size() == 0 {
		return Encoded{}, fmt.Errorf("%w of %s: it cannot write the answer", ErrUnfit, q.Source)
	}
	s.Spans[0].Trained = true // any empty thought too
	return e.fitted(q, s)
}

func (e Encoder) fitted(q tasks.Question, s Sample) (Encoded, error) {
	prompt, err := e.Prompt(q)
	if err != nil {
		return Encoded{}, err
	}
	if size, context := len(prompt)+s.Size(), e.Policy.Info().Context; size > context {
		return Encoded{}, fmt.Errorf("%w of %s: %w: with its solution it has %d tokens, and the context holds %d",
			ErrUnfit, q.Source, engine.ErrTooLong, size, context)
	}
	s.Advantage = 1
	return Encoded{Prompt: prompt, Samples: []Sample{s}}, nil
}

// nextExchange parts messages into the assistant's first turn with its calls, the replies to that, and the rest.
func nextExchange(messages []tasks.Message) (written, replies, rest []tasks.Message) {
	calls := 1
	for calls < len(messages) && messages[calls].Role == "tool_call" {
		calls++
	}
	next := calls
	for next < len(messages) && messages[next].Role != "assistant" {
		next++
	}
	return messages[:calls], messages[calls:next], messages[next:]
}

// afterTurn returns what follows a turn's end token: any replies, up to where the next turn starts. Many templates
// close a turn with a line break. That is trained on, as it is in TRL, so that the losses of the two can be compared.
func (e Encoder) afterTurn(q tasks.Question, replies []tasks.Message, last bool) (spans []Span, err error) {
	if last {
		replies = []tasks.Message{{Role: "user", Content: "Hello"}}
	}
	tokens, err := e.between(q, replies)
	if lineBreak := e.Policy.EncodeCompletion("\n"); e.Style == tasks.Chat && slices.Equal(tokens[:min(len(tokens), len(lineBreak))], lineBreak) {
		spans, tokens = []Span{{Tokens: lineBreak, Trained: true}}, tokens[len(lineBreak):]
	}
	if last {
		return spans, nil
	}
	return append(spans, Span{Tokens: tokens}), err
}
