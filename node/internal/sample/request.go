package sample

import (
	"encoding/json"
	"slices"

	"starling/engine"
	"starling/rollouts/tasks"
)

// A Request asks for some completions of a question. One that outlasts its round goes into checkpoints.
type Request struct {
	Question    tasks.Question `json:"-"`
	Ref         string         `json:"ref"`
	Seed        uint64         `json:"seed,string"`
	MaxTokens   int            `json:"max_tokens"` // the limit that it was begun under
	Completions []Begun        `json:"completions"`
}

// Begun is a completion so far. It keeps the log-probabilities that it was drawn with, whatever the weights are now.
type Begun struct {
	Tokens   []int32      `json:"tokens"`
	LogProbs []float32    `json:"logprobs"`
	Grade    *tasks.Grade `json:"grade,omitempty"` // once it is over, so that the user's reward sees it once

	verdict *verdict // if it was written ahead. After a restart it is graded again
}

// NewRequest asks for so many completions, none of which has begun.
func NewRequest(q tasks.Question, completions int, seed uint64) Request {
	return Request{Question: q, Ref: q.Ref, Seed: seed, Completions: make([]Begun, completions)}
}

// begun returns the completions so far as the engine takes them, or nil if none has a token.
func (r Request) begun() (begun []engine.Completion) {
	if slices.ContainsFunc(r.Completions, func(c Begun) bool { return len(c.Tokens) > 0 }) {
		for _, c := range r.Completions {
			begun = append(begun, engine.Completion{Tokens: c.Tokens, LogProbs: c.LogProbs})
		}
	}
	return begun
}

// rest returns the request that would finish paused completions, unless none of them has begun.
func (r Request) rest(paused []Completion, maxTokens int) (_ Request, begun bool) {
	r.MaxTokens, r.Completions = maxTokens, nil
	for _, c := range paused {
		soFar := Begun{Tokens: c.tokens(), LogProbs: c.Drawn.Spans[0].LogProbs}
		if c.Paused {
			soFar.verdict = c.verdict
		} else if c.Err == nil {
			soFar.Grade = &c.Grade
		}
		r.Completions = append(r.Completions, soFar)
	}
	_, err := json.Marshal(r) // a number that is not finite would make every checkpoint fail
	return r, err == nil && r.begun() != nil
}
