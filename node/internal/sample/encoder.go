package sample

import (
	"fmt"
	"strings"

	"starling/engine"
	"starling/rollouts/tasks"
)

// An Encoder puts questions and other people's completions into one policy's tokens. It is that policy's [Model].
type Encoder struct {
	Policy Policy
	Style  tasks.Style
}

// Prompt returns the tokens that ask a question. A prompt that leaves no room for
// an answer is refused whole, with [engine.ErrTooLong]: cutting it would break its markers.
func (e Encoder) Prompt(q tasks.Question) (tokens []int32, err error) {
	switch e.Style {
	case tasks.Chat:
		var prompt engine.ChatPrompt
		prompt, err = e.chatPrompt(q)
		tokens = prompt.Tokens
	case tasks.Plain:
		tokens = e.Policy.EncodePrompt(q.Plain())
	case tasks.Compact:
		tokens = e.Policy.EncodePrompt(q.Compact())
	}
	if context := e.Policy.Info().Context; err == nil && len(tokens) >= context {
		err = fmt.Errorf("%w: it has %d tokens and the context holds %d", engine.ErrTooLong, len(tokens), context)
	}
	if err != nil {
		return tokens, fmt.Errorf("%w of %s: %w", ErrUnfit, q.Source, err)
	}
	return tokens, nil
}

func (e Encoder) chatPrompt(q tasks.Question) (engine.ChatPrompt, error) {
	return e.Policy.ChatPrompt(q.Messages(), chatOptions(q))
}

// Completion returns the tokens with which this policy would have written text,
// its own way of ending included if the text ended. It returns nil for text that
// the policy cannot write: several lines, where a line break is the end.
func (e Encoder) Completion(text string, ended bool) []int32 {
	if e.Style != tasks.Plain {
		tokens := e.Policy.EncodeCompletion(strings.TrimPrefix(text, " "))
		if ended {
			tokens = append(tokens, e.Policy.EndToken())
		}
		return tokens
	}
	text = strings.TrimSpace(text)
	if strings.Contains(text, "\n") {
		return nil
	}
	tokens := e.Policy.EncodeCompletion(" " + text)
	if ended {
		tokens = append(tokens, e.Policy.EncodeCompletion("\n")...)
	}
	return tokens
}

// Sampling returns how to sample completions in this style.
func (e Encoder) Sampling(maxTokens int, temperature float64) engine.Sampling {
	return engine.Sampling{MaxTokens: maxTokens, Temperature: temperature, StopAtNewline: e.Style == tasks.Plain}
}
