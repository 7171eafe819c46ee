package openai

import (
	"cmp"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"strconv"

	"starling/engine"
	"starling/node/internal/api"
	"starling/node/internal/frame"
)

// Default limits on an answer. Each choice sets aside memory for its limit, so a chat's is not the whole context.
const (
	ChatTokens = 1024
	textTokens = 16
)

// A request is the body of either kind of completion, or what a request for a response comes to. Fields that change no answer, such as "user", are ignored.
type request struct {
	Model    string          `json:"model"`
	Messages []message       `json:"messages"`
	Prompt   json.RawMessage `json:"prompt"`

	MaxTokens           *int               `json:"max_tokens"`
	MaxCompletionTokens *int               `json:"max_completion_tokens"`
	N                   *int               `json:"n"`
	Temperature         *float64           `json:"temperature"`
	TopP                *float64           `json:"top_p"`
	Seed                *int64             `json:"seed"`
	Stop                json.RawMessage    `json:"stop"`
	PresencePenalty     float64            `json:"presence_penalty"`
	FrequencyPenalty    float64            `json:"frequency_penalty"`
	LogitBias           map[string]float32 `json:"logit_bias"`
	LogProbs            json.RawMessage    `json:"logprobs"` // true for a chat, and a number otherwise
	TopLogProbs         int                `json:"top_logprobs"`
	Echo                bool               `json:"echo"`
	Stream              bool               `json:"stream"`
	StreamOptions       struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`

	Tools         json.RawMessage `json:"tools"` // nil unless the model may call them
	ToolChoice    toolChoice      `json:"tool_choice"`
	ParallelCalls *bool           `json:"parallel_tool_calls"`
	Format        struct {
		Type  string                           `json:"type"`
		Named struct{ Schema json.RawMessage } `json:"json_schema"`
	} `json:"response_format"`

	// Beyond OpenAI's. The first three are as in vLLM.
	TopK      int            `json:"top_k"`
	IgnoreEnd bool           `json:"ignore_eos"`
	Options   map[string]any `json:"chat_template_kwargs"`
	Raw       bool           `json:"raw"`

	// These are refused, since an answer that ignored them would be wrong.
	Functions []any  `json:"functions"`
	Suffix    string `json:"suffix"`
	BestOf    int    `json:"best_of"`

	chat       bool
	response   *responseRequest   // nil on the other routes
	constraint *engine.Constraint // that the format and the choice of tool come to
}

type message struct {
	Role    string          `json:"role"`
	Content json.RawMessage `json:"content"`
	Refusal string          `json:"refusal"`
	Calls   []toolCall      `json:"tool_calls"`
	CallID  string          `json:"tool_call_id"`
}

func decode(body []byte, into any) error {
	err := json.Unmarshal(body, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return invalid(wrong.Field, "%s cannot be a JSON %s", cmp.Or(wrong.Field, "the body"), wrong.Value)
	} else if _, ours := errors.AsType[*api.Fault](err); err != nil && !ours {
		return invalid("", "the body is not JSON: %v", err)
	}
	return err
}

func parseChat(body []byte) (*request, error) { return parse(body, true) }
func parseText(body []byte) (*request, error) { return parse(body, false) }

func parse(body []byte, chat bool) (*request, error) {
	r := &request{chat: chat}
	switch err := decode(body, r); {
	case err != nil:
		return nil, err
	case len(r.Functions) > 0 && r.ToolChoice.mode != "none":
		return nil, invalid("functions", "functions are not supported; give them as tools")
	case r.Echo && chat:
		return nil, invalid("echo", "echo is for /v1/completions")
	case r.Suffix != "":
		return nil, invalid("suffix", "suffix is not supported")
	case r.BestOf > valueOr(r.N, 1):
		return nil, invalid("best_of", "best_of is not supported; ask for n choices, with logprobs")
	}
	return r, nil
}

// settings returns how each prompt is to be answered.
func (r *request) settings(m frame.Model) (s engine.Request, err error) {
	maxTokens, leastTokens := textTokens, 1
	if r.chat {
		maxTokens = max(ChatTokens, m.MaxTokens)
	} else if r.Echo {
		leastTokens = 0
	}
	s = engine.Request{
		Prompt:    engine.Prompt{Completions: valueOr(r.N, 1), Seed: uint64(valueOr(r.Seed, rand.Int64()))},
		MaxTokens: valueOr(cmp.Or(r.MaxCompletionTokens, r.MaxTokens), maxTokens), IgnoreEnd: r.IgnoreEnd,
		Temperature: valueOr(r.Temperature, cmp.Or(m.Temperature, 1)), TopK: r.TopK, TopP: valueOr(r.TopP, 1),
		PresencePenalty: r.PresencePenalty, FrequencyPenalty: r.FrequencyPenalty, Bias: map[int32]float32{},
		Constraint: r.constraint,
	}
	err = cmp.Or(
		r.readLogProbs(&s), r.readStops(&s), r.readBias(&s),
		within("n", s.Completions, 1, maxChoices), within("max_tokens", s.MaxTokens, leastTokens, 1<<30),
		within("temperature", s.Temperature, 0, 2), within("top_p", s.TopP, 0, 1), within("top_k", s.TopK, -1, 1<<30),
		within("presence_penalty", s.PresencePenalty, -2, 2), within("frequency_penalty", s.FrequencyPenalty, -2, 2),
	)
	if s.TopP == 0 || s.Temperature < 1e-5 { // the likeliest token alone
		s.Temperature = 0
	}
	return s, err
}

func (r *request) readLogProbs(s *engine.Request) error {
	switch {
	case absent(r.LogProbs) || string(r.LogProbs) == "false":
		if r.TopLogProbs != 0 {
			return invalid("top_logprobs", "top_logprobs needs logprobs")
		}
		return nil
	case r.chat:
		s.LogProbs, s.Alternatives = true, r.TopLogProbs
		if string(r.LogProbs) != "true" {
			return invalid("logprobs", "logprobs must be true or false; top_logprobs takes the number")
		}
		return within("top_logprobs", s.Alternatives, 0, maxAlternatives)
	case json.Unmarshal(r.LogProbs, &s.Alternatives) != nil:
		return invalid("logprobs", "logprobs must be the number of likeliest tokens to show")
	}
	s.LogProbs = true
	return within("logprobs", s.Alternatives, 0, maxAlternatives)
}

func (r *request) readStops(s *engine.Request) error {
	stops, ok := oneOrMany[string](r.Stop)
	if !ok || len(stops) > maxStops {
		return invalid("stop", "stop must be a string, or a list of up to %d", maxStops)
	}
	for _, stop := range stops {
		if len(stop) > maxStopBytes {
			return invalid("stop", "a stop string may have up to %d bytes", maxStopBytes)
		} else if stop != "" {
			s.Stop = append(s.Stop, stop)
		}
	}
	return nil
}

func (r *request) readBias(s *engine.Request) error {
	for key, bias := range r.LogitBias {
		token, err := strconv.ParseInt(key, 10, 32)
		if err != nil || bias < -100 || bias > 100 {
			return invalid("logit_bias", "logit_bias must map token ids to numbers from -100 to 100")
		}
		s.Bias[int32(token)] = bias
	}
	return nil
}

func absent(value json.RawMessage) bool { return len(value) == 0 || string(value) == "null" }

// oneOrMany reads a T or a list of them.
func oneOrMany[T any](value json.RawMessage) (many []T, ok bool) {
	if absent(value) {
		return nil, true
	}
	var one T
	if json.Unmarshal(value, &one) == nil {
		return []T{one}, true
	}
	err := json.Unmarshal(value, &many)
	return many, err == nil
}

func valueOr[T any](value *T, fallback T) T {
	if value == nil {
		return fallback
	}
	return *value
}

func within[N int | float64](field string, value, least, most N) error {
	if value < least || value > most {
		return invalid(field, "%s is %v, and must be from %v to %v", field, value, least, most)
	}
	return nil
}
