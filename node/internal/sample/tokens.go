package sample

import (
	"starling/node/internal/group"
)

// A Span is a stretch of tokens with one origin: the policy, a peer, a hint or a tool.
type Span struct {
	Tokens   []int32
	Trained  bool      // false keeps it out of the loss
	LogProbs []float32 // that its tokens were drawn with; nil if this policy did not draw them
}

// A Sample is a completion in this policy's tokens, weighed by the rule.
type Sample struct {
	Spans     []Span
	Advantage float64
	OffPolicy bool // other weights than those to be trained drew some of it: rounded or earlier ones
}

// Len counts the tokens that are in the loss.
func (s Sample) Len() (n int) {
	for _, span := range s.Spans {
		if span.Trained {
			n += len(span.Tokens)
		}
	}
	return n
}

// Size counts all of a sample's tokens, trained on or not.
func (s Sample) Size() (n int) {
	for _, span := range s.Spans {
		n += len(span.Tokens)
	}
	return n
}

// logProb is that of all the tokens that the policy drew.
func (s Sample) logProb() (sum float64) {
	for _, span := range s.Spans {
		for _, logProb := range span.LogProbs {
			sum += float64(logProb)
		}
	}
	return sum
}

// Encoded is a group in this policy's tokens. One of the node's own has a sample for
// each completion; a foreign one may have lost some.
type Encoded struct {
	*group.Group
	Prompt  []int32
	Samples []Sample
}
