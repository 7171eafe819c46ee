package export

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"starling/engine/internal/chat"
)

// modelfile returns Ollama's recipe for a GGUF file in the same folder.
func (m Model) modelfile(gguf string) (string, error) {
	template, err := m.ollamaTemplate()
	if err != nil {
		return "", fmt.Errorf("translating the chat template for Ollama: %w", err)
	}
	lines := []string{`FROM "./` + gguf + `"`, `TEMPLATE """` + template + `"""`}
	for _, token := range m.Tokenizer.Definition().Added {
		if slices.Contains(m.Tokenizer.EndTokens(), token.ID) {
			lines = append(lines, "PARAMETER stop "+strconv.Quote(token.Content))
		}
	}
	lines = append(lines, "PARAMETER repeat_penalty 1") // Ollama's default penalises the repeated digits of a sum
	return strings.Join(lines, "\n") + "\n", nil
}

// These stand for what Ollama fills in.
const (
	someContent = "STARLING-CONTENT"
	someSystem  = "STARLING-SYSTEM"
	someCall    = `{"name": "starling_call", "arguments": {"x": "y"}}`
	someTool    = `{"type": "function", "function": {"name": "starling_tool", "description": "A tool.", "parameters": {"type": "object"}}}`
)

// listedTool matches someTool however a template lays its JSON out.
var listedTool = regexp.MustCompile(strings.NewReplacer(" ", `\s*`, "{", `\{\s*`, "}", `\s*\}`).Replace(someTool))

// ollamaTemplate restates the Jinja template as a Go template. It renders sample conversations, and keeps the text that
// the template puts between their messages.
func (m Model) ollamaTemplate() (string, error) {
	if m.Template == nil {
		return "{{ .Prompt }}", nil
	}
	turns, err := m.gaps(m.Template, m.lead, "user", "assistant", "user")
	if err != nil {
		return "", err
	}
	opening, afterUser, afterAssistant, closing := m.opening(m.lead), escaped(turns[1]), escaped(turns[2]), escaped(turns[3])
	if system := m.opening([]chat.Message{{Role: "system", Content: someSystem}}); system != "" { // not every template takes one
		opening = "{{ if .System }}" + system + "{{ else }}" + opening + "{{ end }}"
	}
	if closing != afterUser {
		afterUser = ifLast + closing + "{{ else }}" + afterUser + "{{ end }}"
	}
	results := ""
	if m.callsTools() {
		afterAssistant, results = m.ollamaCalls(afterAssistant)
	}
	return opening + "{{ range $i, $_ := .Messages }}" +
		`{{ if eq .Role "user" }}{{ .Content }}` + afterUser +
		`{{ else if eq .Role "assistant" }}{{ .Content }}` + afterAssistant + results +
		"{{ end }}{{ end }}", nil
}

const ifLast = "{{ if eq (len (slice $.Messages $i)) 1 }}"

// callsTools reports whether the model has a way to call tools that Ollama can read: JSON after a tag.
func (m Model) callsTools() bool { return !m.calls.Markup && (m.calls.Own || m.trainedTools() != nil) }

func (m Model) trainedTools() json.RawMessage {
	if m.Frame == nil {
		return nil
	}
	return m.Frame.Tools
}

// opening returns all that comes before the first question, or "" if the template refuses the lead.
func (m Model) opening(lead []chat.Message) string {
	before := func(t *chat.Template) string {
		gaps, err := m.gaps(t, lead, "user")
		if err != nil {
			return ""
		}
		return gaps[0]
	}
	bare := escaped(before(m.Template))
	if !m.callsTools() || bare == "" && lead != nil {
		return bare
	}
	listing := bare // for a template that shows the trained tools whatever it is given
	if parts := listedTool.Split(before(m.Template.WithTools([]byte("["+someTool+","+someTool+"]"))), -1); len(parts) == 3 {
		listing = escaped(parts[0]) + "{{ range $i, $tool := .Tools }}{{ if $i }}" + escaped(parts[1]) + "{{ end }}{{ json $tool }}{{ end }}" + escaped(parts[2])
	}
	// Ollama reorders a tool's JSON, so the tools that the model was trained with are shown in training's words.
	var trained []struct{ Function struct{ Name string } }
	if json.Unmarshal(m.trainedTools(), &trained) == nil {
		same := fmt.Sprintf("(eq (len .Tools) %d)", len(trained))
		for i, tool := range trained {
			same += fmt.Sprintf(" (eq (index .Tools %d).Function.Name %q)", i, tool.Function.Name)
		}
		listing = "{{ if and " + same + " }}" + escaped(before(m.Template.WithTools(m.trainedTools()))) + "{{ else }}" + listing + "{{ end }}"
	}
	return "{{ if .Tools }}" + listing + "{{ else }}" + bare + "{{ end }}"
}

