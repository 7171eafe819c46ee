package tasks

import (
	"context"
	"fmt"

	"starling/rollouts/tasks/internal/env"
	"starling/rollouts/tasks/transcript"
)

// Replay plays a transcript's actions again, in this node's own environment, and returns the episode, closed. Every
// observation must be the one that the transcript holds. Only an episode that did not end may stop within a turn.
func (q Question) Replay(ctx context.Context, completion string, ended bool) (*Episode, error) {
	told, err := transcript.Read(completion)
	if err != nil || len(told.Turns) == 0 {
		return nil, transcript.ErrNotReplayed
	}
	if q.Interactive() && len(told.Turns) > q.maxTurns() {
		return nil, transcript.ErrTooManyTurns
	}
	e, err := q.Begin(ctx, true)
	if err != nil {
		return nil, err
	}
	defer e.Close()
	for i, turn := range told.Turns {
		if e.Over {
			return nil, transcript.ErrNotReplayed
		}
		if cutOff := !ended && i == len(told.Turns)-1 && len(turn.Replies) == 0; cutOff {
			e.Transcript.Turns = append(e.Transcript.Turns, turn)
		} else if _, err := e.Act(ctx, turn.Text, turn.Calls); err != nil {
			return nil, err
		}
	}
	if !e.Transcript.Equal(told) {
		return nil, transcript.ErrNotReplayed
	}
	return e, nil
}

func (q Question) gradeEpisode(ctx context.Context, completion string) (Grade, error) {
	e, err := q.Replay(ctx, completion, true)
	if err != nil {
		return Grade{}, err
	}
	return Grade{Reward: e.Reward}, nil
}

// canonicalEpisode is [Question.Canonical] for a built-in game.
func (q Question) canonicalEpisode(completion string) (string, bool) {
	e, err := q.Replay(context.Background(), completion, true)
	if err != nil || e.Reward < 1 {
		return "", false
	}
	won := make([]env.Action, len(e.actions))
	for i, action := range e.actions {
		won[i] = env.Action(action)
	}
	return q.perform(q.rules.game.Rewrite(won))
}

// perform plays a built-in game by a script, one action a turn.
func (q Question) perform(script []env.Action) (completion string, won bool) {
	e, _ := q.Begin(context.Background(), false) // a built-in game never fails
	defer e.Close()
	for _, a := range script {
		var calls []string
		if a.Tool != "" {
			calls = []string{fmt.Sprintf(`{"name": %q, "arguments": %s}`, a.Tool, a.Arguments)}
		}
		_, _ = e.Act(context.Background(), a.Text, calls) // it refuses only what follows the end
	}
	return e.Transcript.Completion(), e.Reward >= 1
}

// solvedEpisode is [Question.Target] for an interactive question.
func (q Question) solvedEpisode() string {
	if g := q.rules.game; g != nil {
		if completion, won := q.perform(g.Solution); won {
			return completion
		}
	}
	return ""
}
