// Package env holds the words that the built-in games and the OpenEnv client share. Package tasks explains them.
package env

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// ErrFull says that an environment has no room for one more episode just now.
var ErrFull = errors.New("the environment has no room for another episode")

// A Tool is something that the policy may call.
type Tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Parameters  json.RawMessage `json:"parameters"`
}

// An Action is the policy's words, or one of its calls.
type Action struct {
	Text      string
	Tool      string
	Arguments json.RawMessage
}

// An Observation answers an Action.
type Observation struct {
	Text   string
	Reward float64
	Done   bool
}

// Within holds one call of the user's own program to its time limit. If it is late, the error cannot be taken for the caller's own deadline.
func Within[T any](ctx context.Context, limit time.Duration, call func(context.Context) (T, error)) (T, error) {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	result, err := call(limited)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		err = fmt.Errorf("it gave no answer within %s; --reward-timeout sets that limit", limit)
	}
	return result, err
}
