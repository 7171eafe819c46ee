package frame

import (
	"encoding/json"
	"slices"
	"strings"

	"starling/engine"
	"starling/rollouts/tasks"
)

// These restate [tasks.Question.Plain] and [tasks.Question.Compact] as chat templates, for models that have none.
const (
	plainLayout = `{% for m in messages %}{% if m.role == "user" %}{{ "Q: " }}{% elif m.role == "assistant" %}{{ "A: " }}` +
		`{% elif m.role == "tool" %}{{ "Result: " }}{% endif %}{{ m.content + "\n" }}{% endfor %}{% if add_generation_prompt %}A:{% endif %}`
	compactLayout = `{% for m in messages %}{% if m.role == "system" %}{{ "system: " + m.content + "\nuser: " }}` +
		`{% elif m.role == "assistant" %}{{ m.content + "\n" }}{% else %}{{ m.content }}SIGN{% endif %}{% endfor %}`
	episodeLayout = `{% for m in messages if m.role != "system" %}{{ m.content }}{% if m.role == "user" %}SIGN` +
		`{% elif m.role == "assistant" %}{{ eos_token }}{% endif %}{% endfor %}`
	signUnlessGiven = `{% if not m.content.endswith("=") and not m.content.endswith(">") %}={% endif %}`
)

// Exported returns the model's frame as an export carries it, or nil if it has none.
func (m Model) Exported() *engine.Frame {
	if m.Frame == nil {
		return nil
	}
	f := *m.Frame
	exported := &engine.Frame{Options: f.Options}
	if f.Tools != "" {
		exported.Tools = json.RawMessage(f.Tools)
	}
	var lead []tasks.Message
	if f.System != "" {
		lead = []tasks.Message{{Role: "system", Content: f.System}}
	}
	switch m.Style {
	case tasks.Chat:
		all := f.Question([]tasks.Message{{Role: "user"}}).Messages()
		lead = all[:len(all)-1]
	case tasks.Plain:
		exported.Layout, exported.OneLine = plainLayout, true
		if lead == nil {
			lead = f.Examples
		}
		if f.Tools != "" {
			lead = slices.Concat([]tasks.Message{{Role: "system", Content: "Tools: " + f.Tools + "\n"}}, lead)
		}
		if f.Instruction != "" {
			lead = slices.Concat([]tasks.Message{{Role: "system", Content: f.Instruction + "\n"}}, lead)
		}
	case tasks.Compact:
		layout, sign := compactLayout, signUnlessGiven
		if isFile(f) {
			sign = "="
		} else if f.Tools != "" {
			layout = episodeLayout
		}
		exported.Layout, f.Instruction = strings.Replace(layout, "SIGN", sign, 1), ""
	}
	exported.Lead = lead
	if !slices.ContainsFunc(lead, isAnswer) { // rows that the model is never shown stay at home
		f.Examples = nil
	}
	exported.Note, _ = json.Marshal(f) // it came from JSON, or could have
	return exported
}

// Rows counts the rows of the user's data that an export would hold, as examples.
func (m Model) Rows() int {
	if m.Frame == nil || !slices.ContainsFunc(m.Exported().Lead, func(turn engine.Message) bool { return turn.Role == "assistant" }) {
		return 0
	}
	return m.Frame.Rows()
}

// Imported returns the frame of a model that was exported with one.
func Imported(policy *engine.Policy) []tasks.Frame {
	var f tasks.Frame
	if json.Unmarshal(policy.FrameNote(), &f) != nil {
		return nil
	}
	return []tasks.Frame{f}
}

func isAnswer(turn tasks.Message) bool { return turn.Role == "assistant" }
