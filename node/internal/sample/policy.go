package sample

import (
	"context"
	"encoding/json"
	"io"
	"slices"
	"time"

	"starling/engine"
	"starling/rollouts/tasks"
	"starling/rollouts/tasks/transcript"
)

// Policy is what sampling and learning need of an [engine.Policy].
type Policy interface {
	Info() engine.Info
	EncodePrompt(text string) []int32
	ChatPrompt(messages []engine.Message, options map[string]any) (engine.ChatPrompt, error)
	CanThink() bool
	EncodeCompletion(text string) []int32
	EndToken() int32
	Generate(context.Context, []engine.Prompt, engine.Sampling) ([][]engine.Completion, error)
	Converse(context.Context, []engine.Prompt, engine.Sampling, func(engine.Turn, func(engine.Reply))) (time.Duration, error)
	ChatReplies(prompt, replies []engine.Message, options map[string]any) (engine.ChatPrompt, error)
	ReadTurn(text string, tools json.RawMessage) []engine.Message
	WriteTurn(turn []engine.Message) string
	Score(ctx context.Context, groups []engine.Group, temperature float64) ([][][]float32, error)
	Update(context.Context, []engine.Group, engine.Step) (engine.Report, error)
	Save(w io.Writer, optimizer bool) error
	Restore(io.Reader) error
}

// Check implements Model.
func (e Encoder) Check(q tasks.Question) error {
	_, err := e.Prompt(q)
	return err
}

// Complete implements Model.
func (e Encoder) Complete(ctx context.Context, requests []Request, o Options) ([][]Completion, error) {
	sampling := e.Sampling(o.MaxTokens, o.Temperature)
	sampling.Rounded = o.Rounded
	if 0 < o.Enough && o.Enough < len(requests) {
		sampling.Batch = o.Enough * len(requests[0].Completions)
		sampling.Pause = func(_, finished int) bool { return finished >= o.Enough }
	}
	prompts, openings := make([]engine.Prompt, len(requests)), make([]string, len(requests))
	for i, r := range requests {
		tokens, err := e.Prompt(r.Question)
		if err != nil {
			return nil, err
		}
		prompts[i] = engine.Prompt{Tokens: tokens, Completions: len(r.Completions), Seed: r.Seed}
		openings[i], sampling.Begun = e.thinking(r.Question).OpenThought, append(sampling.Begun, r.begun())
	}
	if o.Ended != nil {
		sampling.Ended = func(i, j int, text string) { o.Ended(i, j, openings[i]+text) }
	}
	rounded := o.Rounded && e.Policy.Info().Plan.Rounded
	read := func(i int, group []engine.Completion) (completions []Completion) {
		offPolicy := rounded || sampling.Begun[i] != nil
		for _, c := range group {
			completions = append(completions, Completion{
				Text: openings[i] + c.Text, Ended: c.Ended, Paused: c.Paused, Prompt: prompts[i].Tokens,
				Drawn: Sample{Spans: []Span{{c.Tokens, true, c.LogProbs}}, OffPolicy: offPolicy},
			})
		}
		return completions
	}
	if o.Finished != nil {
		sampling.Finished = func(i int, group []engine.Completion) { o.Finished(i, read(i, group)) }
	}
	generated, err := e.Policy.Generate(ctx, prompts, sampling)

	completions := make([][]Completion, len(generated))
	for i, group := range generated {
		completions[i] = read(i, group)
	}
	return completions, err
}

// Converse implements Model. An episode's spans are its turns as they were sampled, and the replies between them.
func (e Encoder) Converse(ctx context.Context, requests []Request, o Options, answer func(Turn, Reply)) (
	episodes [][]Completion, waited time.Duration, err error,
) {
	var prompts []engine.Prompt
	var asked []int // the request of each prompt
	for i, r := range requests {
		tokens, unfit := e.Prompt(r.Question)
		episodes = append(episodes, slices.Repeat([]Completion{{Prompt: tokens, Err: unfit}}, len(r.Completions)))
		if unfit == nil {
			prompts, asked = append(prompts, engine.Prompt{Tokens: tokens, Completions: len(r.Completions), Seed: r.Seed}), append(asked, i)
		}
	}
	if len(prompts) == 0 {
		return episodes, 0, nil
	}
	waited, err = e.Policy.Converse(ctx, prompts, e.Sampling(o.MaxTokens, o.Temperature), func(drawn engine.Turn, reply func(engine.Reply)) {
		request := asked[drawn.Prompt]
		q, c := requests[request].Question, &episodes[request][drawn.Number]
		c.Ended, c.Drawn.Spans = drawn.Ended, append(c.Drawn.Spans, Span{drawn.Tokens, true, drawn.LogProbs})
		turn := Turn{Request: request, Episode: drawn.Number, Text: e.thinking(q).OpenThought + drawn.Text, Ended: drawn.Ended}
		if turn.Ended {
			turn.Text, turn.Calls = e.readTurn(q, turn.Text)
		}
		answer(turn, func(played *transcript.Turn) bool {
			next := e.readReplies(q, c, played, drawn.Room)
			reply(next)
			return !next.Over
		})
	})
	return episodes, waited, err
}

// readReplies adds the replies to a turn to its episode, or cuts the episode off if there is no room for them.
func (e Encoder) readReplies(q tasks.Question, c *Completion, played *transcript.Turn, room int) engine.Reply {
	if played == nil {
		return engine.Reply{Over: true}
	}
	tokens, err := e.replies(q, *played)
	if c.Err, c.Ended = err, len(tokens) < room; err != nil || !c.Ended {
		return engine.Reply{Over: true}
	}
	c.Drawn.Spans = append(c.Drawn.Spans, Span{Tokens: tokens})
	return engine.Reply{Tokens: tokens}
}
