// Package chat lays out a conversation as a model's own chat template does.
package chat

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"starling/engine/internal/tokenizer"
)

// Message is one turn of a conversation. It is the same type as tasks.Message.
type Message = struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// marker stands before each control token of a message while the template runs, so that it can be told from the
// template's own afterwards. It is a Unicode noncharacter; one that a message holds itself is doubled.
const marker = "\uFDD0"

// Render returns the conversation as text, ending in the prompt for the assistant's turn.
func (t *Template) Render(messages []Message) (string, error) {
	return t.render(messages, func(text string) string { return text })
}

// Encode returns Render's text as tokens. Control tokens inside the messages and the options stay text.
func (t *Template) Encode(messages []Message) ([]int32, error) {
	text, offsets, err := t.renderMarked(messages)
	if err != nil {
		return nil, err
	}
	return t.tokenizer.EncodeMixed(text, offsets), nil
}

// renderMarked also returns the offsets of the control tokens that are not the template's own.
func (t *Template) renderMarked(messages []Message) (text string, offsets []int, err error) {
	marked, err := t.render(messages, func(text string) string { return mark(t.tokenizer, text) })
	text, offsets = unmark(marked)
	return text, offsets, err
}

// render passes all text that is not the template's own through escape.
func (t *Template) render(messages []Message, escape func(string) string) (string, error) {
	if len(messages) == 0 {
		return "", errors.New("the conversation has no messages")
	}
	text, err := t.execute(messages, escape)
	if err != nil {
		return "", fmt.Errorf("the model's chat template failed: %w", err)
	}
	return text + t.closing(text), nil
}

func mark(t *tokenizer.Tokenizer, text string) string {
	text = strings.ReplaceAll(text, marker, marker+marker)
	var marked strings.Builder
	start := 0
	// A template may trim a message, and then complete a control token that it ends with the start of.
	for _, offset := range t.ControlOffsets(strings.TrimRightFunc(text, unicode.IsSpace)) {
		marked.WriteString(text[start:offset] + marker)
		start = offset
	}
	return marked.String() + text[start:]
}

// unmark removes the markers, and returns the offsets where they stood.
func unmark(marked string) (text string, offsets []int) {
	var plain strings.Builder
	for {
		before, after, found := strings.Cut(marked, marker)
		plain.WriteString(before)
		if !found {
			return plain.String(), offsets
		}
		var doubled bool
		if marked, doubled = strings.CutPrefix(after, marker); doubled {
			plain.WriteString(marker)
		} else {
			offsets = append(offsets, plain.Len())
		}
	}
}
