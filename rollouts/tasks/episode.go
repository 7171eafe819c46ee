package tasks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"starling/rollouts/tasks/internal/verify"
	"starling/rollouts/tasks/transcript"
)

// An Episode is one try at an interactive question. It is not safe for concurrent use.
type Episode struct {
	Question   Question // with the environment's opening
	Transcript transcript.Transcript
	Reward     float64 // so far
	Over       bool    // the environment is done, or the turns are used up

	environment Environment
	actions     []Action // that reached it
}

// Begin starts an episode, which must be closed. If the environment is full, the error
// matches [ErrEnvironmentFull]: at once or, with wait, if it stays so for Config.RewardTimeout.
func (q Question) Begin(ctx context.Context, wait bool) (*Episode, error) {
	if !q.Interactive() {
		return nil, fmt.Errorf("the questions of %s take one turn, and have no environment", q.Source)
	}
	timeout, start := cmp.Or(q.limits.timeout, defaultStepTimeout), time.Now()
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		environment := q.rules.open()
		if q.RunsCommand() {
			environment = guarded{environment, timeout}
		}
		opening, err := environment.Reset(ctx)
		if err == nil {
			return &Episode{Question: q.opened(opening), Transcript: transcript.Transcript{Opening: opening}, environment: environment}, nil
		}
		environment.Close()
		if !wait || !errors.Is(err, ErrEnvironmentFull) || time.Since(start) >= timeout {
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
	}
}

// Opening returns what the environment added to the question of an [Episode].
func (q Question) Opening() string { return q.opening }

func (q Question) opened(opening string) Question {
	if q.opening == "" && opening != "" {
		q.opening, q.turns = opening, []Message{{"user", strings.TrimSpace(q.Text() + "\n\n" + opening)}}
	}
	return q
}

// Close frees the environment. It may be called again.
func (e *Episode) Close() {
	if e.environment != nil {
		e.environment.Close()
		e.environment = nil
	}
}

// mostCalls bounds the work that one turn can ask of an environment.
const mostCalls = 16

// Act plays a turn, and returns it with its replies. After an error the episode has no reward, and must be left out.
func (e *Episode) Act(ctx context.Context, text string, calls []string) (transcript.Turn, error) {
	if e.Over || e.environment == nil {
		return transcript.Turn{}, errors.New("the episode is over")
	}
	turn := transcript.Turn{Text: text, Calls: calls}
	for i := range max(len(calls), 1) {
		action, reply := Action{Text: strings.TrimSpace(verify.AfterThought(text))}, ""
		switch {
		case e.Over:
			reply = "Error: the episode is over."
		case i >= mostCalls:
			reply = fmt.Sprintf("Error: a turn may make %d calls.", mostCalls)
		case len(calls) > 0:
			action, reply = e.Question.rules.readCall(calls[i])
		}
		if reply == "" {
			observation, err := e.environment.Step(ctx, action)
			if err != nil {
				return turn, err
			}
			reply, e.Reward, e.Over = observation.Text, e.Reward+observation.Reward, observation.Done
			e.actions = append(e.actions, action)
		}
		turn.Replies = append(turn.Replies, reply)
	}
	e.Transcript.Turns = append(e.Transcript.Turns, turn)
	e.Over = e.Over || len(e.Transcript.Turns) >= e.Question.maxTurns()
	return turn, nil
}

// readCall returns an action, or the reply that says why there is none. Peers replay these words, so they never change.
func (r *rules) readCall(text string) (action Action, refusal string) {
	var call struct {
		Name      string
		Arguments json.RawMessage
	}
	var names []string
	for _, tool := range r.tools {
		names = append(names, tool.Name)
	}
	switch {
	case json.Unmarshal([]byte(text), &call) != nil || call.Name == "" || len(call.Arguments) == 0 || call.Arguments[0] != '{':
		return action, "Error: the call is malformed. Write it just as you were shown."
	case !slices.Contains(names, call.Name):
		return action, "Error: there is no tool of that name. Choose from: " + strings.Join(names, ", ")
	}
	return Action{Tool: call.Name, Arguments: call.Arguments}, ""
}
