package chat

import (
	"encoding/json"
	"maps"
	"strings"

	"starling/engine/internal/tokenizer"
)

// toolPreamble does in Jinja what Template.conversation does here, for a model that was trained with tools.
// The template is nil under a layout, which shows tools and their results in its own way.
func (f Frame) toolPreamble(t *Template) string {
	if f.Tools == nil {
		return ""
	}
	var b statements
	b.add("if starling_bare and not tools")
	b.add("set tools = %s", literal(f.Tools))
	b.add("endif")
	if t != nil && t.toolUse().writesCalls {
		return b.String()
	}
	s := t.Spelling()
	hasNoRoles := t != nil && !s.Own

	b.add(`set starling = namespace(turns=[], text="", role="")`)
	b.add("for m in messages")
	b.add(`if m["tool_calls"]`)
	b.add(`set starling.text = m["content"] or ""`)
	b.add(`for listed in m["tool_calls"]`)
	b.add(`set called = listed["function"] or listed`)
	b.add(`set given = called["arguments"] if called["arguments"] is string else called["arguments"] | tojson`)
	b.add(`set starling.text = starling.text + (%s if starling.text else "") + %s + (called["name"] | tojson) + %s + given + %s`,
		literal(s.Between), literal(s.Start), literal(s.Middle), literal(s.End))
	b.add("endfor")
	b.add(`set starling.turns = starling.turns + [{ "role": "assistant", "content": starling.text }]`)
	if hasNoRoles {
		b.add(`elif m["role"] == "tool"`)
		b.add(`set starling.text = %s + m["content"] + %s`, literal(resultStart), literal(resultEnd))
		b.add(`if starling.role == "tool"`)
		b.add(`set starling.text = starling.turns[-1]["content"] + "\n" + starling.text`)
		b.add("set starling.turns = starling.turns[:-1]")
		b.add("endif")
		b.add(`set starling.turns = starling.turns + [{ "role": "user", "content": starling.text }]`)
	}
	b.add("else")
	b.add("set starling.turns = starling.turns + [m]")
	b.add("endif")
	b.add(`set starling.role = m["role"]`)
	b.add("endfor")
	b.add("set messages = starling.turns")
	if hasNoRoles {
		b.add("if tools")
		b.add("set starling.text = %s + (tools | tojson) + %s", literal(listStart), literal(listEnd))
		b.add(`if messages[0]["role"] == "system"`)
		b.add(`set starling.text = messages[0]["content"] + "\n\n" + starling.text`)
		b.add("set messages = messages[1:]")
		b.add("endif")
		b.add(`set messages = [{ "role": "system", "content": starling.text }] + messages`)
		b.add("set tools = none")
		b.add("endif")
	}
	return b.String()
}

// jsonLiteral writes valid JSON as Jinja, with its keys in their order.
func jsonLiteral(value json.RawMessage) string {
	var items []string
	var list []json.RawMessage
	var other any
	switch {
	case value[0] == '{':
		for key, member := range members(value) {
			items = append(items, literal(key)+": "+jsonLiteral(member))
		}
		return "{ " + strings.Join(items, ", ") + " }"
	case value[0] == '[' && json.Unmarshal(value, &list) == nil:
		for _, item := range list {
			items = append(items, jsonLiteral(item))
		}
		return "[" + strings.Join(items, ", ") + "]"
	case json.Unmarshal(value, &other) == nil && (value[0] == '"' || other == nil):
		return literal(other)
	}
	return string(value) // a number or a truth value
}

// AsOthersRun returns a template that gets tools, calls and results as transformers would give them, with no help from here.
func AsOthersRun(source string, tok *tokenizer.Tokenizer) (*Template, error) {
	t, err := newTemplate(source, tok)
	t.toolUse = func() toolUse { return toolUse{tagged, true} }
	return t, err
}

// WithTools returns the template with tools to show, and its other variables as they were.
func (t *Template) WithTools(tools json.RawMessage) *Template {
	with := *t
	with.options = map[string]any{toolsOption: tools}
	maps.Copy(with.options, t.options)
	return &with
}
