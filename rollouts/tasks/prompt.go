package tasks

import (
	"slices"
	"strings"

	"starling/rollouts/tasks/transcript"
)

// A Style is a way of putting a question to a model.
type Style int

// Every style puts what a source's questions share ahead of the question.
const (
	Chat    Style = iota // [Question.Messages], for a model with a chat template
	Plain                // [Question.Plain], for a base model
	Compact              // [Question.Compact], for the byte-level starter
)

// A Message is one turn of a chat: a Role and its Content.
type Message = transcript.Message

// A prompt is all that a model is shown of a question.
type prompt struct {
	framing *framing
	turns   []Message // the question proper
	compact string    // for the starter, if it is not the text and "="
	tools   string    // as Tools returns them
	opening string    // that an environment has added to turns

	options, rowOptions map[string]any // for the chat template: the Config's, and the row's own
}

// framing is the text that all of a source's questions share.
type framing struct {
	instruction  string
	examples     []example
	invented     bool // they are no rows of the file
	chatExamples bool // chat models see them too
	reasoned     bool // chat models are asked to think, then tag the answer
}

type example struct{ question, answer string }

// Text returns the question alone, without instruction or examples.
func (q Question) Text() string { return flatten(q.turns) }

// Turns returns the question alone as chat messages: one of the user's, unless
// the question is a conversation.
func (q Question) Turns() []Message { return slices.Clone(q.turns) }

// examples never give away the question's own answer.
func (q Question) examples() (turns []Message) {
	if q.turns[0].Role == "system" { // it brings its own framing
		return nil
	}
	for _, e := range q.framing.examples {
		if e.question != q.turns[0].Content {
			turns = append(turns, Message{"user", e.question}, Message{"assistant", e.answer})
		}
	}
	return turns
}

// Messages returns the prompt for a model with a chat template.
func (q Question) Messages() []Message {
	var messages []Message
	if instruction := q.framing.chatInstruction(); instruction != "" && q.turns[0].Role != "system" {
		messages = append(messages, Message{"system", instruction})
	}
	if q.framing.chatExamples {
		messages = append(messages, q.examples()...)
	}
	return append(messages, q.turns...)
}

func (f *framing) chatInstruction() string {
	if !f.reasoned {
		return f.instruction
	}
	return strings.TrimSpace(f.instruction + " Think briefly, then put the final answer between <answer> and </answer>.")
}

// AsksForSteps reports whether the prompt in the given style asks for reasoning before the answer.
func (q Question) AsksForSteps(style Style) bool { return style == Chat && q.framing.reasoned }

var plainLabels = map[string]string{"user": "Q: ", "assistant": "A: ", "tool_call": "Call: ", "tool": "Result: "}

// Plain returns a prompt with a few worked examples, for a model without a chat
// template. A line break ends its completion.
func (q Question) Plain() string {
	var b strings.Builder
	if q.framing.instruction != "" {
		b.WriteString(q.framing.instruction + "\n\n")
	}
	if q.tools != "" {
		b.WriteString("Tools: " + q.tools + "\n\n")
	}
	for _, turn := range slices.Concat(q.examples(), q.turns) {
		b.WriteString(plainLabels[turn.Role] + turn.Content + "\n")
	}
	return b.String() + "A:"
}

// Compact returns the shortest prompt, for the byte-level starter model.
func (q Question) Compact() string {
	if q.compact != "" {
		return q.compact
	}
	return q.Text() + "="
}

// flatten writes a conversation as plain text. A lone turn is its content.
func flatten(turns []Message) string {
	if len(turns) == 1 {
		return turns[0].Content
	}
	lines := make([]string, len(turns))
	for i, turn := range turns {
		lines[i] = turn.Role + ": " + turn.Content
	}
	return strings.Join(lines, "\n")
}
