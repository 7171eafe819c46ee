package engine

import (
	"fmt"

	"starling/engine/internal/chat"
)

// A Message is one turn of a chat.
type Message struct{ Role, Content string }

// EncodeRaw tokenizes as transformers would: control tokens in the text are
// parsed, so it is only for text that the user vouches for.
func (p *Policy) EncodeRaw(text string) []int32 { return p.tokenizer.EncodeRaw(text) }

// EncodePrompt tokenizes plain text, after the start token if the model has one.
func (p *Policy) EncodePrompt(text string) []int32 { return p.tokenizer.EncodePrompt(text) }

// EncodeCompletion tokenizes plain text and adds nothing.
func (p *Policy) EncodeCompletion(text string) []int32 { return p.tokenizer.Encode(text) }

// EncodeChat renders messages through the chat template, up to where the
// model's answer starts. What looks like a control token in a message stays text.
func (p *Policy) EncodeChat(messages []Message) ([]int32, error) {
	if p.template == nil {
		return nil, fmt.Errorf("%s has no chat template; give it a plain prompt", p.info.Model)
	}
	turns := make([]chat.Message, len(messages))
	for i, message := range messages {
		turns[i] = chat.Message(message)
	}
	return p.template.Encode(turns)
}

// EndToken is the token that ends the model's turn.
func (p *Policy) EndToken() int32 { return p.tokenizer.EndTokens()[0] }

// Decode returns valid UTF-8, without control tokens.
func (p *Policy) Decode(tokens []int32) string { return p.tokenizer.Decode(tokens) }
