package chat

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// A turn that calls tools is the assistant's message, then a message for each call. Each has a result, in the same order.
const (
	callRole   = "tool_call" // holds {"name": …, "arguments": {…}} or, if the call is malformed, its text as written
	resultRole = "tool"
)

// A form is a way of writing a call.
type form int

const (
	plain  form = iota // tagged, on one line: for a model that has no form of its own
	tagged             // Qwen's and SmolLM3's: JSON between <tool_call> and </tool_call>
	markup             // Qwen3.5's: <function=…> and <parameter=…> between those tags
	bare               // Llama's: the whole turn is one JSON object
)

const (
	callStart = "<tool_call>"
	callEnd   = "</tool_call>"
)

type call struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"` // an object
}

// parseCall also takes Llama's word for the arguments, and arguments within a string, as OpenAI's API has them.
func parseCall(text string) (c call, ok bool) {
	var read struct {
		call
		Parameters json.RawMessage
	}
	if json.Unmarshal([]byte(text), &read) != nil || read.Name == "" {
		return c, false
	}
	var quoted string
	switch c = read.call; {
	case c.Arguments == nil && read.Parameters == nil:
		c.Arguments = []byte("{}")
	case c.Arguments == nil:
		c.Arguments = read.Parameters
	case json.Unmarshal(c.Arguments, &quoted) == nil:
		c.Arguments = bytes.TrimSpace([]byte(quoted))
	}
	return c, json.Valid(c.Arguments) && c.Arguments[0] == '{'
}

func (c call) json(argumentsKey string) string {
	return `{"name": ` + quote(c.Name) + `, "` + argumentsKey + `": ` + spaced(c.Arguments) + "}"
}

func (c call) message() Message { return Message{callRole, c.json("arguments")} }

// read parts a turn into its words and its calls. What a thought holds is never a call.
func (f form) read(text string, tools json.RawMessage) []Message {
	end := strings.LastIndex(text, thoughtEnd)
	if end >= 0 {
		end += len(thoughtEnd)
	}
	words, rest := text[:max(end, 0)], text[max(end, 0):]
	var calls []Message
	add := func(c call, ok bool, written string) {
		if calls = append(calls, c.message()); !ok {
			calls[len(calls)-1].Content = written
		}
	}
	if object := strings.TrimSpace(rest); f == bare && strings.HasPrefix(object, "{") && strings.Contains(object, `"name"`) {
		c, ok := parseCall(object)
		add(c, ok, object)
		rest = ""
	}
	for strings.Contains(rest, callStart) {
		before, after, _ := strings.Cut(rest, callStart)
		body, next, closed := strings.Cut(after, callEnd)
		c, ok := parseCall(body)
		if !ok {
			c, ok = parseMarkup(body, tools)
		}
		add(c, ok && closed, rest[len(before):len(rest)-len(next)])
		words, rest = words+before, next
	}
	if words += rest; len(calls) > 0 {
		words = strings.TrimSpace(words)
	}
	return append([]Message{{"assistant", words}}, calls...)
}

// write is the inverse of read.
func (f form) write(turn []Message) string {
	text := ""
	for i, m := range turn {
		c, ok := parseCall(m.Content)
		if m.Role == callRole && ok {
			m.Content = f.spell(c)
		}
		switch {
		case text == "" || f == bare && ok:
			text = m.Content
		case f == plain:
			text += " " + m.Content
		case f == markup && i == 1:
			text += "\n\n" + m.Content
		default:
			text += "\n" + m.Content
		}
	}
	return text
}

func (f form) spell(c call) string {
	switch f {
	case tagged:
		return callStart + "\n" + c.json("arguments") + "\n" + callEnd
	case bare:
		return c.json("parameters")
	case markup:
		text := callStart + "\n<function=" + c.Name + ">\n"
		for name, value := range members(c.Arguments) {
			spelt := spaced(value)
			if i := slices.Index(jsonWords, spelt); i >= 0 {
				spelt = pythonWords[i]
			} else if value[0] == '"' {
				_ = json.Unmarshal(value, &spelt) // it is a valid string
			}
			text += "<parameter=" + name + ">\n" + spelt + "\n</parameter>\n"
		}
		return text + "</function>\n" + callEnd
	}
	return callStart + c.json("arguments") + callEnd
}

// A Spelling is the text around a call's name and its arguments, which are both JSON.
type Spelling struct {
	Start, Middle, End string
	Between            string // two calls
	Own                bool   // the template has this way of calling by itself
	// Markup says that the model's own way is not JSON. ReadTurn reads this spelling all the same.
	Markup bool
}

// Spelling returns how the model writes a call. The template may be nil.
func (t *Template) Spelling() Spelling {
	f := t.form()
	s := Spelling{Between: "\n", Own: f != plain, Markup: f == markup}
	switch f {
	case plain:
		s.Between = " "
	case markup:
		f = tagged
	}
	var rest string
	s.Start, rest, _ = strings.Cut(f.spell(call{"NAME", []byte("{}")}), `"NAME"`)
	s.Middle, s.End, _ = strings.Cut(rest, "{}")
	return s
}

var (
	functionTag  = regexp.MustCompile(`(?s)^\s*<function=([^<>\s]+)>(.*)</function>\s*$`)
	parameterTag = regexp.MustCompile(`(?s)<parameter=([^<>\n]+)>\n?(.*?)\n?</parameter>`)

	jsonWords, pythonWords = []string{"true", "false", "null"}, []string{"True", "False", "None"}
)

// parseMarkup needs the tools, since only its schema tells whether a parameter's 12 is a number or a text.
func parseMarkup(body string, tools json.RawMessage) (c call, ok bool) {
	function := functionTag.FindStringSubmatch(body)
	if function == nil || strings.TrimSpace(parameterTag.ReplaceAllString(function[2], "")) != "" {
		return c, false
	}
	var arguments []string
	for _, parameter := range parameterTag.FindAllStringSubmatch(function[2], -1) {
		name, value := parameter[1], parameter[2]
		switch i := slices.Index(pythonWords, value); {
		case takesText(tools, function[1], name) || i < 0 && !json.Valid([]byte(value)):
			value = quote(value)
		case i >= 0:
			value = jsonWords[i]
		}
		arguments = append(arguments, quote(name)+":"+value)
	}
	c = call{function[1], []byte("{" + strings.Join(arguments, ",") + "}")}
	return c, json.Valid(c.Arguments)
}

func takesText(tools json.RawMessage, tool, parameter string) bool {
	var list []struct {
		Function struct {
			Name       string
			Parameters struct{ Properties map[string]struct{ Type any } }
		}
	}
	_ = json.Unmarshal(tools, &list) // what is not of this shape names no type
	for _, t := range list {
		if t.Function.Name == tool {
			return t.Function.Parameters.Properties[parameter].Type == "string"
		}
	}
	return false
}
