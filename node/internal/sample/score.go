package sample

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"starling/rollouts/tasks"
)

// complete answers questions of one turn. The user's own reward may be slow, so it is given each completion, or
// each group, as soon as that ends, while others are still being written. Waited is the time spent on rewards after that.
func (s Sampler) complete(ctx context.Context, requests []Request) (answers [][]Completion, waited time.Duration, err error) {
	caller := ctx
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	g := s.newGrading(ctx, requests, stop)
	defer func() { g.finish(err == nil && s.Ahead > 0) }()

	if slices.ContainsFunc(requests, func(r Request) bool { return r.Question.RunsCommand() }) {
		s.Ended = func(request, completion int, text string) {
			if q := requests[request].Question; q.RunsCommand() && !q.GradesGroups() {
				g.ask(request, completion, []Completion{{Text: text, Ended: true}})
			}
		}
		s.Finished = func(request int, completions []Completion) {
			if requests[request].Question.GradesGroups() {
				g.ask(request, 0, completions)
			}
		}
	}
	if answers, err = s.Model.Complete(ctx, requests, s.Options); err != nil {
		stop(err)
		return nil, 0, cmp.Or(caller.Err(), context.Cause(ctx))
	}
	written := time.Now()
	for i, completions := range answers {
		g.askRest(i, completions)
	}
	for i, completions := range answers {
		for j := range completions {
			if c := &completions[j]; i >= len(answers)-s.Ahead {
				c.Paused = true
			} else if c.verdict != nil {
				c.Grade, c.Err = c.verdict.await(ctx, j)
			}
		}
	}
	return answers, time.Since(written), cmp.Or(caller.Err(), context.Cause(ctx))
}

func (s Sampler) giveUp(err error) error {
	switch {
	case errors.Is(err, tasks.ErrRewardBroken):
		return fmt.Errorf("%w; try it with `starling data grade`", err)
	case s.GiveUp == nil || errors.Is(err, tasks.ErrSkip) || errors.Is(err, ErrUnfit):
		return nil
	}
	return s.GiveUp(err)
}

// largestReward leaves room to square and sum rewards. A round's figures go into checkpoints
// as JSON, which has no infinity: a single one would make every later save fail.
const largestReward = 1e100

// bounded turns a reward that is too large into a failure to score.
func bounded(reward float64, err error) (float64, error) {
	if err == nil && !(math.Abs(reward) <= largestReward) {
		return 0, fmt.Errorf("the reward %g is beyond ±%g: scale your rewards down", reward, largestReward)
	}
	return reward, err
}
