package sample

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"starling/rollouts/tasks"
	"starling/rollouts/tasks/endpoint"
	"starling/rollouts/tasks/transcript"
)

// ErrCutOff is why a server's reply that stopped at a limit has no grade. The limit may be the server's own,
// so the reply says nothing of the model.
var ErrCutOff = errors.New("the reply was cut off")

// A RemoteError is a server's failure to write a completion.
type RemoteError struct{ error }

func (e RemoteError) Unwrap() error { return e.error }

// Remote is the [Model] of a server. It sends one request for each completion, or each turn, since few servers
// take more. It is safe for concurrent use.
type Remote struct {
	Client *endpoint.Client
	// ThinkingTokens takes the place of Options.MaxTokens once the model has been seen to think. Only its replies can tell.
	ThinkingTokens int

	thinks atomic.Bool
}

// Thinks reports whether any reply so far has had a thought.
func (r *Remote) Thinks() bool { return r.thinks.Load() }

// Check implements Model. Only the server knows its context, and it refuses what does not fit.
func (*Remote) Check(tasks.Question) error { return nil }

// Complete implements Model.
func (r *Remote) Complete(ctx context.Context, requests []Request, o Options) ([][]Completion, error) {
	answers := eachCompletion(requests, func(request, _ int) Completion {
		q := requests[request].Question
		reply, err := r.ask(ctx, q, q.Messages(), o)
		return Completion{Text: withThought(q, reply), Ended: err == nil, Err: err}
	})
	for i, completions := range answers {
		written := slices.DeleteFunc(slices.Clone(completions), func(c Completion) bool { return c.Err != nil })
		answers[i] = append(written, slices.DeleteFunc(completions, func(c Completion) bool { return c.Err == nil })...)
	}
	return answers, ctx.Err()
}

// Converse implements Model.
func (r *Remote) Converse(ctx context.Context, requests []Request, o Options, answer func(Turn, Reply)) ([][]Completion, time.Duration, error) {
	episodes := eachCompletion(requests, func(request, episode int) Completion {
		q := requests[request].Question
		for messages := q.Messages(); ; {
			reply, err := r.ask(ctx, q, messages, o)
			if err != nil {
				return Completion{Err: err}
			}
			next := make(chan *transcript.Turn, 1)
			turn := Turn{Request: request, Episode: episode, Text: withThought(q, reply), Calls: reply.Calls, Ended: true}
			answer(turn, func(played *transcript.Turn) bool { next <- played; return played != nil })
			played := <-next
			if played == nil {
				return Completion{Ended: true}
			}
			written, replies := played.Messages()
			written[0].Content = reply.Text // a server is not shown earlier thoughts
			messages = slices.Concat(messages, written, replies)
		}
	})
	return episodes, 0, ctx.Err()
}

// eachCompletion writes all of the requests' completions side by side.
func eachCompletion(requests []Request, write func(request, completion int) Completion) [][]Completion {
	answers := make([][]Completion, len(requests))
	var writers sync.WaitGroup
	for i, r := range requests {
		answers[i] = make([]Completion, len(r.Completions))
		for j := range answers[i] {
			writers.Go(func() { answers[i][j] = write(i, j) })
		}
	}
	writers.Wait()
	return answers
}

func (r *Remote) ask(ctx context.Context, q tasks.Question, messages []tasks.Message, o Options) (endpoint.Reply, error) {
	request := endpoint.Request{
		Messages: messages, Tools: q.Tools(), TemplateOptions: q.TemplateOptions(), MaxTokens: o.MaxTokens, Temperature: o.Temperature,
	}
	if r.Thinks() {
		request.MaxTokens = max(o.MaxTokens, r.ThinkingTokens)
	}
	reply, err := r.Client.Complete(ctx, request)
	if err != nil {
		return reply, RemoteError{err}
	}
	thinks := reply.Thinks || strings.HasPrefix(strings.TrimSpace(reply.Text), thoughtStart)
	if thinks {
		r.thinks.Store(true)
	}
	switch {
	case reply.Ended:
		return reply, nil
	case thinks && request.MaxTokens < r.ThinkingTokens:
		return r.ask(ctx, q, messages, o)
	}
	return reply, ErrCutOff
}

// withThought returns a reply as a local model would have written it. A server may think though it was
// asked not to, and then the thought is left out.
func withThought(q tasks.Question, reply endpoint.Reply) string {
	thought := strings.TrimSpace(reply.Thought)
	if thought == "" || q.TemplateOptions()["enable_thinking"] == false {
		return reply.Text
	}
	return thoughtStart + "\n" + thought + "\n" + thoughtEnd + "\n\n" + strings.TrimLeft(reply.Text, "\n")
}
