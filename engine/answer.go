package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"starling/engine/internal/grammar"
	"starling/engine/internal/model"
)

// A Request is a prompt with settings of its own, for [Policy.Answer].
type Request struct {
	Prompt
	MaxTokens   int     // fewer if the context is full sooner
	Temperature float64 // zero is greedy

	TopK int     // if positive, only so many of the likeliest tokens are drawn from
	TopP float64 // if between 0 and 1, only the fewest of those that hold so much of their probability
	// The penalties are taken from a token's logit once if the completion holds it, and for each time that it does.
	PresencePenalty, FrequencyPenalty float64
	Bias                              map[int32]float32 // added to tokens' logits

	Constraint *Constraint // if not nil, only it and MaxTokens end a completion

	Stop          []string // texts that end a completion, and are left out of it
	StopAtNewline bool     // as in [Sampling]
	IgnoreEnd     bool

	LogProbs     bool // fill in each Token's LogProb and Likeliest
	Alternatives int  // how many of the likeliest
}

// A Piece is the next token of one of a request's completions.
type Piece struct {
	Completion int
	Token      Token
	Likeliest  []Token
	// Text is what the completion has gained. It lags behind the tokens by whatever may yet become a
	// character or a stop string.
	Text  string
	Last  bool
	Ended bool // by an end token or a stop string, not by running out of room
}

// A Token is one that was drawn, or might have been.
type Token struct {
	ID      int32
	Bytes   []byte  // nil for a control token; not to be changed
	LogProb float32 // the model's own: before the temperature, and all else that shapes a draw
}

// Answer yields a request's completions token by token. Concurrent requests share one batch, which each joins and
// leaves by itself; one whose loop or ctx ends gives up its place. Nothing waits for a slow reader.
//
// The batch takes turns with other calls on the device. So an answer comes from one set of weights, and changes
// no bit of what Generate, Score and Update compute.
func (p *Policy) Answer(ctx context.Context, r Request) iter.Seq2[Piece, error] {
	return func(yield func(Piece, error) bool) {
		j, err := p.newJob(r)
		if err != nil {
			yield(Piece{}, err)
			return
		}
		defer j.over.Store(true)
		if p.queue.push(j) {
			go p.serve()
		}
		for unfinished := r.Completions; unfinished > 0; {
			pieces, err := j.receive(ctx)
			for _, piece := range pieces {
				if piece.Last {
					unfinished--
				}
				if !yield(piece, nil) {
					return
				}
			}
			if err != nil && unfinished > 0 {
				yield(Piece{}, err)
				return
			}
		}
	}
}

// A job is a request under way. The batch writes its drafts, and the caller reads its pieces.
type job struct {
	Request
	policy  *Policy
	request *model.Request
	ends    []int32
	drafts  []draft
	sampler sampler
	over    atomic.Bool // the caller reads no more

	arrived chan struct{} // holds one signal
	mu      sync.Mutex
	pieces  []Piece
	err     error
}

// newJob refuses here whatever would fail a whole batch.
func (p *Policy) newJob(r Request) (*job, error) {
	for token := range r.Bias {
		if p.lacks(token) {
			return nil, fmt.Errorf("%w: token %d cannot be biased, in a vocabulary of %d",
				ErrBadRequest, token, p.config.Vocabulary)
		}
	}
	switch err := checkSampling(r.MaxTokens, r.Temperature); {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrBadRequest, err)
	case len(r.Tokens) == 0 || r.Completions < 1 || slices.Contains(r.Stop, ""):
		return nil, fmt.Errorf("%w: it has an empty prompt or stop string, or asks for no completion", ErrBadRequest)
	case r.Constraint != nil && (len(r.Stop) > 0 || r.IgnoreEnd):
		return nil, fmt.Errorf("%w: stop strings and ignore_eos would break the JSON that it asks for", ErrBadRequest)
	case slices.ContainsFunc(r.Tokens, p.lacks):
		return nil, fmt.Errorf("%w: the prompt has a token outside the vocabulary of %d", ErrBadRequest, p.config.Vocabulary)
	case len(r.Tokens) >= p.info.Context:
		return nil, fmt.Errorf("%w: the prompt has %d tokens, and the context holds %d with the answer",
			ErrTooLong, len(r.Tokens), p.info.Context)
	}
	r.MaxTokens = min(r.MaxTokens, p.info.Context-len(r.Tokens))
	r.StopAtNewline = r.StopAtNewline && r.Constraint == nil
	j := &job{
		Request: r, policy: p, ends: p.tokenizer.EndTokens(),
		drafts: make([]draft, r.Completions), arrived: make(chan struct{}, 1),
	}
	j.request = r.request(r.MaxTokens, r.Temperature, j.take)
	j.sampler = newSampler(r)
	if r.Constraint != nil {
		machine, err := p.machine(*r.Constraint)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrBadRequest, err)
		}
		j.sampler.machine, j.sampler.states = machine, slices.Repeat([]*grammar.State{machine.Start()}, r.Completions)
	}
	if j.sampler.needed() {
		j.request.Shape = func(completion int, logits []float32) {
			j.sampler.shape(completion, logits, j.drafts[completion].Tokens)
		}
	}
	return j, nil
}

// ErrBadRequest is wrapped when a [Request] asks for what cannot be done.
var ErrBadRequest = errors.New("the request is not valid")

func (j *job) take(completion int, token int32, logProb float32) (over bool) {
	if j.over.Load() {
		return true
	}
	d, bytesOf := &j.drafts[completion], j.policy.tokenizer.Piece
	text, isEnd := bytesOf(token), slices.Contains(j.ends, token)
	stuck := !j.sampler.follow(completion, text, isEnd)
	if stuck { // no token could go on, so the completion is cut off as if for length
		text, isEnd = nil, false
	}
	d.add(token, logProb, text, isEnd, Sampling{StopAtNewline: j.StopAtNewline, IgnoreEnd: j.IgnoreEnd})
	end, stopped := stopAt(d.bytes, d.streamed, j.Stop)
	piece := Piece{Completion: completion, Token: Token{ID: token, Bytes: bytesOf(token)}, Ended: d.Ended || stopped}
	piece.Last = piece.Ended || stuck || len(d.Tokens) == j.MaxTokens
	if piece.Last && !stopped {
		end = len(d.bytes)
	}
	piece.Text = d.unstreamed(end, piece.Last)
	if j.LogProbs {
		j.policy.score(&piece, j.sampler.seen[completion], j.Alternatives)
	}
	if piece.Last {
		j.sampler.seen[completion] = distribution{} // a row of logits, which a slow reader must not keep alive
	}
	j.send(func() { j.pieces = append(j.pieces, piece) })
	return piece.Last
}

// stopAt returns where the first stop string starts in text[from:] or, if it holds none, where one might be starting.
func stopAt(text []byte, from int, stops []string) (at int, stopped bool) {
	at = len(text)
	for _, stop := range stops {
		if i := bytes.Index(text[from:], []byte(stop)); i >= 0 {
			at, stopped = min(at, from+i), true
		}
	}
	for i := from; i < at && !stopped; i++ {
		if slices.ContainsFunc(stops, func(stop string) bool { return bytes.HasPrefix([]byte(stop), text[i:]) }) {
			return i, false
		}
	}
	return at, stopped
}

func (j *job) send(change func()) {
	j.mu.Lock()
	change()
	j.mu.Unlock()
	select {
	case j.arrived <- struct{}{}:
	default:
	}
}

func (j *job) receive(ctx context.Context) (pieces []Piece, err error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-j.arrived:
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	pieces, j.pieces = j.pieces, nil
	return pieces, j.err
}
