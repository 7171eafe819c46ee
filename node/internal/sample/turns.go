package sample

import (
	"strings"

	"starling/rollouts/tasks"
	"starling/rollouts/tasks/transcript"
)

// chatOptions returns the chat template's variables for a question, its tools among them.
func chatOptions(q tasks.Question) map[string]any {
	options := q.TemplateOptions()
	if tools := q.Tools(); tools != nil {
		if options == nil {
			options = map[string]any{}
		}
		options["tools"] = tools
	}
	return options
}

// readTurn parts what the policy wrote into its words and its calls.
func (e Encoder) readTurn(q tasks.Question, written string) (text string, calls []string) {
	if q.Tools() == nil {
		return written, nil
	}
	turn := e.Policy.ReadTurn(written, q.Tools())
	for _, call := range turn[1:] {
		calls = append(calls, call.Content)
	}
	return turn[0].Content, calls
}

// replies returns the tokens between the end of a turn and the start of the next.
func (e Encoder) replies(q tasks.Question, turn transcript.Turn) ([]int32, error) {
	_, replies := turn.Messages()
	return e.between(q, replies)
}

// between is replies for messages.
func (e Encoder) between(q tasks.Question, replies []tasks.Message) ([]int32, error) {
	switch e.Style {
	case tasks.Plain:
		return e.Policy.EncodeCompletion(tasks.Frame{}.Question(replies).Plain()), nil
	case tasks.Compact:
		var texts []string
		for _, reply := range replies {
			texts = append(texts, reply.Content)
		}
		return e.Policy.EncodeCompletion(strings.Join(texts, "\n")), nil
	}
	next, err := e.Policy.ChatReplies(q.Messages(), replies, chatOptions(q))
	return next.Tokens, err
}

// episode is Answer for a transcript. Only the turns are trained on, and nothing follows the last.
func (e Encoder) episode(q tasks.Question, completion string) Sample {
	transcript, err := transcript.Read(completion)
	if err != nil || transcript.Opening != q.Opening() {
		return Sample{}
	}
	var s Sample
	for i, turn := range transcript.Turns {
		written, _ := turn.Messages()
		spans := e.turn(q, e.Policy.WriteTurn(written), len(turn.Replies) > 0).Spans
		if len(spans) == 0 {
			return Sample{}
		}
		if i < len(transcript.Turns)-1 {
			tokens, err := e.replies(q, turn)
			if err != nil {
				return Sample{}
			}
			spans = append(spans, Span{Tokens: tokens})
		}
		s.Spans = append(s.Spans, spans...)
	}
	return s
}
