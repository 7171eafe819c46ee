package endpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	openai "github.com/sashabaranov/go-openai"

	"starling/rollouts/tasks/transcript"
)

// A Message is one turn of a chat. Calls and their results are as in a [transcript.Transcript].
type Message = transcript.Message

// A Request asks for one completion.
type Request struct {
	Messages    []Message
	Tools       json.RawMessage // a list in OpenAI's form, or nil
	MaxTokens   int             // the server's own limit if zero
	Temperature float64         // 0 is all but greedy. A model that takes no temperature uses its own

	// TemplateOptions are variables for the model's chat template, such as enable_thinking. A server that takes none gets none.
	TemplateOptions map[string]any
}

// A Reply is a completion. A server wrote it, so it is untrusted text.
type Reply struct {
	Text    string
	Thought string   // if the server gives it apart from the text
	Thinks  bool     // the model spent tokens on a thought, which the server may have kept to itself
	Calls   []string // as in a [transcript.Turn]
	Ended   bool     // false if a limit cut it off
}

// An extra is a parameter that some servers need and others refuse. It is sent until it is refused.
type extra struct {
	name    string  // as a server's refusal has it
	library []error // the client library's own refusals, for OpenAI's models
	remove  func(*openai.ChatCompletionRequest)
}

var extras = [...]extra{
	{"temperature", []error{openai.ErrReasoningModelLimitationsOther, openai.ErrReasoningSamplingUnsupported},
		func(r *openai.ChatCompletionRequest) { r.Temperature = 0 }},
	// Ollama silently ignores the newer name of the limit, so the older one is tried first.
	{"max_tokens", []error{openai.ErrReasoningModelMaxTokensDeprecated},
		func(r *openai.ChatCompletionRequest) { r.MaxTokens, r.MaxCompletionTokens = 0, r.MaxTokens }}, //nolint:staticcheck
	{"chat_template_kwargs", nil, func(r *openai.ChatCompletionRequest) { r.ChatTemplateKwargs = nil }},
	{"reasoning_effort", []error{openai.ErrReasoningEffortUnsupported}, func(r *openai.ChatCompletionRequest) { r.ReasoningEffort = "" }},
}

func (e extra) caused(err error) bool {
	status, message := statusOf(err)
	return isRefusal(status) && strings.Contains(message, e.name) ||
		slices.ContainsFunc(e.library, func(refusal error) bool { return errors.Is(err, refusal) })
}

// Complete waits for a turn, and returns the model's reply.
func (c *Client) Complete(ctx context.Context, r Request) (Reply, error) {
	request, err := chatRequest(r)
	if err == nil {
		request.Model, err = c.Model(ctx)
	}
	if err != nil {
		return Reply{}, err
	}
	var removed [len(extras)]bool
	for {
		for i, e := range extras {
			if !removed[i] && c.refused[i].Load() {
				e.remove(&request)
				removed[i] = true
			}
		}
		var body []byte
		response, err := c.api.CreateChatCompletion(context.WithValue(ctx, bodyKey{}, &body), request)
		if err == nil {
			return c.read(response, body)
		}
		i := 0
		for i < len(extras) && (removed[i] || !extras[i].caused(err)) {
			i++
		}
		if i == len(extras) {
			return Reply{}, cmp.Or(ctx.Err(), c.explain(err))
		}
		c.refused[i].Store(true)
	}
}

func chatRequest(r Request) (request openai.ChatCompletionRequest, err error) {
	request.Messages, request.ChatTemplateKwargs = chatMessages(r.Messages), r.TemplateOptions
	request.MaxTokens = r.MaxTokens                         //nolint:staticcheck // see extras
	request.Temperature = max(float32(r.Temperature), 0.01) // the library would leave out a zero
	if r.TemplateOptions["enable_thinking"] == false {      // Ollama and OpenAI have another word for that
		request.ReasoningEffort = openai.ReasoningEffortNone
	}
	if r.Tools == nil {
		return request, nil
	}
	var tools []struct {
		Function struct {
			openai.FunctionDefinition
			Parameters json.RawMessage // in the order written
		}
	}
	err = json.Unmarshal(r.Tools, &tools)
	for _, tool := range tools {
		function := tool.Function.FunctionDefinition
		function.Parameters = tool.Function.Parameters
		request.Tools = append(request.Tools, openai.Tool{Type: openai.ToolTypeFunction, Function: &function})
	}
	return request, err
}

