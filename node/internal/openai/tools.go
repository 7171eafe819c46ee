package openai

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"slices"
	"strings"

	"starling/engine"
	"starling/rollouts/tasks"
)

// A toolCall is one in a message or in a reply.
type toolCall struct {
	Index    *int   `json:"index,omitempty"` // in a stream
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

// engineCall is the content of one of the engine's "tool_call" messages.
type engineCall struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

func (c engineCall) sound() bool {
	return c.Name != "" && json.Valid(c.Arguments) && c.Arguments[0] == '{'
}

// orderResults puts results in the order of their calls, which is all that tells a model whose each is.
func (r *request) orderResults() {
	for i, m := range r.Messages {
		end := i + 1
		for len(m.Calls) > 0 && end < len(r.Messages) && r.Messages[end].Role == "tool" {
			end++
		}
		if end <= i+2 {
			continue
		}
		places := map[string]int{}
		for place, call := range m.Calls {
			places[call.ID] = place
		}
		slices.SortStableFunc(r.Messages[i+1:end], func(a, b message) int { return places[a.CallID] - places[b.CallID] })
	}
}

func (m message) calls() (calls []tasks.Message, ok bool) {
	for _, call := range m.Calls {
		c := engineCall{call.Function.Name, []byte(cmp.Or(strings.TrimSpace(call.Function.Arguments), "{}"))}
		if m.Role != "assistant" || !c.sound() {
			return nil, false
		}
		name, _ := json.Marshal(c.Name) // any string can be
		content := `{"name":` + string(name) + `,"arguments":` + string(c.Arguments) + "}"
		calls = append(calls, tasks.Message{Role: "tool_call", Content: content})
	}
	return calls, true
}

// isAnswer tells the JSON that a format asks for from a call. Llama's calls are bare JSON too, so any answer
// of its that has a "name" looks like one.
func (r *request) isAnswer(text string, looksLikeCall bool) bool {
	if r.ToolChoice.forces() || !json.Valid([]byte(text)) {
		return false
	}
	var read struct {
		Name       string
		Parameters json.RawMessage
	}
	return !looksLikeCall || json.Unmarshal([]byte(text), &read) != nil || read.Parameters == nil ||
		!slices.ContainsFunc(r.constraint.Tools, func(tool engine.Tool) bool { return tool.Name == read.Name })
}

// findCalls moves the calls out of a finished choice's text. If any is malformed, all stays text.
func (p *reply) findCalls(c *choice) {
	turn := p.policy.ReadTurn(c.text.String(), p.Tools)
	if text := c.text.String(); p.constraint != nil {
		if p.isAnswer(text, len(turn) > 1) {
			return
		}
		// It is one call, whose arguments may hold any text, even the tag that ends a call.
		turn = []tasks.Message{{}, {Content: text[strings.Index(text, "{") : strings.LastIndex(text, "}")+1]}}
	}
	var calls []toolCall
	for i, m := range turn[1:] {
		var read struct {
			engineCall
			Parameters json.RawMessage // Llama's word for the arguments
		}
		err := json.Unmarshal([]byte(m.Content), &read)
		if read.Parameters != nil {
			read.Arguments = read.Parameters
		}
		if err != nil || !read.sound() {
			return
		}
		call := toolCall{ID: "call_" + rand.Text(), Type: "function"}
		if call.Function.Name, call.Function.Arguments = read.Name, string(read.Arguments); p.Stream {
			call.Index = &i
		}
		calls = append(calls, call)
	}
	if len(calls) == 0 {
		return
	}
	if c.calls, c.finish = calls, "tool_calls"; !valueOr(p.ParallelCalls, true) {
		c.calls = calls[:1]
	}
	c.text.Reset()
	c.text.WriteString(turn[0].Content)
}
