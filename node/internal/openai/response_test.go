package openai

import (
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"starling/node/internal/api"
)

const digitSchema = `{"type": "object", "properties": {"n": {"enum": [7]}}, "required": ["n"]}`

type responded struct {
	Status string
	Output []struct {
		Type, Name, Arguments string
		Content               []struct{ Text string }
	}
	Usage struct {
		Input int `json:"input_tokens"`
	}
}

// respond returns a response, with the names of its events and the sum of their deltas if it is streamed.
func respond(t *testing.T, url, fields string) (r responded, names []string, deltas string) {
	t.Helper()
	reply, err := http.Post(url+responsesPath, "application/json", strings.NewReader(`{"seed": 1, `+fields+"}"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = reply.Body.Close() }()
	body, _ := io.ReadAll(reply.Body)
	if json.Unmarshal(body, &r) == nil {
		return r, nil, ""
	}
	for i, text := range strings.Split(strings.TrimSpace(string(body)), "\n\n") {
		name, data, _ := strings.Cut(text, "\ndata: ")
		e := struct {
			Type, Delta string
			Number      int `json:"sequence_number"`
			Response    *responded
		}{Response: &r}
		if err := json.Unmarshal([]byte(data), &e); err != nil || name != "event: "+e.Type || e.Number != i {
			t.Fatalf("event %d is %q: %v", i, text, err)
		}
		names, deltas = append(names, strings.TrimPrefix(e.Type, "response.")), deltas+e.Delta
	}
	return r, slices.Compact(names), deltas
}

func TestAResponseIsTheSameStreamedOrWhole(t *testing.T) {
	url := serveModel(t, api.Guard{}, nothing, nothing)
	const text = "output_item.added content_part.added output_text.delta output_text.done content_part.done output_item.done "
	for fields, events := range map[string]string{
		`"max_output_tokens": 5, ` + letters:                                         text + "incomplete",
		`"text": {"format": {"type": "json_schema", "schema": ` + digitSchema + `}}`: text + "completed",
		`"tools": [{"type": "function", "name": "g"}, {"type": "function", "name": "f", "parameters": ` + digitSchema + `}], ` +
			`"tool_choice": {"type": "function", "name": "f"}`: "output_item.added function_call_arguments.delta function_call_arguments.done output_item.done completed",
	} {
		whole, _, _ := respond(t, url, `"input": "Hi", `+fields)
		streamed, names, deltas := respond(t, url, `"input": "Hi", "stream": true, `+fields)
		if !reflect.DeepEqual(whole, streamed) || len(whole.Output) != 1 || strings.Join(names, " ") != "created in_progress "+events {
			t.Fatalf("%s: %+v, and streamed %+v in %v", fields, whole, streamed, names)
		}
		written := whole.Output[0].Arguments
		if whole.Output[0].Name != "f" {
			written = whole.Output[0].Content[0].Text
		}
		if written != deltas || whole.Status == "completed" && strings.Join(strings.Fields(written), "") != `{"n":7}` {
			t.Errorf("%s: wrote %q, and streamed %q", fields, written, deltas)
		}
	}
}

func TestAResponsesInputIsAskedAsTrainingWouldAskIt(t *testing.T) {
	r, _, _ := respond(t, serveModel(t, api.Guard{}, nothing, nothing), `"max_output_tokens": 1, "instructions": "Mine", "input": [
		{"role": "user", "content": [{"type": "input_text", "text": "Hi"}]}, {"type": "reasoning"},
		{"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}, {"type": "function_call_output", "call_id": "a", "output": "7"}]`)
	if want := "Mine\nQ: Hi\nA: <tool_call>{\"name\": \"f\", \"arguments\": {}}</tool_call>\nResult: 7\nA:"; r.Usage.Input != len(want) {
		t.Errorf("%+v, want the tokens of %q", r, want)
	}
}
