package chat

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

// toolsOption holds the tools, as a list in OpenAI's form. Only a json.RawMessage gets more than the template gives it.
const toolsOption = "tools"

// toolUse is what a template does with tools by itself. The zero value leaves all to the plain form.
type toolUse struct {
	form        form
	writesCalls bool // from a message's tool_calls; if not, they go in its content
}

// probe finds out by rendering a call. A template whose calls cannot be read back is used as if it had no tools.
func (t *Template) probe() toolUse {
	const tools = `[{"type": "function", "function": {"name": "listed_tool", "description": "A tool.",
		"parameters": {"type": "object", "properties": {"x": {"type": "string", "description": "A text."}}, "required": ["x"]}}}]`
	called := call{"called_tool", []byte(`{"x": "y"}`)}
	native := t.With(map[string]any{toolsOption: json.RawMessage(tools)})
	native.toolUse = func() toolUse { return toolUse{tagged, true} }
	text, err := native.Render([]Message{{"user", "Hello"}, {"assistant", ""}, called.message(), {resultRole, "its_result"}})
	if err != nil || !strings.Contains(text, "listed_tool") || !strings.Contains(text, "its_result") {
		return toolUse{}
	}
	for _, f := range []form{tagged, markup, bare} {
		if strings.Contains(text, f.spell(called)) {
			return toolUse{f, true}
		}
	}
	if !strings.Contains(text, called.Name) && strings.Contains(text, callStart+"\n{") { // it only asks for that form
		return toolUse{form: tagged}
	}
	return toolUse{}
}

func (t *Template) form() form {
	if t == nil {
		return plain
	}
	return t.toolUse().form
}

// ReadTurn parts what the model wrote into the assistant's message and one for each call. The template may be nil.
func (t *Template) ReadTurn(text string, tools json.RawMessage) []Message {
	return t.form().read(text, tools)
}

// WriteTurn is the inverse of ReadTurn.
func (t *Template) WriteTurn(turn []Message) string { return t.form().write(turn) }

// conversation returns the template's variables for the messages and the tools.
func (t *Template) conversation(messages []Message, escape func(string) string) (turns, tools jinja.Value, err error) {
	listed, _ := t.options[toolsOption].(json.RawMessage)
	if listed != nil && !json.Valid(listed) {
		return turns, tools, errors.New("the tools are not JSON")
	}
	use := toolUse{tagged, true} // which changes nothing
	if listed != nil || slices.ContainsFunc(messages, func(m Message) bool { return m.Role == callRole }) {
		use = t.toolUse()
	}
	if tools = jinja.None(); use.form == plain {
		messages = withoutToolRoles(messages, listed)
	} else if listed != nil {
		tools = templateValue(listed, escape)
	}
	for turns = jinja.NewList(nil); len(messages) > 0; {
		n := 1
		for n < len(messages) && messages[n].Role == callRole {
			n++
		}
		turns.AsList().Append(use.turn(messages[:n], escape))
		messages = messages[n:]
	}
	return turns, tools, nil
}

// turn returns a message, with the calls that follow it, as transformers gives it to a template.
func (use toolUse) turn(messages []Message, escape func(string) string) jinja.Value {
	var calls []jinja.Value
	for _, m := range messages[1:] {
		if c, ok := parseCall(m.Content); ok {
			calls = append(calls, templateValue([]byte(`{"type": "function", "function": `+c.json("arguments")+"}"), escape))
		}
	}
	content := messages[0].Content
	if !use.writesCalls || len(calls) < len(messages)-1 {
		content, calls = use.form.write(messages), nil
	}
	turn := jinja.NewDict()
	turn.AsDict().Set("role", jinja.NewString(escape(messages[0].Role)))
	turn.AsDict().Set("content", jinja.NewString(escape(content)))
	if len(calls) > 0 {
		turn.AsDict().Set("tool_calls", jinja.NewList(calls))
	}
	return turn
}

// The plain form's words.
const (
	resultStart, resultEnd = "<tool_response>", "</tool_response>"
	listStart              = "Your tools: "
	listEnd                = "\nTo call one, write " + callStart + `{"name": "NAME", "arguments": {"KEY": "VALUE"}}` + callEnd
)

// withoutToolRoles lists the tools in the system message, and gives their results as the user's.
func withoutToolRoles(messages []Message, tools json.RawMessage) (rewritten []Message) {
	for i, m := range messages {
		result := resultStart + m.Content + resultEnd
		switch {
		case m.Role != resultRole:
			rewritten = append(rewritten, m)
		case i > 0 && messages[i-1].Role == resultRole: // some templates insist that roles alternate
			rewritten[len(rewritten)-1].Content += "\n" + result
		default:
			rewritten = append(rewritten, Message{"user", result})
		}
	}
	if tools == nil {
		return rewritten
	}
	list := listStart + spaced(tools) + listEnd
	if rewritten[0].Role != "system" {
		return slices.Insert(rewritten, 0, Message{"system", list})
	}
	rewritten[0].Content += "\n\n" + list
	return rewritten
}

// Replies returns the tokens between the end token of one of the model's turns and the start of its next.
//
// A template may write earlier turns anew, as Qwen3's drops their thoughts, but the model must go on from what it
// sampled. So the replies are rendered after a stand-in for the turn, and all up to that one's end is cut off.
func (t *Template) Replies(prompt, replies []Message) (Prompt, error) {
	const standIn = "\uFDD1"
	var lead []Message
	if len(prompt) > 0 && prompt[0].Role == "system" { // it may turn thinking on or off
		lead = append(lead, Message{"system", strings.ReplaceAll(prompt[0].Content, standIn, "")})
	}
	lead = append(lead, Message{"user", "Hello"}, Message{"assistant", standIn})
	if len(replies) > 0 && replies[0].Role == resultRole {
		lead = append(lead, call{"tool", []byte(`{"x": "` + standIn + `"}`)}.message())
	}
	text, offsets, err := t.renderMarked(append(lead, replies...))
	if err != nil {
		return Prompt{}, err
	}
	if at := strings.Index(text, standIn); at >= 0 {
		p, ends := t.prompt(text[at:], shifted(offsets, -at)), t.tokenizer.EndTokens()
		if end := slices.IndexFunc(p.Tokens, func(token int32) bool { return slices.Contains(ends, token) }); end >= 0 {
			p.Tokens = p.Tokens[end+1:]
			return p, nil
		}
	}
	return Prompt{}, errors.New("the model's chat template closes no answer with an end token, so nothing can follow one")
}

func shifted(offsets []int, by int) []int {
	for i := range offsets {
		offsets[i] += by
	}
	return offsets
}
