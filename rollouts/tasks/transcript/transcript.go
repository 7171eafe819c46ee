// Package transcript records what a policy wrote: a completion or, in an episode, each turn and its replies.
package transcript

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Reasons why a transcript cannot be replayed, beside the environment's own failures.
var (
	ErrNotReplayed  = errors.New("the episode does not replay as it was told")
	ErrTooManyTurns = errors.New("the episode has more turns than are allowed here")
)

// A Message is one turn of a chat. It is an alias of an unnamed type, and so the same type as
// the messages of packages engine and rollouts, which this one may not import.
type Message = struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// A Completion is one of a group's, to be graded.
type Completion struct {
	Text   string
	Ended  bool    // by itself, and not at a limit
	Tokens []int32 // as sampled; nil if another node's model wrote it
}

// A Transcript is an episode in no model's own form. As JSON it is the text of the episode's completion.
type Transcript struct {
	Opening string `json:"opening,omitempty"` // what the environment added to the question
	Turns   []Turn `json:"turns"`
}

// A Turn is what the policy wrote, and what it was told.
type Turn struct {
	Text string `json:"text"`
	// Calls are each {"name": …, "arguments": {…}} or, if malformed, as they were written.
	Calls []string `json:"calls,omitempty"`
	// Replies has one for each call, or else one for the text. A turn that was cut off has none.
	Replies []string `json:"replies,omitempty"`
}

// Read reads the completion of an episode.
func Read(completion string) (t Transcript, err error) {
	if err := json.Unmarshal([]byte(completion), &t); err != nil {
		return t, fmt.Errorf("the completion is not an episode's transcript: %w", err)
	}
	return t, nil
}

// Completion is the inverse of [Read].
func (t Transcript) Completion() string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(t) // it holds only strings
	return strings.TrimSuffix(text.String(), "\n")
}

// Messages returns the whole episode as a chat.
func (t Transcript) Messages() (messages []Message) {
	if t.Opening != "" {
		messages = append(messages, Message{"user", t.Opening})
	}
	for _, turn := range t.Turns {
		written, replies := turn.Messages()
		messages = append(append(messages, written...), replies...)
	}
	return messages
}

// Messages returns the assistant's message with a "tool_call" for each call, and then the replies: from
// a "tool" to each call, or else from the user.
func (t Turn) Messages() (written, replies []Message) {
	written, replier := []Message{{"assistant", t.Text}}, "user"
	for _, call := range t.Calls {
		written, replier = append(written, Message{"tool_call", call}), "tool"
	}
	for _, reply := range t.Replies {
		replies = append(replies, Message{replier, reply})
	}
	return written, replies
}

// Equal reports whether two transcripts tell the same episode.
func (t Transcript) Equal(other Transcript) bool {
	return t.Opening == other.Opening && slices.EqualFunc(t.Turns, other.Turns, func(a, b Turn) bool {
		return a.Text == b.Text && slices.Equal(a.Calls, b.Calls) && slices.Equal(a.Replies, b.Replies)
	})
}
