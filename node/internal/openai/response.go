package openai

import (
	"crypto/rand"
	"encoding/json"
	"maps"
)

// A response is the dialect of /v1/responses, which has one choice. Its output is a message, calls, or both.
type response struct {
	*reply
	id, messageID string
	sent          int  // bytes of the message that a stream has had
	opened        bool // the stream has had the start of the message
	events        int  // so far
}

func newResponse(p *reply) *response {
	return &response{reply: p, id: "resp_" + rand.Text(), messageID: "msg_" + rand.Text()}
}

func (r *response) status() string {
	if r.choices[0].finish == "length" {
		return "incomplete"
	}
	return "completed"
}

func (r *response) whole() any {
	var output []object
	if r.hasMessage() {
		output = append(output, r.message(r.status(), r.textPart(r.choices[0].text.String())))
	}
	for _, call := range r.choices[0].calls {
		output = append(output, callItem(call, "completed", call.Function.Arguments))
	}
	body := r.body(r.status(), output...)
	if r.status() == "incomplete" {
		body["incomplete_details"] = object{"reason": "max_output_tokens"}
	}
	body["usage"] = object{
		"input_tokens": r.promptTokens, "output_tokens": r.tokens, "total_tokens": r.promptTokens + r.tokens,
		"input_tokens_details":  object{"cached_tokens": 0, "cache_write_tokens": 0},
		"output_tokens_details": object{"reasoning_tokens": 0},
	}
	return body
}

func (r *response) body(status string, output ...object) object {
	asked := r.request.response
	body := object{
		"id": r.id, "object": "response", "created_at": r.created, "model": r.model, "status": status,
		"output": append([]object{}, output...), "usage": nil, "error": nil, "incomplete_details": nil, "store": false,
		"instructions": asked.Instructions, "max_output_tokens": asked.MaxOutputTokens, "metadata": asked.Metadata,
		"text": asked.Text, "tools": append([]json.RawMessage{}, asked.Tools...), "tool_choice": "auto",
		"parallel_tool_calls": valueOr(r.ParallelCalls, true), "temperature": r.settings.Temperature, "top_p": r.settings.TopP,
	}
	if !absent(asked.ToolChoice) {
		body["tool_choice"] = asked.ToolChoice
	}
	return body
}

func (r *response) hasMessage() bool {
	return r.choices[0].text.Len() > 0 || len(r.choices[0].calls) == 0
}

func (r *response) message(status string, parts ...object) object {
	return object{"type": "message", "id": r.messageID, "role": "assistant", "status": status, "content": append([]object{}, parts...)}
}

func (r *response) textPart(text string) object {
	return object{"type": "output_text", "text": text, "annotations": []any{}, "logprobs": []any{}}
}

func callItem(call toolCall, status, arguments string) object {
	return object{
		"type": "function_call", "id": "fc_" + call.ID, "call_id": call.ID, "status": status,
		"name": call.Function.Name, "arguments": arguments,
	}
}

// emit queues an event, with the fields of all these objects.
func (r *response) emit(name string, fields ...object) {
	data := object{"type": "response." + name, "sequence_number": r.events}
	for _, some := range fields {
		maps.Copy(data, some)
	}
	r.queue("response."+name, data)
	r.events++
}

func (r *response) news(c *choice) {
	if r.events == 0 {
		r.emit("created", object{"response": r.body("in_progress")})
		r.emit("in_progress", object{"response": r.body("in_progress")})
	}
	index := 0
	if r.hasMessage() {
		r.emitText(c)
		index++
	}
	for i, call := range c.calls {
		place, arguments := object{"output_index": index + i}, call.Function.Arguments
		item := object{"item_id": "fc_" + call.ID}
		r.emit("output_item.added", place, object{"item": callItem(call, "in_progress", "")})
		r.emit("function_call_arguments.delta", place, item, object{"delta": arguments})
		r.emit("function_call_arguments.done", place, item, object{"name": call.Function.Name, "arguments": arguments})
		r.emit("output_item.done", place, object{"item": callItem(call, "completed", arguments)})
	}
}

func (r *response) emitText(c *choice) {
	text, place, part := c.text.String(), object{"output_index": 0}, object{"item_id": r.messageID, "content_index": 0}
	if !r.opened {
		r.opened = true
		r.emit("output_item.added", place, object{"item": r.message("in_progress")})
		r.emit("content_part.added", place, part, object{"part": r.textPart("")})
	}
	if len(text) > r.sent {
		r.emit("output_text.delta", place, part, object{"delta": text[r.sent:], "logprobs": []any{}})
		r.sent = len(text)
	}
	if c.finish != nil {
		r.emit("output_text.done", place, part, object{"text": text, "logprobs": []any{}})
		r.emit("content_part.done", place, part, object{"part": r.textPart(text)})
		r.emit("output_item.done", place, object{"item": r.message(r.status(), r.textPart(text))})
	}
}

func (r *response) end(err error) {
	if err == nil {
		r.emit(r.status(), object{"response": r.whole()})
		return
	}
	body := r.body("failed")
	body["error"] = object{"code": "server_error", "message": err.Error()}
	r.emit("failed", object{"response": body})
}
