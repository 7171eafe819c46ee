package chat

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"starling/engine/internal/tokenizer"
)

// A Frame is what an exported template adds to a conversation that does not start with a system message.
type Frame struct {
	Lead    []Message       // instructions, and questions each followed by its answer
	Options map[string]any  // as for With
	Tools   json.RawMessage // that are shown unless the caller gives its own; may be nil
	Layout  string          // Jinja text, for a model that has no template of its own
	OneLine bool            // a line break ends an answer
	Note    []byte          // JSON that ReadNote gives back
}

// A framed template is the frame, then the original between two comments, then what closes a thought.
// Load takes the original out again, so that training and exporting an export never frame twice.
const (
	noteStart   = "{#- Starling wrote what is above. The starting model's own template, if any, is below. Frame: "
	noteEnd     = " #}"
	originalEnd = "{# The starting model's template ends here. #}"
)

// Under returns the template that renders a frame's conversations: t, which may be nil, or else the frame's layout.
func (f Frame) Under(t *Template, tok *tokenizer.Tokenizer) (*Template, error) {
	if t != nil {
		return t.With(f.Options), nil
	}
	source := f.Layout
	if len(tok.StartTokens()) > 0 {
		source = "{{ bos_token }}" + source
	}
	return newTemplate(source, tok)
}

// Source returns Jinja text with which other programs prompt the model as Under and the lead do here.
func (f Frame) Source(t *Template, tok *tokenizer.Tokenizer) (string, error) {
	under, err := f.Under(t, tok)
	if err != nil {
		return "", err
	}
	for _, m := range f.Lead {
		if len(tok.ControlOffsets(m.Content+" ")) > 0 {
			return "", fmt.Errorf("the instruction or example %.60q holds a control token, which a chat template "+
				"cannot keep as text: export with --raw", m.Content)
		}
	}
	text, err := under.execute(append(slices.Clone(f.Lead), Message{"user", "Hello"}), func(text string) string { return text })
	if err != nil {
		return "", fmt.Errorf("the model's chat template failed: %w", err)
	}
	original, after := "", under.source
	if t != nil {
		original, after = strings.TrimSuffix(t.source, "\n"), ""
	}
	if closing := under.closing(text); closing != "" {
		after += "{% if add_generation_prompt %}{{ " + literal(closing) + " }}{% endif %}"
	}
	note := strings.NewReplacer("#", `\u0023`, "%", `\u0025`).Replace(string(f.Note))
	return f.preamble(under) + f.toolPreamble(t) + noteStart + note + noteEnd + original + originalEnd + after, nil
}

// statements are Jinja that prints nothing.
type statements struct{ strings.Builder }

func (s *statements) add(format string, args ...any) {
	s.WriteString("{%- " + fmt.Sprintf(format, args...) + " -%}\n")
}

func (f Frame) preamble(under *Template) string {
	var b statements
	line := b.add
	line(`set starling_bare = messages[0]["role"] != "system"`)
	for _, name := range slices.Sorted(maps.Keys(under.options)) {
		// Servers pass values of their own, such as thinking on, which must not beat the training's.
		if isName(name) && strings.Contains(under.source, name) {
			line("if starling_bare or %s is not defined", name)
			line("set %s = %s", name, literal(variable(under.options[name], func(text string) string { return text })))
			line("endif")
		}
	}
	line("if starling_bare")
	line("set starling_lead = []")
	for rest := f.Lead; len(rest) > 0; {
		n, shown := 1, "true"
		if len(rest) > 1 && rest[0].Role == "user" { // as in training, an example is not shown with its own question
			n, shown = 2, `messages[0]["content"] != `+literal(rest[0].Content)
		}
		var turns []any
		for _, m := range rest[:n] {
			turns = append(turns, map[string]any{"role": m.Role, "content": m.Content})
		}
		line("set starling_lead = starling_lead + (%s if %s else [])", literal(turns), shown)
		rest = rest[n:]
	}
	line("set messages = starling_lead + messages")
	line("endif")
	return b.String()
}

func isName(text string) bool {
	return text != "" && strings.Trim(strings.ToLower(text), "abcdefghijklmnopqrstuvwxyz_0123456789") == "" && text[0] > '9'
}

// quoted knows only the escapes that every Jinja engine reads.
var quoted = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`)

// literal writes what JSON can hold as Jinja.
func literal(value any) string {
	var items []string
	switch value := value.(type) {
	case nil:
		return "none"
	case string:
		return `"` + quoted.Replace(value) + `"`
	case json.RawMessage:
		return jsonLiteral(value)
	case []any:
		for _, item := range value {
			items = append(items, literal(item))
		}
		return "[" + strings.Join(items, ", ") + "]"
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			items = append(items, literal(key)+": "+literal(value[key]))
		}
		return "{ " + strings.Join(items, ", ") + " }"
	}
	text, _ := json.Marshal(value) // a number or a truth value
	return string(text)
}

// unframe returns the template that Frame.Source was given, and the note. Any other source is returned whole.
func unframe(source string) (original, note string) {
	start := strings.LastIndex(source, noteStart)
	if start < 0 {
		return source, ""
	}
	note, rest, _ := strings.Cut(source[start+len(noteStart):], noteEnd)
	original, _, _ = strings.Cut(rest, originalEnd)
	return original, note
}

// ReadNote returns the note of the frame that a model folder was exported with, if it was.
func ReadNote(dir string) []byte {
	source, _ := readSource(dir) // Load has reported any failure
	_, note := unframe(source)
	return []byte(note)
}
