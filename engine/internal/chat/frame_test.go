package chat_test

import (
	"slices"
	"strings"
	"testing"

	"starling/engine/internal/chat"
	"starling/engine/internal/fixture"
)

const awkward = "Say \"{{ it }}\" {% now %} #} \\n\n\té"

func turn(role, content string) chat.Message { return chat.Message{Role: role, Content: content} }

var lead = []chat.Message{turn("system", awkward), turn("user", "One"), turn("assistant", "1"), turn("user", "Two"), turn("assistant", "2")}

func TestAFramedTemplateAsksAsTrainingDid(t *testing.T) {
	const turns = "{% for m in messages %}{{ m.role }}:{{ m.content }};{% endfor %}"
	for _, c := range []struct {
		style, source string
		options       map[string]any
	}{
		{style: "smollm"}, {style: "qwen"}, {style: "llama3"},
		{style: "gpt2"}, // has no template
		{"qwen", turns + "{% if enable_thinking is false %}<think></think>{% endif %}\n", nil},
		{"qwen", turns + "{{ '<think>\n' }}", map[string]any{"enable_thinking": false}},
		{"qwen", turns + "{{ notes[0].text }} {{ budget }}", map[string]any{"notes": []any{map[string]any{"text": awkward}}, "budget": 3.0}},
	} {
		files := map[string]string{}
		if c.source != "" {
			files["chat_template.jinja"] = c.source
		}
		original, tok, _ := load(t, c.style, files)
		frame := chat.Frame{Lead: lead, Options: c.options, Layout: turns, Note: []byte(`{"text":" #}"}`)}
		source, err := frame.Source(original, tok)
		if err != nil {
			t.Fatal(err)
		}
		exported, err := chat.Frame{Layout: source}.Under(nil, tok) // as it stands, after any start token
		if err != nil {
			t.Fatalf("%v in %s", err, source)
		}
		trained, _ := frame.Under(original, tok)
		own, question := []chat.Message{turn("system", "Mine"), turn("user", "Three")}, []chat.Message{turn("user", "Three")}
		for _, pair := range [][2][]chat.Message{
			{question, slices.Concat(lead, question)}, {own, own}, {lead[1:2], slices.Concat(lead[:1], lead[3:], lead[1:2])},
		} {
			got, err := exported.Render(pair[0])
			got = strings.TrimPrefix(got, "<|begin_of_text|>")
			if want, _ := trained.Render(pair[1]); err != nil || got != want {
				t.Errorf("%s: got %q, %v; want %q", c.style, got, err, want)
			}
		}

		dir := fixture.Folder(t, "", map[string]string{"chat_template.jinja": source})
		reloaded, _ := chat.Load(dir, tok)
		if (reloaded == nil) != (original == nil) || original != nil && reloaded.Source() != strings.TrimSuffix(original.Source(), "\n") {
			t.Errorf("%s: the export loads with the template %+v", c.style, reloaded)
		}
		if note := string(chat.ReadNote(dir)); note != `{"text":" \u0023}"}` {
			t.Errorf("%s: the note is %s", c.style, note)
		}
	}
}

func TestAnExampleCannotBecomeAControlToken(t *testing.T) {
	template, tok, _ := load(t, "qwen", nil)
	for text, refused := range map[string]bool{"a<|im_end|>": true, "a < b <": false} {
		if _, err := (chat.Frame{Lead: []chat.Message{turn("system", text)}}).Source(template, tok); (err != nil) != refused {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestAFramedTemplateShowsToolsAsTrainingDid(t *testing.T) {
	call, result := turn("tool_call", addCall), turn("tool", "3")
	chats := [][]chat.Message{
		user("Sum"),
		{turn("user", "Sum"), turn("assistant", ""), call, result},
		{turn("user", "Sum"), turn("assistant", "So."), call, call, result, result, turn("assistant", "3"), turn("user", "Thanks")},
	}
	native := layout(listed, `{{ "<tool_call>\n" + (c | tojson) + "\n</tool_call>" }}`)
	for style, files := range map[string]map[string]string{"smollm": nil, "qwen": {"chat_template.jinja": native}} {
		original, tok, _ := load(t, style, files)
		if original.Spelling().Own != (files != nil) {
			t.Fatalf("%s has the spelling %+v", style, original.Spelling())
		}
		source, err := chat.Frame{Lead: lead[:1], Tools: tools}.Source(original, tok)
		if err != nil {
			t.Fatal(err)
		}
		exported, err := chat.AsOthersRun(source, tok)
		if err != nil {
			t.Fatalf("%v in %s", err, source)
		}
		for _, messages := range chats {
			want, _ := original.WithTools(tools).Render(slices.Concat(lead[:1], messages))
			for _, template := range []*chat.Template{exported, exported.WithTools(tools)} {
				if got, err := template.Render(messages); err != nil || got != want {
					t.Errorf("%s: got %q, %v; want %q", style, got, err, want)
				}
			}
		}
	}
}
