package engine

import (
	"encoding/json"
	"fmt"
	"slices"

	"starling/engine/internal/chat"
)

// A Message is one turn of a chat. Each call of a tool is a message of its own, after the assistant's: its role is
// "tool_call", and its content {"name": …, "arguments": {…}}. The results follow in the same order, with the role "tool".
type Message = chat.Message

// EncodeRaw tokenizes as transformers would: control tokens in the text are
// parsed, so it is only for text that the user vouches for.
func (p *Policy) EncodeRaw(text string) []int32 { return p.tokenizer.EncodeRaw(text) }

// EncodePrompt tokenizes plain text, after the start token if the model has one.
func (p *Policy) EncodePrompt(text string) []int32 { return p.tokenizer.EncodePrompt(text) }

// EncodeCompletion tokenizes plain text and adds nothing.
func (p *Policy) EncodeCompletion(text string) []int32 { return p.tokenizer.Encode(text) }

// EncodeChat renders messages through the chat template, up to where the
// model's answer starts. What looks like a control token in a message stays text.
// The template keeps its own defaults, as in transformers.
func (p *Policy) EncodeChat(messages []Message) ([]int32, error) {
	turns, err := p.turns(messages)
	if err != nil {
		return nil, err
	}
	return p.template.Encode(turns)
}

// A ChatPrompt is a conversation in tokens, up to where the model's answer starts.
type ChatPrompt struct {
	Tokens []int32
	Thinks bool // the model will think, between <think> and </think>, before it answers
	// OpenThought is the prompt's end, such as "<think>\n", if that starts a thought.
	// A completion then holds only the closing tag.
	OpenThought string
}

// ChatPrompt is EncodeChat with further variables for the template, which hold
// what JSON can. Thinking is off unless "enable_thinking" is true. A template
// that always starts a thought, as DeepSeek-R1's does, is left to think unless
// "enable_thinking" is false: the thought is then closed for it.
//
// "tools" may be a [json.RawMessage], a list in OpenAI's form. A template
// that has no way of its own to show tools and calls is then given a plain one.
func (p *Policy) ChatPrompt(messages []Message, options map[string]any) (ChatPrompt, error) {
	turns, err := p.turns(messages)
	if err != nil {
		return ChatPrompt{}, err
	}
	prompt, err := p.template.With(options).Prompt(turns)
	return ChatPrompt(prompt), err
}

// ChatReplies returns what follows the end token of one of the model's turns, in a chat that began with prompt:
// the replies to that turn, up to where its next one starts.
func (p *Policy) ChatReplies(prompt, replies []Message, options map[string]any) (ChatPrompt, error) {
	turns, err := p.turns(slices.Concat(prompt, replies))
	if err != nil {
		return ChatPrompt{}, err
	}
	next, err := p.template.With(options).Replies(turns[:len(prompt)], turns[len(prompt):])
	return ChatPrompt(next), err
}

// ReadTurn parts what the model wrote into the assistant's message and one for each call of these tools.
// The content of a malformed call is its text as written, which is never a JSON call.
func (p *Policy) ReadTurn(text string, tools json.RawMessage) []Message {
	return p.template.ReadTurn(text, tools)
}

// WriteTurn returns the text with which the model would write the assistant's message and its calls.
func (p *Policy) WriteTurn(turn []Message) string { return p.template.WriteTurn(turn) }

// CanThink reports whether the model's chat template knows of thoughts.
func (p *Policy) CanThink() bool { return p.template != nil && p.template.CanThink() }

func (p *Policy) turns(messages []Message) ([]chat.Message, error) {
	if p.template == nil {
		return nil, fmt.Errorf("%s has no chat template; give it a plain prompt", p.info.Model)
	}
	return messages, nil
}

// EndToken is the token that ends the model's turn.
func (p *Policy) EndToken() int32 { return p.tokenizer.EndTokens()[0] }

// Decode returns valid UTF-8, without control tokens.
func (p *Policy) Decode(tokens []int32) string { return p.tokenizer.Decode(tokens) }