// A call is the content of a "tool_call" message.
type call struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

// chatMessages puts each call into the assistant's message before it, and gives its result the same ID.
func chatMessages(messages []Message) (chat []openai.ChatCompletionMessage) {
	var unanswered []string
	for i, m := range messages {
		if m.Role != "tool_call" {
			message := openai.ChatCompletionMessage{Role: m.Role, Content: m.Content}
			if m.Role == "tool" && len(unanswered) > 0 {
				message.ToolCallID, unanswered = unanswered[0], unanswered[1:]
			}
			if m.Role != "assistant" { // the library would leave out an empty text, which servers then refuse
				message.Content = cmp.Or(m.Content, " ")
			}
			chat = append(chat, message)
			continue
		}
		if len(chat) == 0 || chat[len(chat)-1].Role != "assistant" {
			chat = append(chat, openai.ChatCompletionMessage{Role: "assistant"})
		}
		c := call{Name: "malformed", Arguments: []byte("{}")}
		_ = json.Unmarshal([]byte(m.Content), &c)                  // the result says what was wrong with it
		id, last := fmt.Sprintf("call%05d", i), &chat[len(chat)-1] // Mistral's templates want nine letters or digits
		last.ToolCalls = append(last.ToolCalls, openai.ToolCall{
			ID: id, Type: openai.ToolTypeFunction, Function: openai.FunctionCall{Name: c.Name, Arguments: string(c.Arguments)},
		})
		unanswered = append(unanswered, id)
	}
	return chat
}

// read takes only what the model itself finished, or what a limit cut off. Anything else is no answer, right or wrong.
func (c *Client) read(response openai.ChatCompletionResponse, body []byte) (Reply, error) {
	if len(response.Choices) == 0 {
		return Reply{}, errors.New("its reply holds no completion")
	}
	c.answered.Store(true)
	message, reason := response.Choices[0].Message, response.Choices[0].FinishReason
	for _, part := range message.MultiContent {
		message.Content += part.Text
	}
	reply := Reply{
		Text: c.hideKey(message.Content), Thought: c.hideKey(cmp.Or(message.ReasoningContent, reasoningOf(body))),
		Ended: reason != openai.FinishReasonLength,
	}
	details := response.Usage.CompletionTokensDetails
	reply.Thinks = reply.Thought != "" || details != nil && details.ReasoningTokens > 0
	for _, called := range message.ToolCalls {
		name, _ := json.Marshal(called.Function.Name) // any string can be
		arguments := cmp.Or(strings.TrimSpace(called.Function.Arguments), "{}")
		reply.Calls = append(reply.Calls, c.hideKey(`{"name":`+string(name)+`,"arguments":`+arguments+"}"))
	}
	switch {
	case message.Refusal != "":
		return Reply{}, fmt.Errorf("%w: the model said %.300q", ErrRefused, c.hideKey(message.Refusal))
	case reason == openai.FinishReasonContentFilter:
		return Reply{}, fmt.Errorf("%w: the reply ended in %q", ErrRefused, reason)
	case reason == "abort" || reason == "error":
		return Reply{}, fmt.Errorf("its reply ended in %q", reason)
	case reply.Ended && strings.TrimSpace(reply.Text) == "" && len(reply.Calls) == 0:
		return Reply{}, errors.New("its reply is empty")
	}
	return reply, nil
}

// reasoningOf finds a thought where Ollama and vLLM put it, which the library does not read.
func reasoningOf(body []byte) string {
	var response struct {
		Choices []struct{ Message struct{ Reasoning string } }
	}
	if json.Unmarshal(body, &response) != nil || len(response.Choices) == 0 {
		return ""
	}
	return response.Choices[0].Message.Reasoning
}
