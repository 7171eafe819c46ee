// Package reward asks the user's own graders for rewards: a program that reads one JSON request
// a line and writes one reply a line, Python functions written for TRL, or a model as judge.
package reward

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"starling/rollouts/tasks/endpoint"
)

// ErrBroken marks the failure of a grader that has never given a reply.
var ErrBroken = errors.New("does not work")

// A Question is what every request says of the question.
type Question struct {
	Prompt string         `json:"prompt"`
	Answer string         `json:"answer"`
	Row    map[string]any `json:"row"`
}

// A Request asks for one completion's reward.
type Request struct {
	ID         uint64 `json:"id"` // set by Score
	Completion string `json:"completion"`
	Extracted  string `json:"extracted"` // the completion's final answer
	Question
}

// A Group asks for the rewards of a question's completions together.
type Group struct {
	ID          uint64   `json:"id"` // set by ScoreGroup
	Completions []Member `json:"completions"`
	Question
	Messages []endpoint.Message `json:"messages"` // the prompt as a chat model is given it
	Round    int                `json:"round"`    // rounds done
	Rounds   int                `json:"rounds"`   // 0 if the run has no end
}

// A Member is one completion of a Group.
type Member struct {
	Completion string  `json:"completion"`
	Extracted  string  `json:"extracted"`
	Ended      bool    `json:"ended"`
	Tokens     []int32 `json:"tokens"` // null where there is no model
}

// A Reply is the judgement of one completion. Its numbers are finite.
type Reply struct {
	Skip   bool // it has no reward
	Reward float64
	Parts  map[string]float64
}

// A failure is a program's own word that it could not score a request. The program is still in step.
type failure string

func (f failure) Error() string { return string(f) }

// replyObject holds every field that a reply may have.
type replyObject struct {
	ID      *uint64
	Reward  json.RawMessage
	Parts   json.RawMessage
	Rewards json.RawMessage
	Error   json.RawMessage
}

// readObject gives an empty object for a line that is none.
func readObject(line []byte, id uint64) (object replyObject, err error) {
	_ = json.Unmarshal(line, &object) // a bare number or list is read by the caller
	var said string
	switch {
	case object.ID != nil && *object.ID != id:
		err = fmt.Errorf("it answered request %d in place of %d; write one line for each request", *object.ID, id)
	case object.Reward == nil && object.Parts == nil && object.Rewards == nil && json.Unmarshal(object.Error, &said) == nil:
		const longest = 4096 // the end of a traceback says the most
		err = failure(said[max(0, len(said)-longest):])
	}
	return object, err
}

// parseReply accepts a number, null, or an object with one of them as "reward".
// The object may name "parts", whose sum is the reward if it gives none.
func parseReply(line []byte, id uint64) (Reply, error) {
	object, err := readObject(line, id)
	if err != nil {
		return Reply{}, err
	}
	value := line
	if object.Reward != nil {
		value = object.Reward
	}
	parts, sum, whole := parseParts(object.Parts)
	var reward *float64
	switch {
	case object.Reward == nil && whole:
		reward = &sum
	case json.Unmarshal(value, &reward) != nil:
		return Reply{}, fmt.Errorf(`it wrote %.80q, not {"reward": a number or null} or {"parts": {"name": a number}}; `+
			"print anything else to standard error", line)
	case reward == nil:
		return Reply{Skip: true}, nil
	}
	return Reply{Reward: *reward, Parts: parts}, nil
}

// parseGroupReply accepts a list with a reply for each completion, bare or as an object's "rewards".
func parseGroupReply(line []byte, id uint64, size int) ([]Reply, error) {
	object, err := readObject(line, id)
	if err != nil {
		return nil, err
	}
	value := line
	if object.Rewards != nil {
		value = object.Rewards
	}
	var list []json.RawMessage
	if json.Unmarshal(value, &list) != nil || len(list) != size {
		return nil, fmt.Errorf(`it wrote %.80q, not {"rewards": a list of %d, one for each completion}; `+
			"print anything else to standard error", line, size)
	}
	replies := make([]Reply, size)
	for i, item := range list {
		if replies[i], err = parseReply(item, id); err != nil {
			return nil, err
		}
	}
	return replies, nil
}

// parseParts keeps an object's numbers, and its booleans as 1 and 0. A null is a
// part that does not apply. The sum stands for the whole only if nothing else was there.
func parseParts(object json.RawMessage) (parts map[string]float64, sum float64, whole bool) {
	var values map[string]any
	if json.Unmarshal(object, &values) != nil {
		return nil, 0, false
	}
	parts, whole = map[string]float64{}, true
	for _, name := range slices.Sorted(maps.Keys(values)) { // in order, so that rounding never varies
		switch value := values[name].(type) {
		case float64:
			parts[name] = value
		case bool:
			parts[name] = 0
			if value {
				parts[name] = 1
			}
		case nil:
		default:
			whole = false
		}
		sum += parts[name]
	}
	return parts, sum, whole && len(parts) > 0 && !math.IsInf(sum, 0)
}
