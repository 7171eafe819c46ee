package openai

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"starling/engine"
	"starling/node/internal/api"
	"starling/node/internal/frame"
	"starling/rollouts/tasks"
)

const (
	chatPath, textPath = "/v1/chat/completions", "/v1/completions"
	responsesPath      = "/v1/responses"
	hello              = `"messages": [{"role": "user", "content": "Hello"}]`
	testBuffers        = 64 << 20
	// letters keeps the random starter to "a" and "b".
	letters = `"logit_bias": {"97": 50, "98": 50}`
)

func randomModel(t testing.TB) frame.Model {
	policy, err := engine.Load(t.Context(), engine.Options{Model: engine.Starter, Device: "cpu", Precision: "f32", Threads: 1, Frozen: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = policy.Close() })
	return frame.Model{Policy: policy, Style: tasks.Plain, Frame: &tasks.Frame{Instruction: "Obey."}}
}

// serveModel calls opened and done around each request's use of the model.
func serveModel(t *testing.T, guard api.Guard, opened, done func()) string {
	m, mux := randomModel(t), http.NewServeMux()
	open := func(context.Context) (frame.Model, func(), error) {
		opened()
		return m, done, nil
	}
	Handle(mux, func(*http.Request) ([]Model, error) {
		return []Model{{ID: "a/b", Aliases: []string{"alias"}, Open: open}}, nil
	}, testBuffers)
	server := httptest.NewServer(guard.Protect(mux))
	t.Cleanup(server.Close)
	return server.URL
}

func nothing() {}

type replied struct {
	Object, Model string
	Choices       []struct {
		Index          int
		Text           string
		Message, Delta struct{ Role, Content string }
		Finish         string `json:"finish_reason"`
		LogProbs       struct {
			Content []struct {
				Token  string
				Others []any `json:"top_logprobs"`
			}
			Tokens  []string
			Values  []*float64 `json:"token_logprobs"`
			Offsets []int      `json:"text_offset"`
		}
	}
	Usage map[string]int
	Error struct{ Message, Type, Param, Code string }
}

