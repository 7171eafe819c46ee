package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"starling/engine/internal/model"
	"starling/engine/internal/tokenizer"
)

// A Prompt asks for some completions. Their random draws depend on Seed, the
// completion's number and the position, and not on what else is in the batch.
type Prompt struct {
	Tokens      []int32
	Completions int
	Seed        uint64
}

// Sampling says how completions are drawn. Nothing else shapes them: a model's
// own top-k, top-p and repetition penalty are ignored, as training requires.
type Sampling struct {
	MaxTokens     int
	Temperature   float64 // zero is greedy
	StopAtNewline bool    // a token that holds a line break ends a completion too
	IgnoreEnd     bool    // no token ends a completion
	// Stream, if set, receives text as it is made, in whole characters. It must not call the policy.
	Stream func(prompt, completion int, text string)
	// Ended, if set, receives each completion that ends by itself, while others go on. It must not
	// call the policy. If memory runs out the batch starts again, and a completion may come twice.
	Ended func(prompt, completion int, text string)
	// Finished is like Ended, for each prompt whose last completion has ended or been cut off.
	Finished func(prompt int, completions []Completion)

	// Rounded draws from an 8-bit copy of the weights, if the policy's plan has one. That is faster, and
	// an update corrects for it if it is given [Group.Drawn].
	Rounded bool
	// Batch is the most completions in one decode step, or zero for as many as fit. Prompts start in order.
	Batch int
	// Pause, if set, is told after each step how many completions it advanced, and how many prompts have
	// no completion left to finish. When it says true, Generate returns. It must not call the policy.
	Pause func(batch, finished int) bool
	// Begun holds, for the first prompts, what an earlier Generate returned. Its paused completions go on
	// under the present weights. Only their Tokens and LogProbs are read.
	Begun [][]Completion
	// Lengths, by prompt and completion, ends each after so many tokens at the latest. It is for benchmarks.
	Lengths [][]int
}

// A Completion is one sampled answer.
type Completion struct {
	Tokens   []int32   // as sampled, with the token that ended it, if one did
	LogProbs []float32 // at the sampling temperature
	Text     string    // up to what ended it
	Ended    bool      // false if MaxTokens or the context cut it off
	Paused   bool      // Sampling.Pause left it unfinished, or not yet begun
}

