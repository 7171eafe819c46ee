package openai

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	"starling/engine"
)

// A toolChoice says whether the model may call a tool, or must.
type toolChoice struct {
	mode string // "none", "auto" or "required"; empty is "auto"
	name string // of the one tool that is required, if any
}

func (c toolChoice) forces() bool { return c.mode == "required" }

// UnmarshalJSON takes a chat's way to name a tool, and a response's.
func (c *toolChoice) UnmarshalJSON(text []byte) error {
	var named struct {
		Type, Name string
		Function   struct{ Name string }
	}
	if json.Unmarshal(text, &named) == nil && named.Type == "function" && named.Name+named.Function.Name != "" {
		*c = toolChoice{"required", cmp.Or(named.Function.Name, named.Name)}
	} else if json.Unmarshal(text, &c.mode) != nil || !slices.Contains([]string{"", "none", "auto", "required"}, c.mode) {
		return invalid("tool_choice", `tool_choice must be "none", "auto" or "required", or name a function`)
	}
	return nil
}

// constrain sets r.constraint, and leaves r.Tools nil unless the model may call some. The tools that it was
// trained with, which may be nil, stand in where a request has none and does not ask for JSON.
func (r *request) constrain(trained json.RawMessage) error {
	schema, err := r.schema()
	if err != nil {
		return err
	}
	tools, err := readTools(r.Tools)
	if err != nil || len(tools) > 0 && !r.chat {
		return invalid("tools", `tools are for a chat, as a list of {"type": "function", "function": {"name": …}}`)
	}
	if len(tools) == 0 && schema == nil {
		r.Tools = trained
		tools, _ = readTools(trained) // training has shown them
	}
	if len(tools) == 0 || r.ToolChoice.mode == "none" {
		r.Tools, tools = nil, nil
	}
	if name := r.ToolChoice.name; name != "" {
		tools = slices.DeleteFunc(tools, func(tool engine.Tool) bool { return tool.Name != name })
	}
	switch {
	case r.ToolChoice.forces() && len(tools) == 0:
		return invalid("tool_choice", "tool_choice asks for a tool that is not among the tools")
	case r.ToolChoice.forces():
		r.constraint = &engine.Constraint{Tools: tools}
	case schema != nil: // the model may call a tool before it gives its answer
		r.constraint = &engine.Constraint{Schema: schema, Tools: tools}
	}
	return nil
}

// schema is nil for plain text.
func (r *request) schema() (json.RawMessage, error) {
	switch f := r.Format; {
	case f.Type == "" || f.Type == "text":
		return nil, nil
	case f.Type == "json_object":
		return json.RawMessage(`{"type": "object"}`), nil
	case f.Type == "json_schema" && !absent(f.Named.Schema):
		return f.Named.Schema, nil
	}
	return nil, invalid("response_format", `the format's type must be "text", "json_object", or "json_schema" with a schema`)
}

func readTools(text json.RawMessage) (tools []engine.Tool, err error) {
	var listed []struct{ Function engine.Tool }
	if !absent(text) {
		err = json.Unmarshal(text, &listed)
	}
	for _, tool := range listed {
		if tools = append(tools, tool.Function); tool.Function.Name == "" {
			return nil, errors.New("a tool has no name")
		}
	}
	return tools, err
}
