package openenv

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"starling/rollouts/tasks/internal/env"
)

// A result is the data of an observation's frame.
type result struct {
	Observation json.RawMessage // an object
	Reward      reward
	Done        bool
}

// A reward may be sent as a number, a truth value or null.
type reward float64

func (r *reward) UnmarshalJSON(data []byte) error {
	switch string(data) {
	case "true":
		*r = 1
		return nil
	case "false":
		return nil
	}
	return json.Unmarshal(data, (*float64)(r))
}

// A fault is the data of an error's frame.
type fault struct {
	Code, Message string
	MaxSessions   int `json:"max_sessions"`
	Errors        []struct {
		Loc []any
		Msg string
	}
}

func (f *fault) Error() string {
	return fmt.Sprintf("its server says %.200q (%.40q)", f.Message, f.Code)
}

// reasons says what was wrong with an action.
func (f *fault) reasons() string {
	reasons := f.Message
	for _, e := range f.Errors {
		reasons += fmt.Sprintf(". %s: %s", strings.Trim(fmt.Sprint(e.Loc), "[]"), e.Msg)
	}
	return reasons
}

func readFrame(frame []byte) (r result, err error) {
	var read struct {
		Type string
		Data json.RawMessage
	}
	var refused fault
	switch {
	case json.Unmarshal(frame, &read) != nil:
	case read.Type == "error" && json.Unmarshal(read.Data, &refused) == nil:
		return r, &refused
	case read.Type == "observation" && json.Unmarshal(read.Data, &r) == nil && bytes.HasPrefix(r.Observation, []byte("{")):
		return r, nil
	}
	return result{}, fmt.Errorf("its server sent %.80q, which is no observation", frame)
}

// A narrator writes one episode's observations for a model to read.
type narrator struct {
	history string // the text of the messages in the last observation
}

// describe writes an observation, which has no standard text: a lone field's value, or
// else a line for each field that holds something. Metadata counts only where there is nothing else.
//
// Some servers send the whole history of messages at each step, which would soon use up an episode's tokens.
// So a field that begins with the last observation's messages is told from where they end.
func (n *narrator) describe(observation json.RawMessage) string {
	var lines []string
	var last string
	var metadata json.RawMessage
	told := n.history
	decoder := json.NewDecoder(bytes.NewReader(observation))
	for start, err := decoder.Token(); start == json.Delim('{') && err == nil && decoder.More(); {
		var value json.RawMessage
		name, _ := decoder.Token()
		switch err = decoder.Decode(&value); {
		case name == "metadata":
			metadata = value
		case !isEmpty(value):
			text, areMessages := messagesOf(value)
			if areMessages {
				n.history = text
			}
			if news, repeats := strings.CutPrefix(text, told+"\n"); repeats && told != "" {
				text = strings.TrimSpace(news)
			}
			if !areMessages || text != "" && text != last { // TextArena's first message is also its "prompt"
				last, lines = text, append(lines, fmt.Sprint(name, ": ", text))
			}
		}
	}
	switch {
	case len(lines) == 1:
		return last
	case len(lines) == 0 && metadata != nil:
		var inner map[string]json.RawMessage
		if json.Unmarshal(metadata, &inner) == nil && inner["metadata"] == nil { // which bounds the depth
			return n.describe(metadata)
		}
	}
	return strings.Join(lines, "\n")
}

// messagesOf returns the text of a list of messages, or else that of any other value.
func messagesOf(value json.RawMessage) (text string, areMessages bool) {
	var messages []map[string]any
	if json.Unmarshal(value, &messages) != nil {
		return textOf(value), false
	}
	for _, m := range messages {
		content, isText := m["content"].(string)
		if !isText || m["role"] == nil && m["sender_id"] == nil {
			return string(value), false
		}
		text += "\n" + content
	}
	return strings.TrimSpace(text), true
}

func isEmpty(value json.RawMessage) bool {
	return slices.Contains([]string{"", "null", `""`, "[]", "{}"}, string(value))
}

func textOf(value json.RawMessage) (text string) {
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

// describeCall writes a tool's result. A tool's refusal is one too, but a tool that could not be reached is the server's failure.
func (n *narrator) describeCall(observation json.RawMessage) (string, error) {
	var call struct {
		Result json.RawMessage
		Error  *struct {
			Type    string `json:"error_type"`
			Message string
		}
	}
	var parts struct{ Content []struct{ Text string } }
	switch {
	case json.Unmarshal(observation, &call) != nil || call.Error == nil && isEmpty(call.Result):
		return n.describe(observation), nil
	case call.Error != nil && (call.Error.Type == "timeout" || call.Error.Type == "transport_error"):
		return "", fmt.Errorf("its tool did not answer: %.200q", call.Error.Message)
	case call.Error != nil:
		return "Error: " + call.Error.Message, nil
	case json.Unmarshal(call.Result, &parts) != nil || parts.Content == nil:
		return textOf(call.Result), nil
	}
	var texts []string
	for _, part := range parts.Content {
		texts = append(texts, part.Text)
	}
	return strings.Join(texts, "\n"), nil
}

func readTools(observation json.RawMessage) (tools []env.Tool, err error) {
	var list struct {
		Tools []struct {
			Name, Description string
			Schema            json.RawMessage `json:"input_schema"`
		}
	}
	if json.Unmarshal(observation, &list) != nil || len(list.Tools) == 0 {
		return nil, fmt.Errorf("it answered %.200q", observation)
	}
	for _, tool := range list.Tools {
		if tool.Name == "" {
			return nil, errors.New("one of them has no name")
		}
		tools = append(tools, env.Tool{Name: tool.Name, Description: tool.Description, Parameters: tool.Schema})
	}
	return tools, nil
}
