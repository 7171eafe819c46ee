package openenv

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"starling/rollouts/tasks/internal/env"
)

// A kind is a way of turning the policy's turns into a server's actions.
type kind int

const (
	toolCalls kind = iota // the server has tools, and a turn that calls none ends the episode
	oneField              // a turn is the value of the action's only field
	oneTool               // the action's fields are the arguments of a tool
)

const actionTool = "act"

// actions are what a server's schema allows.
type actions struct {
	kind        kind
	description string
	name        string // of the one field
	isText      bool
	choices     []json.RawMessage // all the values that it may take, if the schema lists them
	parameters  json.RawMessage   // of the one tool
}

type property struct {
	Type, Const any
	Description string
	Enum        []json.RawMessage
}

func readActions(schema json.RawMessage) (a actions, err error) {
	var action struct {
		Description string
		Properties  map[string]json.RawMessage
		Required    []string
		Definitions json.RawMessage `json:"$defs"`
	}
	if json.Unmarshal(schema, &action) != nil || action.Properties == nil {
		return a, errors.New("its /schema describes no action")
	}
	delete(action.Properties, "metadata") // every action has it
	var fields []string
	for name := range action.Properties {
		if len(action.Properties) == 1 || slices.Contains(action.Required, name) {
			fields = append(fields, name)
		}
	}
	var field property
	if len(fields) == 1 {
		_ = json.Unmarshal(action.Properties[fields[0]], &field) // if it is of another shape, it has no type
	}
	switch {
	case len(action.Properties) == 0 || action.Properties["tool_name"] != nil && action.Properties["arguments"] != nil ||
		field.Const == "list_tools":
		return actions{kind: toolCalls}, nil
	case field.Type == "string" || field.Type == "integer" || field.Type == "number":
		if field.Enum != nil {
			choices, _ := json.Marshal(field.Enum)
			field.Description += " One of " + string(choices)
		}
		return actions{kind: oneField, name: fields[0], isText: field.Type == "string", description: field.Description, choices: field.Enum}, nil
	}
	parameters, err := json.Marshal(struct {
		Type        string                     `json:"type"`
		Properties  map[string]json.RawMessage `json:"properties"`
		Required    []string                   `json:"required,omitempty"`
		Definitions json.RawMessage            `json:"$defs,omitempty"`
	}{"object", action.Properties, action.Required, action.Definitions})
	return actions{kind: oneTool, description: action.Description, parameters: parameters}, err
}

func (a actions) tools() []env.Tool {
	if a.kind != oneTool {
		return nil
	}
	return []env.Tool{{Name: actionTool, Description: cmp.Or(a.description, "Takes an action."), Parameters: a.parameters}}
}

func (a actions) instruction() string {
	if a.kind != oneField {
		return ""
	}
	return strings.TrimSpace("Reply with your " + strings.ReplaceAll(a.name, "_", " ") + " alone. " + a.description)
}

// encode returns a step's data or, if the server is not to be asked, the observation that stands for its answer.
func (a actions) encode(action env.Action) (data any, instead env.Observation) {
	switch {
	case a.kind == oneField && !a.isText && json.Valid([]byte(action.Text)):
		return map[string]json.RawMessage{a.name: []byte(action.Text)}, instead
	case a.kind == oneField: // a word in place of a number is for the server to refuse
		return map[string]string{a.name: action.Text}, instead
	case a.kind == toolCalls && action.Tool == "":
		return nil, env.Observation{Done: true}
	case a.kind == toolCalls:
		return map[string]any{"type": "call_tool", "tool_name": action.Tool, "arguments": action.Arguments}, instead
	case action.Tool == "":
		return nil, env.Observation{Text: "Error: call the tool " + actionTool + "."}
	}
	return action.Arguments, instead
}
