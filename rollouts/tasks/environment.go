package tasks

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"starling/rollouts/tasks/internal/builtin"
	"starling/rollouts/tasks/internal/env"
	"starling/rollouts/tasks/kind"
)

// An Environment answers the policy through one episode. Its calls come one at a time, but other episodes run
// beside it. Each must return when ctx ends, which it does after Config.RewardTimeout.
//
// An error costs the episode, which is left out of training. A mistake of the policy's is no error: answer it with
// an observation. Episodes are shared only if the same actions always get the same observations.
type Environment interface {
	// Reset returns what the policy is shown after its Problem's Text, if anything, or [ErrEnvironmentFull].
	Reset(ctx context.Context) (opening string, err error)
	Step(ctx context.Context, action Action) (Observation, error)
	// Close is always called, even if Reset failed.
	Close()
}

// ErrEnvironmentFull asks for an episode to be begun again once others have ended.
var ErrEnvironmentFull = env.ErrFull

// A Tool is something that the policy may call.
type Tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Parameters  json.RawMessage `json:"parameters"` // the JSON Schema of its arguments
}

// An Action is a call of one of the problem's tools, or a turn that calls none. A model wrote it,
// perhaps a peer's: it is untrusted.
type Action struct {
	Text      string          // the turn, less any thought; empty in a call
	Tool      string          // empty unless it is a call
	Arguments json.RawMessage // a JSON object, which may not fit the tool's schema
}

// An Observation answers an [Action].
type Observation struct {
	Text   string
	Reward float64 // an episode earns the sum
	Done   bool
}

const (
	defaultTurns       = 8
	mostTurns          = 255
	defaultStepTimeout = 30 * time.Second
	episodeTokens      = 1024 // room for a user's episode
)

// rules are how a question's episodes are played.
type rules struct {
	tools []Tool
	open  func() Environment
	game  *builtin.Game // nil where the environment is the user's own
}

// limits bound an episode. A zero is the default.
type limits struct {
	turns   int
	timeout time.Duration // for each call of the user's own environment
}

// Interactive reports whether the question is answered in an [Episode]. Its completions are then a [transcript.Transcript] each.
func (q Question) Interactive() bool { return q.kind == kind.Game || q.kind == kind.Environment }

// Tools returns the tools that the model is shown, as a JSON list in OpenAI's form, or nil.
func (q Question) Tools() json.RawMessage {
	if q.tools == "" {
		return nil
	}
	return []byte(q.tools)
}

// withRules fails only if a tool's Parameters are not JSON.
func (q Question) withRules(r rules) (Question, error) {
	var list []string
	for _, tool := range r.tools {
		if tool.Parameters == nil {
			tool.Parameters = []byte(`{"type": "object", "properties": {}}`)
		}
		function, err := json.Marshal(tool)
		if err != nil || tool.Name == "" {
			return q, fmt.Errorf("the tool %q needs a Name, and Parameters that are JSON", tool.Name)
		}
		list = append(list, `{"type":"function","function":`+string(function)+"}")
	}
	if q.kind, q.rules = kind.Environment, &r; list != nil {
		q.tools = "[" + strings.Join(list, ",") + "]"
	}
	return q, nil
}

func (q Question) withGame(g *builtin.Game) Question {
	if g == nil {
		return q
	}
	r := rules{game: g, open: func() Environment { return game{g.Start()} }}
	for _, tool := range g.Tools {
		r.tools = append(r.tools, Tool(tool))
	}
	q, _ = q.withRules(r) // a built-in game's tools are sound
	q.kind = kind.Game
	return q
}

func (q Question) maxTurns() int {
	if g := q.rules.game; g != nil {
		return cmp.Or(q.limits.turns, g.Turns)
	}
	return cmp.Or(q.limits.turns, defaultTurns)
}

// game is a built-in Environment.
type game struct{ step builtin.Step }

func (game) Reset(context.Context) (string, error) { return "", nil }
func (game) Close()                                {}

func (g game) Step(_ context.Context, a Action) (Observation, error) {
	return Observation(g.step(env.Action(a))), nil
}

// guarded holds the user's own Environment to a time limit, and to answers that can be trained on.
type guarded struct {
	Environment
	timeout time.Duration
}

const longestObservation = 64 << 10

func (g guarded) Reset(ctx context.Context) (string, error) {
	o, err := g.call(ctx, func(ctx context.Context) (o Observation, err error) {
		o.Text, err = g.Environment.Reset(ctx)
		return o, err
	})
	return o.Text, err
}

func (g guarded) Step(ctx context.Context, a Action) (Observation, error) {
	return g.call(ctx, func(ctx context.Context) (Observation, error) { return g.Environment.Step(ctx, a) })
}

func (g guarded) call(ctx context.Context, call func(context.Context) (Observation, error)) (Observation, error) {
	o, err := env.Within(ctx, g.timeout, call)
	switch {
	case err != nil && ctx.Err() != nil:
		err = ctx.Err()
	case err != nil:
		err = fmt.Errorf("the environment failed: %w", err)
	case !finite(o.Reward):
		err = fmt.Errorf("the environment gave the reward %v, not a finite number", o.Reward)
	case len(o.Text) > longestObservation:
		err = fmt.Errorf("the environment gave an observation of %d bytes, and the limit is %d", len(o.Text), longestObservation)
	}
	o.Text = strings.ToValidUTF8(o.Text, "\uFFFD")
	return o, err
}