// ollamaCalls returns what follows an assistant's words, its calls included, and the branch for a tool's result.
// Ollama takes the first text under .ToolCalls for the tag that starts a call.
func (m Model) ollamaCalls(afterAssistant string) (calls, results string) {
	gaps, err := m.gaps(m.Template, m.lead, "user", "assistant", "tool_call", "tool", "tool", "assistant", "tool_call", "tool")
	if err != nil {
		return afterAssistant, ""
	}
	afterCalls, betweenResults, afterResults, closing := escaped(gaps[2]), escaped(gaps[3]), escaped(gaps[4]), escaped(gaps[6])
	const arguments = `{{ "{" }}{{ $comma := false }}{{ range $key, $value := $call.Function.Arguments }}` +
		`{{ if $comma }}, {{ end }}{{ $comma = true }}{{ json $key }}: {{ json $value }}{{ end }}{{ "}" }}`
	calls = "{{ $calls := .ToolCalls }}{{ if .ToolCalls }}{{ range $j, $call := $calls }}" +
		m.calls.Start + `"{{ $call.Function.Name }}"` + m.calls.Middle + arguments + m.calls.End +
		"{{ if gt (len (slice $calls $j)) 1 }}" + m.calls.Between + "{{ end }}{{ end }}" + afterCalls +
		"{{ else }}" + afterAssistant + "{{ end }}"
	results = `{{ else if eq .Role "tool" }}{{ .Content }}` + ifLast + closing +
		`{{ else if eq (index (slice $.Messages $i) 1).Role "tool" }}` + betweenResults + "{{ else }}" + afterResults + "{{ end }}"
	return calls, results
}

// gaps returns the text before, between and after messages with these roles, which follow a lead. An assistant's message
// and its call count as one.
func (m Model) gaps(t *chat.Template, lead []chat.Message, roles ...string) ([]string, error) {
	messages, shown := slices.Clone(lead), 0
	for _, role := range roles {
		if role == "tool_call" {
			messages[len(messages)-1].Content = ""
			messages = append(messages, chat.Message{Role: role, Content: someCall})
			continue
		}
		messages, shown = append(messages, chat.Message{Role: role, Content: someContent}), shown+1
	}
	text, err := t.Render(messages)
	if err != nil {
		return nil, err
	}
	if len(m.Tokenizer.StartTokens()) > 0 { // Ollama adds it
		text = strings.TrimPrefix(text, m.Tokenizer.Definition().Named["bos_token"])
	}
	text = strings.ReplaceAll(text, m.calls.Start+`"starling_call"`+m.calls.Middle+`{"x": "y"}`+m.calls.End, someContent)
	gaps := strings.Split(text, someContent)
	if len(gaps) != shown+1 {
		return nil, fmt.Errorf("it shows %d messages of %d", len(gaps)-1, shown)
	}
	return gaps, nil
}

// escaped returns a gap ready to stand in a Go template, with the system message in its place.
func escaped(gap string) string {
	parts := strings.Split(gap, someSystem)
	for i, part := range parts {
		// These could open an action, close the Modelfile's quotes, or be dropped by its parser.
		if strings.ContainsFunc(part, func(r rune) bool { return r == '{' || r == '"' || !strconv.IsPrint(r) && r != '\n' && r != '\t' }) {
			parts[i] = `{{ "` + strings.ReplaceAll(strings.TrimSuffix(strconv.Quote(part)[1:], `"`), `\"`, `\x22`) + `" }}`
		}
	}
	return strings.Join(parts, "{{ .System }}")
}
