package openai

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
)

// A responseRequest is the body of /v1/responses. Nothing is stored, so each one brings its whole conversation.
type responseRequest struct {
	Input           json.RawMessage   `json:"input"`
	Instructions    *string           `json:"instructions"`
	MaxOutputTokens *int              `json:"max_output_tokens"`
	Tools           []json.RawMessage `json:"tools"`
	ToolChoice      json.RawMessage   `json:"tool_choice"`
	Metadata        json.RawMessage   `json:"metadata"`
	Include         []string          `json:"include"`
	Text            struct {
		Format json.RawMessage `json:"format,omitempty"`
	} `json:"text"`

	// These are refused.
	Previous     string `json:"previous_response_id"`
	Conversation any    `json:"conversation"`
	Prompt       any    `json:"prompt"`
	Background   bool   `json:"background"`
}

// An item is one of a response's inputs: a message, a call or a call's result.
type item struct {
	Type, Role, Name, Arguments string
	CallID                      string `json:"call_id"`
	Content, Output             json.RawMessage
}

// parseResponse restates the request as a chat's, whose fields for the model and for sampling it shares.
func parseResponse(body []byte) (*request, error) {
	asked := &responseRequest{}
	r := &request{chat: true, response: asked}
	switch err := cmp.Or(decode(body, asked), decode(body, r)); {
	case err != nil:
		return nil, err
	case asked.Previous != "" || asked.Conversation != nil || asked.Prompt != nil || asked.Background:
		return nil, invalid("", "nothing is stored here, so previous_response_id, conversation, prompt and background "+
			"are not supported: send the whole conversation as input")
	case r.TopLogProbs != 0 || slices.Contains(asked.Include, "message.output_text.logprobs") || r.N != nil || r.Echo:
		return nil, invalid("", "log-probabilities, n and echo are not supported here; the routes for completions have them")
	}
	r.MaxCompletionTokens = asked.MaxOutputTokens
	if format := asked.Text.Format; !absent(format) && cmp.Or(json.Unmarshal(format, &r.Format), json.Unmarshal(format, &r.Format.Named)) != nil {
		return nil, invalid("text", `text.format must be an object such as {"type": "json_object"}`)
	}
	var errs [2]error
	r.Messages, errs[0] = asked.messages()
	r.Tools, errs[1] = asked.chatTools()
	return r, cmp.Or(errs[:]...)
}

func (r *responseRequest) messages() (messages []message, err error) {
	items := []item{{Role: "user", Content: r.Input}}
	if !bytes.HasPrefix(r.Input, []byte(`"`)) {
		if items = nil; json.Unmarshal(r.Input, &items) != nil || len(items) == 0 {
			return nil, invalid("input", "input must be a string, or a list of messages, calls and their outputs")
		}
	}
	if r.Instructions != nil && *r.Instructions != "" {
		text, _ := json.Marshal(r.Instructions) // any string can be
		messages = append(messages, message{Role: "system", Content: text})
	}
	for i, it := range items {
		switch it.Type {
		case "", "message":
			messages = append(messages, message{Role: it.Role, Content: it.Content})
		case "function_call":
			if len(messages) == 0 || messages[len(messages)-1].Role != "assistant" {
				messages = append(messages, message{Role: "assistant"})
			}
			call, last := toolCall{ID: it.CallID}, &messages[len(messages)-1]
			call.Function.Name, call.Function.Arguments = it.Name, it.Arguments
			last.Calls = append(last.Calls, call)
		case "function_call_output":
			messages = append(messages, message{Role: "tool", Content: it.Output, CallID: it.CallID})
		case "reasoning": // another model's, which this one cannot read
		default:
			return nil, invalid("input", "input[%d] has the type %.40q, not message, function_call or function_call_output", i, it.Type)
		}
	}
	return messages, nil
}

// chatTools nests the tools as chat templates expect them.
func (r *responseRequest) chatTools() (json.RawMessage, error) {
	type function struct {
		Name        string          `json:"name"`
		Description string          `json:"description,omitempty"`
		Parameters  json.RawMessage `json:"parameters,omitempty"`
	}
	tools := make([]struct {
		Type     string   `json:"type"`
		Function function `json:"function"`
	}, len(r.Tools))
	for i, text := range r.Tools {
		if cmp.Or(json.Unmarshal(text, &tools[i]), json.Unmarshal(text, &tools[i].Function)) != nil || tools[i].Type != "function" {
			return nil, invalid("tools", `tools[%d] must be {"type": "function", "name": …}; no other kind of tool is supported`, i)
		}
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // the model reads this
	err := encoder.Encode(tools)
	return bytes.TrimSpace(text.Bytes()), err
}
