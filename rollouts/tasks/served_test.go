package tasks

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

// resetArguments are what the test's server is reset with.
type resetArguments struct {
	Seed uint64
	Task string
}

// serveEnv starts an OpenEnv server of so many sessions. A reset gives an opening, and the answer to every move.
func serveEnv(t *testing.T, sessions int64, reset func(resetArguments) (opening, answer string)) string {
	mux := http.NewServeMux()
	mux.HandleFunc("/schema", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, `{"action": {"properties": {"move": {"type": "string"}}}}`)
	})
	var open atomic.Int64
	mux.HandleFunc("/ws", func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		defer func() { _ = conn.CloseNow() }()
		send := func(kind string, data map[string]any) {
			_ = wsjson.Write(r.Context(), conn, map[string]any{"type": kind, "data": data})
		}
		defer open.Add(-1)
		if open.Add(1) > sessions {
			send("error", map[string]any{"code": "CAPACITY_REACHED", "max_sessions": sessions})
			_ = conn.Close(websocket.StatusNormalClosure, "")
			return
		}
		var request struct {
			Type string
			Data resetArguments
		}
		for answer := ""; wsjson.Read(r.Context(), conn, &request) == nil && request.Type != "close"; {
			text := answer
			if request.Type == "reset" {
				text, answer = reset(request.Data)
			}
			send("observation", map[string]any{"observation": map[string]string{"text": text}, "done": request.Type == "step"})
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

func TestAnEnvironmentNeedsSeveralProblemsThatItsSeedChooses(t *testing.T) {
	const alike, ignored = "every seed seems to give the same problem", "one seed gives different problems"
	var count atomic.Int64
	for name, c := range map[string]struct {
		reset func(resetArguments) (string, string)
		want  string
	}{
		"one question": {func(resetArguments) (string, string) { return "3+4", "No." }, alike},
		"one question with stamps": {func(resetArguments) (string, string) {
			n := count.Add(1)
			return fmt.Sprintf("3+4 id=%08x-aaaa-bbbb-cccc-0123456789ab at %d.5", n, 1_700_000_000+n), "No."
		}, ignored},
		"questions in turn":   {func(resetArguments) (string, string) { return fmt.Sprint(count.Add(1) % 4), "" }, ignored},
		"a secret in turn":    {func(resetArguments) (string, string) { return "Guess.", fmt.Sprint(count.Add(1) % 3) }, ignored},
		"a seeded secret":     {func(r resetArguments) (string, string) { return "Guess.", fmt.Sprint(r.Seed % 3) }, ""},
		"seeded questions":    {func(r resetArguments) (string, string) { return fmt.Sprint(r.Seed), fmt.Sprint(count.Add(1)) }, ""},
		"seeded long numbers": {func(r resetArguments) (string, string) { return fmt.Sprint(1_700_000_000 + r.Seed), "" }, ""},
	} {
		config := Config{Env: serveEnv(t, 1, c.reset)}
		if _, err := Open(t.Context(), config); (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
		config.EnvUnchecked = true
		if n := len(must(open(t, config).HeldOut(t.Context(), Validation, 5))); n != 5 {
			t.Errorf("%s: unchecked, %d seeds are held out", name, n)
		}
	}
}

func TestFurtherArgumentsReachEachReset(t *testing.T) {
	address := serveEnv(t, 8, func(r resetArguments) (string, string) { return fmt.Sprint(r.Task, r.Seed), "" })
	s := open(t, Config{Env: address, EnvReset: `{"task": "sums", "size": 1}`})
	q := draw(t, s, s.Sources()[0], 1)
	if opening := begin(t, q).Question.Opening(); !strings.HasPrefix(opening, "sums") {
		t.Errorf("it opens with %q", opening)
	}
	for reset, alike := range map[string]bool{`{"size":1,"task":"sums"}`: true, `{"task": "words"}`: false} {
		if _, err := open(t, Config{Env: address, EnvReset: reset}).Rebuild(q.Ref); (err == nil) != alike {
			t.Errorf("a peer with %s: %v", reset, err)
		}
	}
	for reset, want := range map[string]string{"size=1": "not a JSON object", "null": "not a JSON object", `{"seed": 1}`: "leave it out"} {
		if _, err := Open(t.Context(), Config{Env: address, EnvReset: reset}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", reset, err)
		}
	}
}

func TestAnEnvironmentsProblemsAreHeldOutWhateverSeedGivesThem(t *testing.T) {
	const problems = 100
	s := open(t, Config{Env: serveEnv(t, 3, func(r resetArguments) (string, string) { return fmt.Sprint("Problem ", r.Seed%problems), "" })})
	opening := func(q Question) string {
		e, err := q.Begin(t.Context(), true)
		if err != nil {
			t.Fatal(err)
		}
		e.Close()
		return e.Question.Opening()
	}
	held := map[string]bool{}
	for _, split := range []Split{Validation, Test} {
		questions := must(s.HeldOut(t.Context(), split, 64))
		if len(questions) == 0 {
			t.Errorf("nothing is held out for %s", split)
		}
		for _, q := range questions {
			if text := opening(q); held[text] || q.Split != split {
				t.Errorf("%q is held out twice, or for %s", text, q.Split)
			} else {
				held[text] = true
			}
		}
	}
	for seed := range uint64(problems) {
		q := draw(t, s, s.Sources()[0], seed)
		peers, err := s.Rebuild(q.Ref)
		if text := opening(q); err != nil || held[text] || opening(peers) != text {
			t.Fatalf("%q is trained on; held out %t, %v", text, held[text], err)
		}
	}
}

func TestAnEnvironmentIsHeldToItsLimits(t *testing.T) {
	for size, want := range map[int]string{longestObservation: "<nil>", longestObservation + 1: "the limit is 65536", 1 << 20: "limit of 1 MiB"} {
		address := serveEnv(t, 8, func(r resetArguments) (string, string) { return fmt.Sprint(r.Seed), strings.Repeat("x", size) })
		s := open(t, Config{Env: address})
		if _, err := begin(t, draw(t, s, s.Sources()[0], 1)).Act(t.Context(), "Go.", nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("an observation of %d bytes: %v", size, err)
		}
	}
	for want, schema := range map[string]json.RawMessage{
		"limit of 1 MiB": []byte(strings.Repeat(" ", 1<<20+1)), "exceeded max depth": []byte(strings.Repeat("[", 1<<20)),
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(schema) }))
		if _, err := Open(t.Context(), Config{Env: server.URL}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		server.Close()
	}
	calls := slices.Repeat([]string{`{"name": "calculator", "arguments": {"expression": "1+1"}}`}, mostCalls+1)
	turn, err := begin(t, drawGame(t, Config{Tasks: []string{"calculator"}}, 1)).Act(t.Context(), "", calls)
	if err != nil || turn.Replies[mostCalls-1] != "2" || !strings.Contains(turn.Replies[mostCalls], "may make 16 calls") {
		t.Errorf("one call too many: %q, %v", turn.Replies, err)
	}
	if _, err := Open(t.Context(), Config{Tasks: []string{"guess"}, MaxTurns: mostTurns + 1}); !strings.Contains(fmt.Sprint(err), "from 1 to 255") {
		t.Errorf("too many turns: %v", err)
	}
}