// Generate samples completions for any number of prompts, and returns them by prompt.
func (p *Policy) Generate(ctx context.Context, prompts []Prompt, s Sampling) ([][]Completion, error) {
	if err := checkSampling(s.MaxTokens, s.Temperature); err != nil {
		return nil, err
	}
	b := &drafts{policy: p, prompts: prompts, Sampling: s, ends: p.tokenizer.EndTokens()}
	for i, prompt := range prompts {
		if err := b.check(i); err != nil {
			return nil, err
		}
		b.all = append(b.all, make([]draft, max(prompt.Completions, 0)))
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.retry(func() error { return b.run(ctx) }); err != nil {
		return nil, err
	}

	completions := make([][]Completion, len(prompts))
	for i, group := range b.all {
		for j, d := range group {
			if text := d.unstreamed(len(d.bytes), !d.Paused); s.Stream != nil && text != "" {
				s.Stream(i, j, text)
			}
		}
		completions[i] = b.completions(i)
	}
	return completions, nil
}

// completions returns a prompt's drafts as they stand.
func (b *drafts) completions(prompt int) (completions []Completion) {
	for _, d := range b.all[prompt] {
		d.Text = tokenizer.ValidText(d.bytes)
		completions = append(completions, d.Completion)
	}
	return completions
}

// drafts are the completions of one call to Generate.
type drafts struct {
	Sampling
	policy  *Policy
	prompts []Prompt
	ends    []int32

	all      [][]draft // by prompt
	taken    int       // tokens in this step
	finished int       // prompts
}

// nth is a prompt's part of an optional list.
func nth[T any](byPrompt [][]T, i int) []T {
	if i < len(byPrompt) {
		return byPrompt[i]
	}
	return nil
}

func (b *drafts) check(i int) error {
	begun, lengths, size := nth(b.Begun, i), nth(b.Lengths, i), b.prompts[i].Completions
	if begun != nil && len(begun) != size || lengths != nil && len(lengths) != size {
		return fmt.Errorf("prompt %d's Begun and Lengths must be nil, or one for each of its %d completions", i, size)
	}
	unknown := func(token int32) bool { return token < 0 || int(token) >= b.policy.config.Vocabulary }
	for _, c := range begun {
		if len(c.LogProbs) != len(c.Tokens) || slices.ContainsFunc(c.Tokens, unknown) {
			return errors.New("a begun completion needs tokens of this model, and a log-probability for each")
		}
	}
	return nil
}

// run starts from the prompts each time that it is called.
func (b *drafts) run(ctx context.Context) error {
	b.finished = 0
	requests := make([]*model.Request, len(b.prompts))
	for i := range requests {
		requests[i] = b.start(i)
	}
	g, err := b.policy.model.Begin(requests, model.Manner{Batch: b.Batch, Rounded: b.Rounded})
	for err == nil && !g.Idle() {
		b.taken = 0
		if err = g.Step(ctx); err == nil && b.Pause != nil && b.taken > 0 && b.Pause(b.taken, b.finished) {
			break
		}
	}
	return err
}

// start takes a prompt's drafts as far as they had begun, and asks for the rest.
func (b *drafts) start(i int) *model.Request {
	prompt, group := b.prompts[i], b.all[i]
	r := prompt.request(b.MaxTokens, b.Temperature, func(j int, token int32, logProb float32) bool {
		return b.take(i, j, token, logProb)
	})
	for j := range group {
		group[j] = draft{Completion: Completion{Paused: true}, streamed: group[j].streamed}
	}
	if nth(b.Begun, i) != nil {
		r.Resume = []model.Begun{}
	}
	for j, begun := range nth(b.Begun, i) {
		d := &group[j]
		for at := 0; at < len(begun.Tokens) && d.Paused; at++ {
			b.add(i, j, begun.Tokens[at], begun.LogProbs[at])
		}
		if d.Paused {
			r.Resume = append(r.Resume, model.Begun{Number: j, Tokens: d.Tokens})
		}
	}
	return r
}

func (b *drafts) add(i, j int, token int32, logProb float32) {
	prompt, lengths, d := b.prompts[i], nth(b.Lengths, i), &b.all[i][j]
	d.add(token, logProb, b.policy.tokenizer.Piece(token), slices.Contains(b.ends, token), b.Sampling)
	d.Ended = d.Ended || lengths != nil && len(d.Tokens) >= lengths[j]
	d.Paused = !d.Ended && len(d.Tokens) < min(b.MaxTokens, b.policy.info.Context-len(prompt.Tokens))
	if !d.Paused && !slices.ContainsFunc(b.all[i], func(d draft) bool { return d.Paused }) {
		if b.finished++; b.Finished != nil {
			b.Finished(i, b.completions(i))
		}
	}
}

func (b *drafts) take(i, j int, token int32, logProb float32) (ended bool) {
	b.add(i, j, token, logProb)
	b.taken++
	d := &b.all[i][j]
	if b.Stream != nil {
		if text := d.unstreamed(len(d.bytes), false); text != "" {
			b.Stream(i, j, text)
		}
	}
	if d.Ended && b.Ended != nil {
		b.Ended(i, j, tokenizer.ValidText(d.bytes))
	}
	return d.Ended
}

func checkSampling(maxTokens int, temperature float64) error {
	if maxTokens < 1 || !(temperature >= 0) || math.IsInf(temperature, 0) {
		return fmt.Errorf("sampling needs at least one token and a temperature from zero up, not %d and %g", maxTokens, temperature)
	}
	return nil
}

func (p Prompt) request(maxTokens int, temperature float64, take func(int, int32, float32) bool) *model.Request {
	return &model.Request{
		Tokens: p.Tokens, Completions: p.Completions, Seed: p.Seed,
		MaxTokens: maxTokens, Temperature: float32(temperature), Take: take,
	}
}

// A draft is a completion under way.
type draft struct {
	Completion
	bytes    []byte
	streamed int // of the bytes
}

func (d *draft) add(token int32, logProb float32, piece []byte, isEnd bool, s Sampling) {
	d.Tokens, d.LogProbs = append(d.Tokens, token), append(d.LogProbs, logProb)
	line, _, broken := bytes.Cut(piece, []byte("\n"))
	switch {
	case s.IgnoreEnd:
	case isEnd:
		piece, d.Ended = nil, true
	case broken && s.StopAtNewline:
		piece, d.Ended = line, true
	}
	d.bytes = append(d.bytes, piece...)
}

// unstreamed returns the new text before byte `end`. Until the last call it holds back a character that a later
// token may finish.
func (d *draft) unstreamed(end int, last bool) string {
	from := min(d.streamed, end)
	to := from
	for to < end && (last || utf8.FullRune(d.bytes[to:end])) {
		_, size := utf8.DecodeRune(d.bytes[to:end])
		to += size
	}
	d.streamed = max(d.streamed, to)
	return tokenizer.ValidText(d.bytes[from:to])
}
