// Package sample turns questions into scored groups. It works in text, through a [Model], so
// anything that can write an answer may stand in for a policy. [Encoder] is the Model of a local one, and [Remote] of a server's.
package sample

import (
	"context"
	"errors"
	"time"

	"starling/rollouts/tasks"
	"starling/rollouts/tasks/transcript"
)

// ErrUnfit is wrapped by errors about a question that a model cannot be asked.
var ErrUnfit = errors.New("the model cannot take a question")

// A Model writes completions. Both ways of asking return them by request.
type Model interface {
	// Check returns an error that matches [ErrUnfit] if the model cannot be asked a question.
	Check(tasks.Question) error
	// Complete answers questions of one turn. Any completions that it failed to write have an Err, and come last.
	Complete(context.Context, []Request, Options) ([][]Completion, error)
	// Converse plays episodes that have opened, and gives each turn to answer. It also returns
	// how long it waited for replies with nothing else to write.
	Converse(ctx context.Context, requests []Request, o Options, answer func(Turn, Reply)) ([][]Completion, time.Duration, error)
}

// Options say how a model writes.
type Options struct {
	MaxTokens   int
	Temperature float64 // 0 is greedy
	Rounded     bool    // a policy may draw from the 8-bit copy of its weights

	// Enough, if not zero, is how many requests must be finished. A policy may leave the others paused.
	Enough int
	// Ended, if set, is told of each completion that ends by itself, while others go on. It may be told twice.
	Ended func(request, completion int, text string)
	// Finished is like Ended, for each request whose last completion has ended or been cut off.
	Finished func(request int, completions []Completion)
}

// A Completion is one answer. Its text starts with any thought that its prompt opened,
// so that it reads the same to every node.
type Completion struct {
	Text   string
	Ended  bool // false if it was cut off
	Paused bool // it is unfinished, and may go on in a later request
	tasks.Grade
	Err error // why it has no grade

	// A policy also gives the tokens that it read and drew.
	Prompt []int32
	Drawn  Sample

	opened  *tasks.Question // an episode's question, with the opening that its environment gave
	verdict *verdict
}

// tokens returns what a policy drew for a completion of one turn, or nil.
func (c Completion) tokens() []int32 {
	if len(c.Drawn.Spans) == 0 {
		return nil
	}
	return c.Drawn.Spans[0].Tokens
}

// A Turn is what a model wrote in one episode of a request.
type Turn struct {
	Request, Episode int
	Text             string
	Calls            []string // to tools
	Ended            bool     // false if it was cut off
}

// A Reply takes a turn as the environment played it, or nil to end the episode. It reports
// whether the episode goes on. It must be called once, from any goroutine.
type Reply func(played *transcript.Turn) (goesOn bool)