// post returns the reply, or each chunk of a stream.
func post(t *testing.T, url, fields string) (status int, chunks []replied) {
	t.Helper()
	response, err := http.Post(url, "application/json", strings.NewReader("{"+fields+"}"))
	if err != nil {
		t.Error(err)
		return 0, []replied{{}}
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(response.Body)
	events, whole := strings.CutSuffix(string(body), "\n\ndata: [DONE]\n\n")
	if whole != (response.Header.Get("Content-Type") == "text/event-stream") {
		t.Errorf("%s ends in %q", response.Header.Get("Content-Type"), body)
	}
	for event := range strings.SplitSeq(events, "\n\n") {
		var r replied
		if err := json.Unmarshal([]byte(strings.TrimPrefix(event, "data: ")), &r); err != nil {
			t.Errorf("%v: %q", err, event)
		}
		chunks = append(chunks, r)
	}
	return response.StatusCode, chunks
}

func TestAStreamAddsUpToTheWholeReply(t *testing.T) {
	url := serveModel(t, api.Guard{}, nothing, nothing)
	fields := hello + `, "model": "alias", "n": 3, "seed": -5, "max_tokens": 12, "stop": ["bbb"], "logprobs": true, "top_logprobs": 2, ` + letters
	_, whole := post(t, url+chatPath, fields)
	_, chunks := post(t, url+chatPath, fields+`, "stream": true, "stream_options": {"include_usage": true}`)
	reply, last, tokens := whole[0], chunks[len(chunks)-1], 0
	if reply.Object != "chat.completion" || reply.Model != "a/b" || len(reply.Choices) != 3 || last.Object != "chat.completion.chunk" {
		t.Fatalf("%+v, and %+v", reply, last)
	}
	for i, want := range reply.Choices {
		var role, text, finish string
		for _, chunk := range chunks[:len(chunks)-1] {
			if c := chunk.Choices[0]; c.Index == i {
				role, text, finish = role+c.Delta.Role, text+c.Delta.Content, finish+c.Finish
			}
		}
		if role != "assistant" || text != want.Message.Content || finish != want.Finish || (finish == "length") != (len(text) == 12) {
			t.Errorf("streamed %s %q %s, against %+v", role, text, finish, want)
		}
		if tokens += len(want.LogProbs.Content); strings.Contains(text, "bbb") || len(want.LogProbs.Content[0].Others) != 2 {
			t.Errorf("%+v", want)
		}
	}
	asked := len("Obey.\n\nQ: Hello\nA:")
	usage := map[string]int{"prompt_tokens": asked, "completion_tokens": tokens, "total_tokens": asked + tokens}
	if !reflect.DeepEqual(reply.Usage, usage) || !reflect.DeepEqual(last.Usage, usage) || len(last.Choices) != 0 {
		t.Errorf("the usage is %v and %v, want %v", reply.Usage, last.Usage, usage)
	}
}

func TestOnlyABareQuestionIsFramed(t *testing.T) {
	url := serveModel(t, api.Guard{}, nothing, nothing)
	for fields, want := range map[string]string{
		`"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]`:               "Obey.\n\nQ: Hi\nA:",
		`"messages": [{"role": "developer", "content": "Mine"}, {"role": "user", "content": "Hi"}]`: "Mine\nQ: Hi\nA:",
		hello + `, "raw": true`: "Hello",

		`"messages": [{"role": "assistant", "content": null}, {"role": "assistant", "refusal": "No"}]`: "Obey.\n\nA: \nA: No\nA:",
		`"messages": [{"role": "assistant", "content": [{"type": "refusal", "refusal": "No"}]}]`:       "Obey.\n\nA: No\nA:",
	} {
		if _, r := post(t, url+chatPath, fields+`, "max_tokens": 1`); r[0].Usage["prompt_tokens"] != len(want) {
			t.Errorf("%s: %+v, want the tokens of %q", fields, r[0], want)
		}
	}
}

func TestPlainCompletionsTakeSeveralPromptsAsTextOrTokens(t *testing.T) {
	url := serveModel(t, api.Guard{}, nothing, nothing) + textPath
	settings := `, "n": 2, "seed": 1, ` + letters
	_, texts := post(t, url, `"prompt": ["x", "yz"], "logprobs": 1`+settings)
	_, tokens := post(t, url, `"prompt": [[120], [121, 122]], "echo": true`+settings)
	for i, prompt := range []string{"x", "x", "yz", "yz"} {
		c := texts[0].Choices[i]
		if len(c.Text) != textTokens || tokens[0].Choices[i].Text != prompt+c.Text ||
			strings.Join(c.LogProbs.Tokens, "") != c.Text || c.LogProbs.Offsets[1] != len(prompt)+1 {
			t.Errorf("%+v, and from tokens %+v", c, tokens[0].Choices[i])
		}
	}
}

func TestAnEchoedPromptHasTheLogProbabilitiesThatItWasDrawnWith(t *testing.T) {
	url := serveModel(t, api.Guard{}, nothing, nothing) + textPath
	_, drawn := post(t, url, `"prompt": "x", "logprobs": 1, "max_tokens": 5, `+letters)
	want := drawn[0].Choices[0]
	const ends = `"logit_bias": {"256": 100}` // at once, and the end token must still have its entry
	for more := range 2 {
		_, echoed := post(t, url, fmt.Sprintf(`"prompt": "x%s", "echo": true, "logprobs": 1, "max_tokens": %d, %s`, want.Text, more, ends))
		got := echoed[0].Choices[0].LogProbs
		if len(got.Values) != 6+more || got.Values[0] != nil || got.Offsets[5+more] != 5+more {
			t.Fatalf("%+v", echoed)
		}
		for i, value := range want.LogProbs.Values {
			if math.Abs(*value-*got.Values[1+i]) > 1e-4 {
				t.Errorf("token %d was drawn at %v, and echoed at %v", i, *value, *got.Values[1+i])
			}
		}
	}
}

func TestRefusalsHaveOpenAIsShapeAndNameTheCause(t *testing.T) {
	url := serveModel(t, api.Guard{}, nothing, nothing)
	for _, c := range []struct{ path, fields, want string }{
		{chatPath, `nonsense`, "400   the body is not JSON"},
		{chatPath, ``, "400 messages "},
		{chatPath, hello + `, "n": "two"`, "400 n  n cannot be a JSON string"},
		{chatPath, hello + `, "temperature": -1`, "400 temperature "},
		{chatPath, hello + `, "max_completion_tokens": 0`, "400 max_tokens "},
		{chatPath, hello + `, "n": 129`, "400 n "},
		{chatPath, hello + `, "tools": [{}]`, "400 tools "},
		{chatPath, hello + `, "tool_choice": "required"`, "400 tool_choice "},
		{chatPath, hello + `, "tool_choice": "any"`, "400 tool_choice "},
		{chatPath, hello + `, "response_format": {"type": "json_schema"}`, "400 response_format "},
		{chatPath, hello + `, "response_format": {"type": "json_object"}, "stop": "}"`, "400   the request is not valid: stop strings"},
		{chatPath, hello + `, "response_format": {"type": "json_schema", "json_schema": {"schema": {"not": {}}}}`,
			`400   the request is not valid: at "#" in the schema: not is not supported`},
		{responsesPath, `"input": "Hi", "previous_response_id": "resp_1"`, "400   nothing is stored"},
		{responsesPath, `"input": "Hi", "tools": [{"type": "web_search"}]`, "400 tools "},
		{responsesPath, `"input": [{"type": "item_reference"}]`, "400 input "},
		{chatPath, `"messages": [{"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "["}}]}]`, "400 messages "},
		{chatPath, hello + `, "logit_bias": {"999": 1}`, "400   the request is not valid: token 999"},
		{chatPath, `"messages": [{"role": "user", "content": [{"type": "image_url"}]}]`, "400 messages "},
		{textPath, `"prompt": ""`, "400   the request is not valid"},
		{textPath, `"stream": true, "prompt": "` + strings.Repeat("x", 1024) + `"`, "400  context_length_exceeded"},
		{textPath, `"prompt": "` + strings.Repeat("x", maxBody) + `"`, "413 "},
		{chatPath, hello + `, "model": "gpt-4o"`, `404 model model_not_found there is no model "gpt-4o"; ask for "a/b"`},
		{textPath, `"prompt": ["x", "y"], "n": 65`, "400 n  a request may ask for 128 choices"},
		{textPath, `"prompt": "x", "n": 7, "max_tokens": 937, "logprobs": 20`, "400 top_logprobs  a reply may hold 131072"},
		{textPath, `"prompt": "x", "logprobs": 21`, "400 logprobs "},
		{textPath, `"prompt": "x", "stop": [` + strings.Repeat(`"a", `, maxStops) + `"a"]`, "400 stop "},
		{textPath, `"prompt": "x", "stop": "` + strings.Repeat("a", maxStopBytes+1) + `"`, "400 stop "},
		{textPath, `"prompt": "x", "n": 128, "max_tokens": 1000, "logprobs": 20, "stream": true`, "400 max_tokens  the answer could take"},
		{"/v1/embeddings", ``, "404   POST /v1/embeddings: not found"},
		{"/v1/models", ``, "405 "},
	} {
		status, r := post(t, url+c.path, c.fields)
		if e := r[0].Error; !strings.HasPrefix(fmt.Sprint(status, " ", e.Param, " ", e.Code, " ", e.Message), c.want) || e.Type != "invalid_request_error" {
			t.Errorf("%.60s: %d %+v, want %s", c.fields, status, e, c.want)
		}
	}
	guarded := serveModel(t, api.Guard{Token: "secret"}, nothing, nothing)
	if status, r := post(t, guarded+chatPath, hello); status != http.StatusUnauthorized || !strings.Contains(r[0].Error.Message, "token") {
		t.Errorf("without the token: %d %+v", status, r[0])
	}
}

func TestAFullQueueRefusesAtOnce(t *testing.T) {
	var inside, clients sync.WaitGroup
	inside.Add(maxRequests)
	release := make(chan struct{})
	url := serveModel(t, api.Guard{}, func() { inside.Done(); <-release }, nothing)
	for range maxRequests {
		clients.Go(func() {
			if status, r := post(t, url+textPath, `"prompt": "x", "max_tokens": 2`); status != http.StatusOK {
				t.Errorf("%d %+v", status, r)
			}
		})
	}
	inside.Wait()
	if status, r := post(t, url+textPath, `"prompt": "x"`); status != http.StatusTooManyRequests {
		t.Errorf("%d %+v", status, r)
	}
	close(release)
	clients.Wait()
}

func TestAClientThatHangsUpFreesItsPlace(t *testing.T) {
	freed := make(chan struct{}, 2)
	url := serveModel(t, api.Guard{}, nothing, func() { freed <- struct{}{} })
	response, err := http.Post(url+textPath, "", strings.NewReader(`{"prompt": "x", "n": 128, "max_tokens": 1000, "stream": true, `+letters+`}`))
	if err != nil {
		t.Fatal(err)
	}
	if line, err := bufio.NewReader(response.Body).ReadString('\n'); err != nil || !strings.Contains(line, `"finish_reason":null`) {
		t.Fatalf("%q, %v", line, err)
	}
	_ = response.Body.Close()
	<-freed
	if status, r := post(t, url+textPath, `"prompt": "x"`); status != http.StatusOK {
		t.Errorf("the next client got %d %+v", status, r)
	}
}

func TestAnswersWaitForTheRoomThatOthersHold(t *testing.T) {
	l, r := newLimits(testBuffers), &request{Stream: true}
	s := engine.Request{Prompt: engine.Prompt{Completions: maxChoices}, MaxTokens: 1024, LogProbs: true}
	reserve := func(ctx context.Context) (func(), error) {
		return l.reserve(ctx, r, []prompt{{}}, s, engine.Info{Context: 4096, Vocabulary: 257})
	}
	synctest.Test(t, func(t *testing.T) {
		release, err := reserve(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		hour, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if _, err := reserve(hour); err == nil {
			t.Fatal("a second unread answer got room beside the first")
		}
		release()
		if _, err := reserve(t.Context()); err != nil {
			t.Error(err)
		}
		s.MaxTokens++
		if _, err := reserve(t.Context()); !strings.Contains(fmt.Sprint(err), "131072 tokens in all") {
			t.Errorf("past the limit on tokens: %v", err)
		}
	})
}

func FuzzRequest(f *testing.F) {
	m := randomModel(f)
	f.Add(`{`+hello+`, "n": 2, "stop": "a", "logprobs": true, "top_k": 3, "top_p": 0.5, "temperature": 0.001, `+letters+`}`, chatPath)
	f.Add(`{"prompt": [[1, 2], [3]], "logprobs": 2, "stream": true, "frequency_penalty": 2, "top_p": 1e-30, "echo": true}`, textPath)
	f.Add(`{`+withTools+`, "messages": [{"role": "assistant", "tool_calls": [{"function": {"name": "f"}}]}, {"role": "tool", "content": ""}]}`, chatPath)
	f.Add(`{"input": [{"type": "function_call", "name": "f"}], "stream": true, "text": {"format": {"type": "json_object"}}}`, responsesPath)
	f.Fuzz(func(t *testing.T, body, path string) {
		if parsers[path] == nil {
			return
		}
		r, err := parsers[path]([]byte(body))
		if err == nil {
			r.MaxCompletionTokens = new(2)
			err = (&server{limits: newLimits(testBuffers)}).answer(t.Context(), httptest.NewRecorder(), r, "m", m)
		}
		if err != nil && faultOf(err).Status != http.StatusBadRequest {
			t.Errorf("%s: %v", body, err)
		}
	})
}
