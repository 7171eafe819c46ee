package endpoint

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const key = "sk-a-secret-key"

func serve(t *testing.T, c Config, handle http.HandlerFunc) *Client {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	c.URL, c.Key = server.URL+c.URL, key
	client, err := New(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func say(w http.ResponseWriter, text, reason string) {
	_, _ = fmt.Fprintf(w, `{"choices": [{"message": {"content": %q}, "finish_reason": %q}]}`, text, reason)
}

func TestTheOnlyModelIsAskedAtAnyFormOfTheAddress(t *testing.T) {
	for _, path := range []string{"", "/", "/v1", "/v1/", "/v1/chat/completions"} {
		client := serve(t, Config{URL: path}, func(w http.ResponseWriter, r *http.Request) {
			var request struct{ Model string }
			if _ = json.NewDecoder(r.Body).Decode(&request); r.URL.Path == "/v1/models" {
				_, _ = fmt.Fprint(w, `{"data": [{"id": "only"}]}`)
			} else {
				say(w, r.URL.Path+" "+request.Model+" "+r.Header.Get("Authorization"), "length")
			}
		})
		if got, err := client.Complete(t.Context(), Request{}); got.Text != "/v1/chat/completions only Bearer [key]" || got.Ended {
			t.Errorf("%q: %+v, %v", path, got, err)
		}
	}
}

func TestFailuresNameTheirCauseAndNeverTheKey(t *testing.T) {
	for _, c := range []struct {
		model    string
		status   int
		body     string
		want     string
		unusable bool
	}{
		{"m", 401, `{"error": {"message": "Incorrect key ` + key + `"}}`, `401 Unauthorized: "Incorrect key [key]"`, true},
		{"m", 404, "no\x1b route " + key, `"no\x1b route [key]"`, true},
		{"m", 400, `{"error": {"message": "too long"}}`, "too long", false},
		{"m", 503, "busy", "503", false},
		{"m", 200, `{"choices": []}`, "no completion", false},
		{"m", 200, `<html>`, "invalid character", false},
		{"m", 200, `{"choices": [{"message": {"content": " "}, "finish_reason": "stop"}]}`, "is empty", false},
		{"m", 200, `{"choices": [{"message": {"content": "7"}, "finish_reason": "content_filter"}]}`, "content_filter", false},
		{"m", 200, `{"choices": [{"message": {"refusal": "No."}, "finish_reason": "stop"}]}`, `"No."`, false},
		{"m", 307, "moved", `try "/elsewhere"`, true},
		{"m", 200, strings.Repeat(" ", maxBody+1), "more than 4 MiB", false},
		{"", 200, `{"data": [{"id": "a"}, {"id": "b"}]}`, `one of its 2 models is named, such as ["a" "b"]`, true},
	} {
		_, err := serve(t, Config{Model: c.model}, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "0")
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}).Complete(t.Context(), Request{})
		if said := fmt.Sprint(err); !strings.Contains(said, c.want) || strings.Contains(said, key) || errors.Is(err, ErrUnusable) != c.unusable {
			t.Errorf("%d: got %v, want %q", c.status, err, c.want)
		}
	}
}

func TestAServerThatIsGoneIsUnusableAtOnce(t *testing.T) {
	server := httptest.NewServer(nil)
	server.Close()
	client, _ := New(Config{URL: server.URL, Model: "m"})
	if _, err := client.Complete(t.Context(), Request{}); !errors.Is(err, ErrUnusable) {
		t.Error(err)
	}
}

func TestAHungServerIsAskedOnce(t *testing.T) {
	var asked atomic.Int64
	_, err := serve(t, Config{Model: "m", Timeout: 50 * time.Millisecond}, func(_ http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}).Complete(t.Context(), Request{})
	if !strings.Contains(fmt.Sprint(err), "no reply within 50ms") || asked.Load() > 1 {
		t.Errorf("after %d tries: %v", asked.Load(), err)
	}
}

// The server takes two requests at once, and holds them until it has turned the other thirty away.
func TestItSlowsDownToARateLimit(t *testing.T) {
	var busy, refused atomic.Int64
	release := make(chan struct{})
	client := serve(t, Config{Model: "m", Parallel: 32}, func(w http.ResponseWriter, _ *http.Request) {
		defer busy.Add(-1)
		if busy.Add(1) <= 2 {
			<-release
			say(w, "fine", "stop")
			return
		}
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(http.StatusTooManyRequests)
		if refused.Add(1) == 30 {
			close(release)
		}
	})
	var callers sync.WaitGroup
	for range 32 {
		callers.Go(func() {
			if _, err := client.Complete(t.Context(), Request{}); err != nil {
				t.Error(err)
			}
		})
	}
	if callers.Wait(); refused.Load() > 31 {
		t.Errorf("%d requests were turned away", refused.Load())
	}
}

