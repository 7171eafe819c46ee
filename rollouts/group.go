// Package rollouts defines the group, which is all that nodes exchange: a
// question with the completions that one node sampled for it. The package
// signs, addresses, decodes, stores and pools groups. It does not judge them:
// all that a group says is its author's claim.
package rollouts

import (
	"errors"
	"fmt"
	"math"
	"time"
)

const (
	// MaxSize is the most bytes that an encoded group may have.
	MaxSize = 256 << 10
	// MaxCompletions is the most completions that a group may have.
	MaxCompletions = 64

	maxItems = 256 // messages in a question, or extensions
	maxName  = 256 // bytes in a swarm ID, a model's name or a reference
)

// The reasons for which a group is refused. Errors from Sign and Decode match one of them.
var (
	ErrTooLarge  = errors.New("group is too large")
	ErrMalformed = errors.New("malformed group")
	ErrVersion   = errors.New("unknown group format")
	ErrSignature = errors.New("group is not signed by its author")
)

// A Group is a question with its completions.
type Group struct {
	Swarm       string       `json:"swarm"` // the swarm's ID; empty from a lone node
	Time        time.Time    `json:"time"`  // by the author's clock, to the millisecond
	Model       string       `json:"model"`
	Round       int          `json:"round"`
	Question    Question     `json:"question"`
	Completions []Completion `json:"completions"`
	// Episodes says that each completion's text is the transcript of an episode, as JSON. Such a
	// group has version 2 of the format, which nodes that know only version 1 ignore.
	Episodes bool `json:"episodes,omitempty"`
	// Extensions are signed with the rest. A node carries those it does not know, unread.
	Extensions map[string][]byte `json:"extensions,omitempty"`
}

// A Question says what was asked. A receiver rebuilds it from Ref; the other
// fields are for people, and for nodes that accept questions from their peers.
type Question struct {
	Ref      string    `json:"ref"`
	Messages []Message `json:"messages"`
	Answer   string    `json:"answer" cbor:"answer,omitempty"` // may be empty
}

// A Message is one turn of a question. It is the same type as tasks.Message.
type Message = struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// A Completion is one sampled answer.
type Completion struct {
	Text    string  `json:"text"`
	Ended   bool    `json:"ended"` // by itself, not at the token limit
	Reward  float64 `json:"reward"`
	LogProb float64 `json:"logprob"` // summed over the author's tokens
}

// validate checks the limits that hold for every group, made or received.
func (g *Group) validate() error {
	switch n := len(g.Completions); {
	case n < 1 || n > MaxCompletions:
		return fmt.Errorf("it has %d completions, and must have 1 to %d", n, MaxCompletions)
	case g.Question.Ref == "":
		return errors.New("its question has no reference")
	case max(len(g.Swarm), len(g.Model), len(g.Question.Ref)) > maxName:
		return fmt.Errorf("its swarm, model and reference may have %d bytes each", maxName)
	case max(len(g.Question.Messages), len(g.Extensions)) > maxItems:
		return fmt.Errorf("it may have %d messages and %[1]d extensions", maxItems)
	case g.Round < 0:
		return errors.New("its round is negative")
	case g.Time.UTC().Year() < 1 || g.Time.UTC().Year() > 9999:
		return errors.New("its time is outside the years 1 to 9999")
	}
	for i, c := range g.Completions {
		if !finite(c.Reward) || !finite(c.LogProb) {
			return fmt.Errorf("completion %d has a reward or log-probability that is not finite", i+1)
		}
	}
	return nil
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }
