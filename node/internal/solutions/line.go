// Package solutions moves a library's solutions to and from JSON lines with "messages", as TRL's SFTTrainer reads them.
package solutions

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"starling/node/internal/exchange"
	"starling/rollouts/tasks"
)

// A Library is a node's, with what is needed to word its questions.
type Library struct {
	Exchange *exchange.Exchange
	Tasks    *tasks.Set  // nil for a seed
	Style    tasks.Style // of a stranger's solution in canonical form
}

// A Line is one solution.
type Line struct {
	Messages []Message       `json:"messages"`
	Tools    json.RawMessage `json:"tools,omitempty"`
	Options  map[string]any  `json:"chat_template_kwargs,omitempty"`
	Answer   string          `json:"answer"`
	// Source has a name that --data never takes for a part of the question.
	Source Source `json:"source"`
}

// A Source says where a solution is from.
type Source struct {
	Ref    string `json:"ref"`    // of the question
	Origin string `json:"origin"` // "own", "imported" or "peer"
	Author string `json:"author"`
}

// A Message is in OpenAI's form, except that a call's arguments are an object, as chat templates take them.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
	Calls   []call `json:"tool_calls,omitempty"`
}

func (m Message) isReply() bool { return m.Role == "assistant" }

type call struct {
	Type     string   `json:"type"`
	Function function `json:"function"`
}

type function struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

// chat puts each call into the message of the assistant's that it follows. A malformed call stays text.
func chat(turns []tasks.Message) (messages []Message) {
	for _, turn := range turns {
		if turn.Role != "tool_call" {
			messages = append(messages, Message{Role: turn.Role, Content: turn.Content})
			continue
		}
		if len(messages) == 0 || messages[len(messages)-1].Role != "assistant" {
			messages = append(messages, Message{Role: "assistant"})
		}
		var f function
		if last := &messages[len(messages)-1]; json.Unmarshal([]byte(turn.Content), &f) == nil && f.Name != "" && strings.HasPrefix(string(f.Arguments), "{") {
			last.Calls = append(last.Calls, call{"function", f})
		} else {
			last.Content += turn.Content
		}
	}
	return messages
}

// readLine takes what an import needs, and lets any other field be anything.
func readLine(text []byte) (line Line, err error) {
	var fields struct {
		Messages []struct {
			Role      string
			Content   json.RawMessage
			Calls     []call `json:"tool_calls"`
			Reasoning string `json:"reasoning_content"`
		}
		Answer, Source json.RawMessage
	}
	err = json.Unmarshal(text, &fields)
	if _, broken := errors.AsType[*json.SyntaxError](err); broken {
		return line, fmt.Errorf("it is not JSON: %w", err)
	}
	if err != nil || len(fields.Messages) == 0 {
		return line, errors.New(`it is not an object with "messages", a list of objects with "role" and "content"`)
	}
	_, _ = json.Unmarshal(fields.Answer, &line.Answer), json.Unmarshal(fields.Source, &line.Source)
	for _, m := range fields.Messages {
		content, err := textOf(m.Content)
		if err != nil {
			return line, err
		}
		if m.Reasoning != "" {
			content = "<think>\n" + m.Reasoning + "\n</think>\n\n" + content
		}
		line.Messages = append(line.Messages, Message{m.Role, content, m.Calls})
	}
	if !slices.ContainsFunc(line.Messages[1:], Message.isReply) {
		return line, errors.New("its messages have no reply of the assistant's to a question")
	}
	return line, nil
}

// textOf reads a message's content, which is a string, a list of parts or nothing.
func textOf(content json.RawMessage) (text string, err error) {
	if content == nil || json.Unmarshal(content, &text) == nil {
		return text, nil
	}
	var parts []struct{ Text *string }
	if json.Unmarshal(content, &parts) != nil {
		return "", errNotText
	}
	for _, part := range parts {
		if part.Text == nil {
			return "", errNotText
		}
		text += *part.Text
	}
	return text, nil
}

var errNotText = errors.New(`a message's "content" is not text`)

// spell writes a call as an episode takes it. OpenAI's own form has the arguments as a string of JSON.
func (c call) spell() string {
	arguments := string(c.Function.Arguments)
	_ = json.Unmarshal(c.Function.Arguments, &arguments)
	name, _ := json.Marshal(c.Function.Name) // a string always encodes
	return fmt.Sprintf(`{"name": %s, "arguments": %s}`, name, arguments)
}
