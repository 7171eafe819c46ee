package openai

import (
	"bytes"
	"crypto/rand"
	"strings"
	"time"
	"unicode/utf8"

	"starling/engine"
)

type object = map[string]any

// A reply gathers a request's choices. It is also the dialect of a chat and of a plain completion.
type reply struct {
	*request
	policy       *engine.Policy
	id, model    string
	created      int64
	settings     engine.Request
	choices      []choice
	promptTokens int
	tokens       int
	queued       bytes.Buffer // events of a stream
}

// A choice holds what one completion has gained since it was last written.
type choice struct {
	prompt
	index   int
	text    strings.Builder
	tokens  []scored
	offset  int // characters so far, the prompt's included
	calls   []toolCall
	opened  bool
	written bool
	finish  any // a string, once it has finished
}

type scored struct {
	engine.Piece
	offset int
	first  bool // of a prompt, and so without a log-probability
}

func newReply(r *request, model string, policy *engine.Policy, prompts []prompt, s engine.Request) *reply {
	p := &reply{request: r, policy: policy, id: "cmpl-" + rand.Text(), model: model, created: time.Now().Unix(), settings: s}
	if r.chat {
		p.id = "chat" + p.id
	}
	for _, prompt := range prompts {
		p.promptTokens += len(prompt.Tokens)
		offset := utf8.RuneCountInString(prompt.text)
		for range s.Completions {
			p.choices = append(p.choices, choice{prompt: prompt, index: len(p.choices), offset: offset})
		}
	}
	return p
}

func (p *reply) add(c *choice, piece engine.Piece) {
	p.tokens++
	// After an echo the end token is listed too: lm-evaluation-harness takes all but the last entry for the prompt's.
	if isEnd := piece.Ended && piece.Token.Bytes == nil; p.settings.LogProbs && (!isEnd || p.Echo) {
		c.tokens = append(c.tokens, scored{Piece: piece, offset: c.offset})
		c.offset += characters(piece.Token.Bytes)
	}
	if !c.opened {
		c.opened, piece.Text = true, c.Open(piece.Text)
	}
	c.text.WriteString(piece.Text)
	switch {
	case piece.Ended:
		c.finish = "stop"
	case piece.Last:
		c.finish = "length"
	}
	if piece.Ended && p.Tools != nil {
		p.findCalls(c)
	}
}

// hasNews holds an answer that may call a tool back until it is whole, since only then is it known what is a call.
func (p *reply) hasNews(c *choice) bool {
	return c.finish != nil || p.Tools == nil && (c.text.Len() > 0 || len(c.tokens) > 0)
}

func (p *reply) whole() any {
	written := make([]object, len(p.choices))
	for i := range p.choices {
		written[i] = p.write(&p.choices[i])
	}
	return p.body(true, written...)
}

func (p *reply) news(c *choice) { p.queue("", p.body(false, p.write(c))) }

func (p *reply) end(err error) {
	if err != nil {
		p.queue("", faultOf(err))
	} else if p.StreamOptions.IncludeUsage {
		p.queue("", p.body(true))
	}
	p.queued.WriteString("data: [DONE]\n\n")
}

// write returns what a choice holds, and empties it.
func (p *reply) write(c *choice) object {
	written := object{"index": c.index, "finish_reason": c.finish, "logprobs": nil}
	text := c.text.String()
	message := object{"role": "assistant", "content": text}
	if len(c.calls) > 0 {
		if message["tool_calls"] = c.calls; text == "" {
			message["content"] = nil
		}
	}
	switch {
	case !p.chat:
		written["text"] = text
	case !p.Stream:
		written["message"], message["refusal"] = message, nil
	case !c.written:
		written["delta"] = message
	default:
		written["delta"] = object{"content": text}
	}
	if p.settings.LogProbs && p.chat {
		written["logprobs"] = chatLogProbs(c.tokens)
	} else if p.settings.LogProbs {
		written["logprobs"] = textLogProbs(c.tokens)
	}
	c.text.Reset()
	c.tokens, c.written = nil, true
	return written
}

// body is the whole reply or, in a stream, one chunk.
func (p *reply) body(withUsage bool, choices ...object) object {
	body := object{
		"id": p.id, "object": "text_completion", "created": p.created, "model": p.model,
		"choices": append([]object{}, choices...),
	}
	if p.chat && p.Stream {
		body["object"] = "chat.completion.chunk"
	} else if p.chat {
		body["object"] = "chat.completion"
	}
	if withUsage {
		body["usage"] = object{
			"prompt_tokens": p.promptTokens, "completion_tokens": p.tokens, "total_tokens": p.promptTokens + p.tokens,
		}
	}
	return body
}
