package openai

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"starling/engine"
	"starling/node/internal/api"
)

// Limits on a request.
const (
	maxRequests     = 256 // that are answered or waiting at once
	maxBody         = 1 << 20
	maxChoices      = 128
	maxTotalTokens  = 1 << 17 // that its choices may hold together
	maxStops        = 16
	maxStopBytes    = 256
	maxAlternatives = 20

	readTimeout = 10 * time.Second // for a body
)

// What a request may come to hold in memory, in bytes.
const (
	bytesPerBodyByte   = 32      // once it is parsed, put through the chat template and tokenized
	bytesPerToken      = 256     // until the client has read it
	bytesPerConstraint = 4 << 20 // for its rules, and the automaton that follows them
	// A log-probability is a few numbers while it waits for a stream, and JSON as well in a whole reply.
	bytesPerStreamedLogProb, bytesPerWrittenLogProb = 64, 512
)

// limits bound the server's memory. The engine never waits for a slow client, so a request first reserves room
// for the longest answer that it could get, and waits its turn if that room is taken.
type limits struct {
	places          chan struct{}
	bodies, answers budget // apart, so that requests which hold a body and wait cannot leave no room for an answer
}

type budget struct {
	*semaphore.Weighted
	size int64
}

func newLimits(buffers int64) *limits {
	of := func(size int64) budget { return budget{semaphore.NewWeighted(size), size} }
	return &limits{places: make(chan struct{}, maxRequests), bodies: of(buffers / 4), answers: of(buffers / 4 * 3)}
}

// admit reads a request's body once there is room for it. Call leave when the request is over.
func (l *limits) admit(w http.ResponseWriter, r *http.Request) (body []byte, leave func(), err error) {
	tooLarge := &api.Fault{Status: http.StatusRequestEntityTooLarge, Message: fmt.Sprintf("the body is over %d MiB", maxBody>>20)}
	length := r.ContentLength
	if length > maxBody {
		return nil, nil, tooLarge
	} else if length < 0 { // it is not known yet
		length = maxBody
	}
	select {
	case l.places <- struct{}{}:
	default:
		w.Header().Set("Retry-After", "1")
		return nil, nil, &api.Fault{
			Status: http.StatusTooManyRequests, Code: "rate_limit_exceeded",
			Message: fmt.Sprintf("%d requests are being answered or waiting; try again in a moment", maxRequests),
		}
	}
	held := min(length*bytesPerBodyByte, l.bodies.size) // the largest go one at a time
	if err := l.bodies.Acquire(r.Context(), held); err != nil {
		<-l.places
		return nil, nil, err
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(readTimeout)) // not every writer has one
	body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	needed := min(int64(len(body))*bytesPerBodyByte, held)
	l.bodies.Release(held - needed)
	leave = func() {
		l.bodies.Release(needed)
		<-l.places
	}
	if err == nil {
		return body, leave, nil
	}
	leave()
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, nil, tooLarge
	}
	return nil, nil, invalid("", "reading the body: %v", err)
}

// reserve waits until there is room for the longest answer to a request. Call release once it is written.
func (l *limits) reserve(ctx context.Context, r *request, prompts []prompt, s engine.Request, model engine.Info) (release func(), err error) {
	choices := len(prompts) * s.Completions
	tokens, echoed := choices*min(s.MaxTokens, model.Context), 0
	for _, p := range prompts {
		if r.Echo {
			echoed += s.Completions * len(p.Tokens)
		}
	}
	if choices > maxChoices || tokens > maxTotalTokens {
		return nil, invalid("n", "a request may ask for %d choices, and for %d tokens in all", maxChoices, maxTotalTokens)
	}
	tokens += echoed
	if !r.Stream && tokens*s.Alternatives > maxTotalTokens {
		return nil, invalid("top_logprobs", "a reply may hold %d alternatives in all: ask for fewer tokens, or stream", maxTotalTokens)
	}
	need := int64(tokens) * bytesPerToken
	if s.Constraint != nil {
		need += int64(len(prompts)) * bytesPerConstraint
	}
	if s.LogProbs {
		each := int64(bytesPerWrittenLogProb)
		if r.Stream && !r.Echo {
			each = bytesPerStreamedLogProb
		}
		const logitBytes = 4
		need += int64(tokens)*int64(1+s.Alternatives)*each + int64(choices*model.Vocabulary)*logitBytes
	}
	if need > l.answers.size {
		return nil, invalid("max_tokens", "the answer could take %d MB, and the server has %d MB for answers, or more if its "+
			"--max-memory is raised: ask for fewer choices, tokens or log-probabilities", need/1e6+1, l.answers.size/1e6)
	}
	if l.answers.Acquire(ctx, need) != nil {
		return nil, context.Cause(ctx)
	}
	return func() { l.answers.Release(need) }, nil
}