func TestAModelThatTakesNoTemperatureGetsNone(t *testing.T) {
	for _, model := range []string{"any", "o3"} {
		got, err := serve(t, Config{Model: model}, func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "temperature") {
				http.Error(w, `{"error": {"message": "temperature is not supported"}}`, http.StatusBadRequest)
			} else {
				say(w, "fine", "stop")
			}
		}).Complete(t.Context(), Request{})
		if got.Text != "fine" {
			t.Errorf("%s: %v", model, err)
		}
	}
}

func TestRetriesCountTowardsTheMostRequests(t *testing.T) {
	var asked atomic.Int64
	client := serve(t, Config{Model: "m", MaxRequests: 3}, func(w http.ResponseWriter, _ *http.Request) {
		asked.Add(1)
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	if _, err := client.Complete(t.Context(), Request{}); !errors.Is(err, ErrSpent) || asked.Load() != 3 || client.Sent() != 3 {
		t.Errorf("after %d requests: %v", asked.Load(), err)
	}
}

func TestRetryAfterHoldsBackEveryRequest(t *testing.T) {
	var asked atomic.Int64
	client := serve(t, Config{Model: "m", Parallel: 4}, func(w http.ResponseWriter, _ *http.Request) {
		asked.Add(1)
		w.Header().Set("Retry-After", "600")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	go func() { _, _ = client.Complete(t.Context(), Request{}) }()
	for client.transport.quietUntil.Load().IsZero() {
		time.Sleep(time.Millisecond)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := client.Complete(ctx, Request{}); !errors.Is(err, ctx.Err()) || asked.Load() != 1 {
		t.Errorf("after %d requests: %v", asked.Load(), err)
	}
}

// Ollama reads only max_tokens, and OpenAI's newer models refuse it.
func TestTheTokenLimitHasTheNameThatTheServerTakes(t *testing.T) {
	for refuses, want := range map[bool]string{false: `"max_tokens":9`, true: `"max_completion_tokens":9`} {
		got, err := serve(t, Config{Model: "m"}, func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); refuses && strings.Contains(string(body), "max_tokens") {
				http.Error(w, `{"error": {"message": "Unsupported parameter: 'max_tokens'"}}`, http.StatusBadRequest)
			} else {
				say(w, string(body), "stop")
			}
		}).Complete(t.Context(), Request{MaxTokens: 9})
		if !strings.Contains(got.Text, want) {
			t.Errorf("it was sent %s: %v", got.Text, err)
		}
	}
}

func TestThoughtsAndCallsGoBothWays(t *testing.T) {
	const call = `{"name":"f","arguments":{"x":1}}`
	for _, field := range []string{"reasoning", "reasoning_content"} {
		var sent []byte
		got, err := serve(t, Config{Model: "m"}, func(w http.ResponseWriter, r *http.Request) {
			sent, _ = io.ReadAll(r.Body)
			_, _ = fmt.Fprintf(w, `{"choices": [{"finish_reason": "tool_calls", "message": {%q: "hm %s", "content": null, `+
				`"tool_calls": [{"function": {"name": "f", "arguments": "{\"x\":1}"}}]}}]}`, field, key)
		}).Complete(t.Context(), Request{
			Tools:    []byte(`[{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]`),
			Messages: []Message{{"user", "go"}, {"assistant", ""}, {"tool_call", call}, {"tool", "2"}},
		})
		if got.Thought != "hm [key]" || len(got.Calls) != 1 || got.Calls[0] != call || !got.Ended {
			t.Errorf("%s: %+v, %v", field, got, err)
		}
		for _, want := range []string{`"tool_calls":[{"id":"call00002"`, `"arguments":"{\"x\":1}"`, `"tool_call_id":"call00002"`, `"tools":[{`} {
			if !strings.Contains(string(sent), want) {
				t.Errorf("no %s in %s", want, sent)
			}
		}
	}
}

// No request is made here.
func TestOpenAIsKeyIsKeptFromOtherServers(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", key)
	t.Setenv("OPENAI_BASE_URL", "https://mine.example/v1")
	for address, gets := range map[string]bool{
		"https://api.openai.com/v1": true, "http://localhost:1": true, "https://mine.example": true,
		"http://api.openai.com": false, "https://other.example": false, "http://mine.example": false,
	} {
		if base, _ := url.Parse(address); (sharedKey(base) == key) != gets {
			t.Error(address)
		}
	}
	for _, address := range []string{"http://me:" + key + "@localhost", "http://localhost/v1?key=" + key, "localhost:8000"} {
		if _, err := New(Config{URL: address}); err == nil || strings.Contains(err.Error(), key) {
			t.Errorf("%s: %v", address, err)
		}
	}
}
