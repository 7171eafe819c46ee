package openenv

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"starling/rollouts/tasks/internal/env"
)

const (
	textSchema  = `{"properties": {"metadata": {}, "move": {"type": "string"}, "note": {}}, "required": ["move"]}`
	toolsSchema = `{"properties": {"metadata": {}, "tool_name": {}, "arguments": {}}}`
	pairSchema  = `{"properties": {"x": {"type": "integer"}, "y": {"type": "integer"}}, "required": ["x", "y"]}`
)

func observed(observation, rest string) string {
	return `{"type": "observation", "data": {"observation": ` + observation + rest + `}}`
}

// serve opens a server of one session. step answers a step's data with a frame, or with "hang" or "die".
func serve(t *testing.T, schema string, step func(data string) string) *Server {
	mux := http.NewServeMux()
	mux.HandleFunc("/schema", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintf(w, `{"action": %s}`, schema) })
	var busy atomic.Bool
	mux.HandleFunc("/ws", func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		defer func() { _ = conn.CloseNow() }()
		send := func(frame string) { _ = conn.Write(r.Context(), websocket.MessageText, []byte(frame)) }
		if busy.Swap(true) {
			send(`{"type": "error", "data": {"code": "CAPACITY_REACHED", "max_sessions": 1}}`)
			_ = conn.Close(websocket.StatusNormalClosure, "")
			return
		}
		defer busy.Store(false)
		for {
			var request struct {
				Type string
				Data json.RawMessage
			}
			if _, frame, err := conn.Read(r.Context()); err != nil || json.Unmarshal(frame, &request) != nil || request.Type == "close" {
				return
			}
			answer := observed(`{"seeded": `+string(request.Data)+`}`, "")
			if strings.Contains(string(request.Data), "list_tools") {
				answer = observed(`{"tools": [{"name": "f", "input_schema": {}}]}`, "")
			} else if request.Type == "step" {
				answer = step(string(request.Data))
			}
			if answer == "die" {
				return
			} else if answer != "hang" {
				send(answer)
			}
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s, err := Open(t.Context(), Config{Address: strings.Replace(server.URL, "http", "ws", 1) + "/ws", Timeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func reset(t *testing.T, s *Server) *Session {
	t.Helper()
	session := s.Session(7)
	t.Cleanup(session.Close)
	if opening, err := session.Reset(t.Context()); err != nil || opening != `{"seed":7}` {
		t.Fatalf("the episode opens with %q, %v", opening, err)
	}
	return session
}

func TestActionsFollowTheSchema(t *testing.T) {
	call := env.Action{Tool: "f", Arguments: []byte(`{"x": 1}`)}
	for _, c := range []struct {
		schema string
		tools  int
		action env.Action
		want   env.Observation
	}{
		{textSchema, 0, env.Action{Text: "12"}, env.Observation{Text: `{"move":"12"}`, Reward: 1}},
		{`{"properties": {"n": {"type": "integer"}}}`, 0, env.Action{Text: "12"}, env.Observation{Text: `{"n":12}`, Reward: 1}},
		{pairSchema, 1, call, env.Observation{Text: `{"x":1}`, Reward: 1}},
		{pairSchema, 1, env.Action{Text: "Hm"}, env.Observation{Text: "Error: call the tool act."}},
		{toolsSchema, 1, call, env.Observation{Text: `{"arguments":{"x":1},"tool_name":"f","type":"call_tool"}`, Reward: 1}},
		{toolsSchema, 1, env.Action{Text: "Hm"}, env.Observation{Done: true}},
	} {
		s := serve(t, c.schema, func(data string) string { return observed(`{"got": `+data+`}`, `, "reward": true`) })
		if got, err := reset(t, s).Step(t.Context(), c.action); err != nil || got != c.want || len(s.Tools) != c.tools {
			t.Errorf("%s: %d tools, and %+v, %v; want %+v", c.schema, len(s.Tools), got, err, c.want)
		}
	}
}

func TestWhatAServerMayAnswer(t *testing.T) {
	for answer, want := range map[string]string{
		observed(`{"z": "last", "a": [1], "none": null, "metadata": {"id": 1}}`, `, "reward": null`):        "z: last\na: [1]",
		observed(`{"metadata": {"message": "Ready."}}`, ""):                                                 "Ready.",
		observed(`{"tool_name": "f", "result": {"content": [{"text": "4"}]}}`, ""):                          "4",
		observed(`{"error": {"error_type": "invalid_args", "message": "No x."}}`, ""):                       "Error: No x.",
		`{"type": "error", "data": {"code": "VALIDATION_ERROR", "errors": [{"loc": ["x"], "msg": "Bad"}]}}`: "Error: . x: Bad",

		observed(`{"error": {"error_type": "timeout"}}`, ""):                            "fails: its tool did not answer",
		`{"type": "error", "data": {"code": "EXECUTION_ERROR", "message": "Oh\u001b"}}`: `fails: its server says "Oh\x1b"`,
		observed(`{}`, `, "reward": "high"`):                                            "fails: its server sent",
		observed(`null`, ""):                                                            "fails: its server sent",
		"<html>":                                                                        "fails: its server sent",
		strings.Repeat(" ", maxFrame+1):                                                 "fails: the connection ended: it sent more than the limit of 1 MiB",
		"die":                                                                           "fails: the connection ended",
	} {
		session := reset(t, serve(t, toolsSchema, func(string) string { return answer }))
		got, err := session.Step(t.Context(), env.Action{Tool: "f", Arguments: []byte("{}")})
		if err != nil {
			got.Text = "fails: " + err.Error()
		}
		if err == nil && got.Text != want || !strings.HasPrefix(got.Text, want) {
			t.Errorf("%.80s gave %q, want %q", answer, got.Text, want)
		}
		session.Close()
	}
}

func TestAHungServerKeepsNobodyWaiting(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	session := reset(t, serve(t, textSchema, func(string) string { cancel(); return "hang" }))
	if _, err := session.Step(ctx, env.Action{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAFullServerHasRoomOnceASessionIsClosed(t *testing.T) {
	s := serve(t, textSchema, nil)
	var told []int
	s.full = func(sessions int) { told = append(told, sessions) }
	for round := range 20 {
		if round == 10 {
			s.capacity = 0 // so that the server itself refuses once more
		}
		first, second := reset(t, s), s.Session(1)
		if _, err := second.Reset(t.Context()); !errors.Is(err, env.ErrFull) {
			t.Fatalf("a second session gave %v", err)
		}
		second.Close()
		first.Close()
	}
	if fmt.Sprint(told) != "[1]" {
		t.Errorf("the user was told of %v sessions", told)
	}
}

func TestBadAddresses(t *testing.T) {
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	for address, want := range map[string]string{
		"localhost:8000": "is not an address", "http://me:secret@127.0.0.1": "a password", other.URL: "/schema has the status 404",
	} {
		if _, err := Open(t.Context(), Config{Address: address, Timeout: time.Minute}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", address, err, want)
		}
	}
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte(observed(`{"tools": [{"name": "f"}], "result": {"content": []}, "metadata": {"a": 1}}`, `, "reward": 1`)))
	f.Add([]byte(pairSchema))
	f.Fuzz(func(t *testing.T, frame []byte) {
		if r, err := readFrame(frame); err == nil {
			_, _ = new(narrator).describeCall(r.Observation)
			_, _ = readTools(r.Observation)
			new(narrator).describe(r.Observation)
		}
		if a, err := readActions(frame); err == nil {
			if !json.Valid(trialArguments(frame, "5")) {
				t.Error("the trial arguments are not JSON")
			}
			data, _ := a.encode(env.Action{Text: string(frame)})
			if _, err := json.Marshal([]any{data, a.tools()}); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestAHistoryOfMessagesIsToldOnce(t *testing.T) {
	var n narrator
	for _, step := range [][2]string{
		{`{"prompt": "Guess.", "messages": [{"sender_id": -1, "content": "\nGuess."}]}`, "Guess."},
		{`{"messages": [{"sender_id": -1, "content": "\nGuess.\n[5]\nHigher."}]}`, "[5]\nHigher."},
		{`{"prompt": "Guess.\n[5]\nHigher.\nWhat?", "messages": [{"sender_id": -1, "content": "\nGuess.\n[5]\nHigher.\nWhat?"}]}`, "What?"},
		{`{"messages": [{"role": "user", "content": "Lower."}]}`, "Lower."},
		{`{"messages": [{"role": "user", "content": "Lower."}]}`, "Lower."},
		{`{"files": [{"name": "a", "content": "b"}]}`, `[{"name": "a", "content": "b"}]`},
	} {
		if got := n.describe([]byte(step[0])); got != step[1] {
			t.Errorf("%s: got %q", step[0], got)
		}
	}
}
