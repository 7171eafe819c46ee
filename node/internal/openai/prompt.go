package openai

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"starling/node/internal/frame"
	"starling/rollouts/tasks"
)

// A prompt is one of a request's. Only a plain completion may have several.
type prompt struct {
	frame.Prompt
	text string // to echo
}

// prompts also settles the request's tools and its constraint, which depend on the model and shape a chat's prompt.
func (r *request) prompts(m frame.Model) (prompts []prompt, err error) {
	if r.chat {
		encoded, err := r.chatPrompt(m)
		return []prompt{{Prompt: encoded}}, err
	}
	if err := r.constrain(nil); err != nil {
		return nil, err
	}
	// Whoever writes a whole prompt lays out its turns too, so its control tokens count.
	if texts, ok := oneOrMany[string](r.Prompt); ok {
		for _, text := range texts {
			prompts = append(prompts, prompt{frame.Prompt{Tokens: m.Policy.EncodeRaw(text)}, text})
		}
	} else if lists, ok := oneOrMany[[]int32](r.Prompt); ok {
		for _, tokens := range lists {
			prompts = append(prompts, prompt{frame.Prompt{Tokens: tokens}, m.Policy.Decode(tokens)})
		}
	}
	if len(prompts) == 0 {
		return nil, invalid("prompt", "prompt must be a string or a list of token ids, or a list of either")
	}
	return prompts, nil
}

func (r *request) chatPrompt(m frame.Model) (p frame.Prompt, err error) {
	turns, err := r.turns()
	if err != nil {
		return p, err
	}
	if r.Raw {
		m.Frame = nil
	}
	if err := r.constrain(m.Tools(turns)); err != nil {
		return p, err
	}
	options := map[string]any{}
	if maps.Copy(options, r.Options); r.constraint != nil { // the JSON starts at once
		options["enable_thinking"] = false
	}
	if p, err = m.Prompt(turns, options, r.Tools); err != nil {
		return p, invalid("messages", "%v", err)
	}
	if r.constraint != nil {
		p.OpenThought = ""
	}
	return p, nil
}

var roles = map[string]string{"system": "system", "developer": "system", "user": "user", "assistant": "assistant", "tool": "tool"}

func (r *request) turns() (turns []tasks.Message, err error) {
	if len(r.Messages) == 0 {
		return nil, invalid("messages", `messages must be a list such as [{"role": "user", "content": "Hello"}]`)
	}
	r.orderResults()
	for i, m := range r.Messages {
		turn := tasks.Message{Role: roles[m.Role]}
		if turn.Role == "" {
			return nil, invalid("messages", "messages[%d] has the role %.40q, not system, developer, user, assistant or tool", i, m.Role)
		}
		if turn.Content, err = m.text(); err != nil {
			return nil, invalid("messages", "messages[%d] %v", i, err)
		}
		calls, ok := m.calls()
		if !ok {
			return nil, invalid("messages", "messages[%d] has tool_calls, so it must be the assistant's, and each function "+
				"needs a name, and arguments that are a JSON object in a string", i)
		}
		turns = append(append(turns, turn), calls...)
	}
	return turns, nil
}

// text joins a message's parts. An assistant's may have none, and what it refused with counts as its words.
func (m message) text() (text string, err error) {
	var parts []struct{ Type, Text, Refusal string }
	switch {
	case absent(m.Content) && m.Role == "assistant":
		return m.Refusal, nil
	case absent(m.Content) || json.Unmarshal(m.Content, &text) != nil && json.Unmarshal(m.Content, &parts) != nil:
		return "", errors.New("needs a content: a string, or a list of text parts")
	}
	var joined strings.Builder
	for _, part := range parts {
		if !slices.Contains([]string{"text", "input_text", "output_text", "refusal"}, part.Type) {
			return "", fmt.Errorf("has a part of type %.40q; only text is supported", part.Type)
		}
		joined.WriteString(part.Text + part.Refusal)
	}
	return text + joined.String(), nil
}
