package openai

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"starling/node/internal/frame"
)

// A dialect writes a reply in the shape that its route has.
type dialect interface {
	whole() any
	news(c *choice) // queues the events for what a choice has gained, in a stream
	end(err error)  // queues the last events of a stream, which an error may have cut short
}

func (s *server) answer(ctx context.Context, w http.ResponseWriter, r *request, id string, model frame.Model) error {
	prompts, err := r.prompts(model)
	if err != nil {
		return err
	}
	settings, err := r.settings(model)
	if err != nil {
		return err
	}
	release, err := s.reserve(ctx, r, prompts, settings, model.Policy.Info())
	if err != nil {
		return err
	}
	defer release()
	p := newReply(r, id, model.Policy, prompts, settings)
	var d dialect = p
	if r.response != nil {
		d = newResponse(p)
	}
	if r.Stream {
		return p.stream(ctx, w, d)
	}
	if err := p.generate(ctx, func(*choice) error { return nil }); err != nil {
		return err
	}
	send(w, http.StatusOK, d.whole())
	return nil
}

// generate answers the prompts side by side. It calls gained for one choice at a time, and stops at the first error.
func (p *reply) generate(ctx context.Context, gained func(*choice) error) error {
	if err := p.echo(ctx); err != nil {
		return err
	}
	if p.settings.MaxTokens == 0 { // only the prompts were asked for
		var err error
		for i := 0; i < len(p.choices) && err == nil; i++ {
			p.choices[i].finish = "length"
			err = gained(&p.choices[i])
		}
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var answers sync.WaitGroup
	var taking sync.Mutex
	for choices := range slices.Chunk(p.choices, p.settings.Completions) {
		request := p.settings
		request.Tokens, request.StopAtNewline = choices[0].Tokens, choices[0].OneLine
		answers.Go(func() {
			for piece, err := range p.policy.Answer(ctx, request) {
				if err == nil {
					taking.Lock()
					p.add(&choices[piece.Completion], piece)
					err = gained(&choices[piece.Completion])
					taking.Unlock()
				}
				if err != nil {
					cancel(err)
					return
				}
			}
		})
	}
	answers.Wait()
	return context.Cause(ctx)
}

// echo starts each choice with its prompt, if that was asked for.
func (p *reply) echo(ctx context.Context) error {
	if !p.Echo {
		return nil
	}
	for choices := range slices.Chunk(p.choices, p.settings.Completions) {
		var tokens []scored
		if p.settings.LogProbs {
			pieces, err := p.policy.ScorePrompt(choices[0].Tokens, p.settings.Alternatives)
			if err := cmp.Or(err, context.Cause(ctx)); err != nil {
				return err
			}
			offset := 0
			for i, piece := range pieces {
				tokens = append(tokens, scored{Piece: piece, offset: offset, first: i == 0})
				offset += characters(piece.Token.Bytes)
			}
		}
		for i := range choices {
			choices[i].text.WriteString(choices[i].prompt.text)
			choices[i].tokens = slices.Clip(tokens)
		}
	}
	return nil
}

// queue adds a server-sent event to those that the stream has yet to send. Its name may be empty.
func (p *reply) queue(name string, data any) {
	if name != "" {
		fmt.Fprintf(&p.queued, "event: %s\n", name)
	}
	text, _ := json.Marshal(data) // its numbers are finite, and any raw JSON in it has been parsed
	fmt.Fprintf(&p.queued, "data: %s\n\n", text)
}

// stream sends server-sent events. The headers wait for the first, so that an early error still has its status.
func (p *reply) stream(ctx context.Context, w http.ResponseWriter, d dialect) error {
	started, control := false, http.NewResponseController(w)
	flush := func() error {
		if !started {
			started = true
			w.Header().Set("Content-Type", "text/event-stream")
			w.Header().Set("X-Accel-Buffering", "no") // for nginx
		}
		_ = control.SetWriteDeadline(time.Now().Add(writeTimeout)) // not every writer has one
		_, err := p.queued.WriteTo(w)
		return errors.Join(err, control.Flush())
	}
	err := p.generate(ctx, func(c *choice) error {
		if !p.hasNews(c) {
			return nil
		}
		d.news(c)
		return flush()
	})
	if err != nil && !started {
		return err
	}
	d.end(err)
	_ = flush() // it fails only if the client has left
	return nil
}
