package openai

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"testing"

	"starling/engine"
	"starling/rollouts/tasks/transcript"
)

const withTools = `"tools": [{"type": "function", "function": {"name": "f"}}]`

const asJSON = `, "response_format": {"type": "json_object"}`

func TestAnAnswerWithANameIsNoCall(t *testing.T) {
	r, err := parse([]byte("{"+hello+", "+withTools+asJSON+"}"), true)
	if err := cmp.Or(err, r.constrain(nil)); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{
		`{"name": "Ada", "age": 36}`: true, `{"name": "f"}`: true, `{"name": "g", "parameters": {}}`: true,
		`{"name": "f", "parameters": {}}`: false,
	} {
		if r.isAnswer(text, true) != want { // Llama's template reads each as a call
			t.Errorf("%s is an answer: %t", text, !want)
		}
	}
}

func TestCallsComeBackAsOpenAIsDo(t *testing.T) {
	const call = `<tool_call>{"name":"f","arguments":{"x":1}}</tool_call>`
	const called = `"id":"","type":"function","function":{"name":"f","arguments":"{\"x\": 1}"}}`
	policy, ids := randomModel(t).Policy, regexp.MustCompile(`call_[A-Z0-9]+`)
	for _, c := range []struct{ fields, text, want string }{
		{"", call, `"message":{"content":null,"refusal":null,"role":"assistant","tool_calls":[{` + called + `]}`},
		{`, "stream": true`, "So. " + call, `"delta":{"content":"So.","role":"assistant","tool_calls":[{"index":0,` + called + `]},"finish_reason":"tool_calls"`},
		{`, "parallel_tool_calls": false`, call + call, `"tool_calls":[{` + called + `]`},
		{`, "tool_choice": "none"`, call, `"finish_reason":"stop"`},
		{`, "tool_choice": "required"`, `<tool_call>{"name": "f", "arguments": {"x": "</tool_call>"}}</tool_call>`, `"finish_reason":"tool_calls"`},
		{asJSON, `<tool_call>{"name": "f", "arguments": {"x": "</tool_call>"}}</tool_call>`, `"finish_reason":"tool_calls"`},
		{asJSON, `{"name": "f", "parameters": {}}`, `"finish_reason":"stop"`},
		{"", call + "<tool_call>{", `"finish_reason":"stop"`},
	} {
		r, err := parse([]byte("{"+hello+", "+withTools+c.fields+"}"), true)
		if err := cmp.Or(err, r.constrain(nil)); err != nil {
			t.Fatal(err)
		}
		p := newReply(r, "m", policy, []prompt{{}}, engine.Request{Prompt: engine.Prompt{Completions: 1}})
		choice := &p.choices[0]
		if p.add(choice, engine.Piece{Text: c.text}); p.hasNews(choice) != (r.Tools == nil) {
			t.Errorf("%s: part of a call would be streamed, or plain text held back", c.fields)
		}
		p.add(choice, engine.Piece{Last: true, Ended: true})
		written, _ := json.Marshal(p.write(choice))
		if got := ids.ReplaceAll(written, nil); !regexp.MustCompile(regexp.QuoteMeta(c.want)).Match(got) {
			t.Errorf("%s, %q: got %s, want %s", c.fields, c.text, got, c.want)
		}
	}
}

func TestResultsFollowTheOrderOfTheirCalls(t *testing.T) {
	r, _ := parse([]byte(`{"messages": [{"role": "assistant", "content": null, "tool_calls": [
		{"id": "a", "function": {"name": "f", "arguments": "{\"x\":1}"}}, {"id": "b", "function": {"name": "g"}}]},
		{"role": "tool", "tool_call_id": "b", "content": "of g"}, {"role": "tool", "tool_call_id": "a", "content": "of f"}]}`), true)
	turn := transcript.Turn{Calls: []string{`{"name":"f","arguments":{"x":1}}`, `{"name":"g","arguments":{}}`}, Replies: []string{"of f", "of g"}}
	if got, err := r.turns(); err != nil || !slices.Equal(got, slices.Concat(turn.Messages())) {
		t.Errorf("got %q, %v", got, err)
	}
}
