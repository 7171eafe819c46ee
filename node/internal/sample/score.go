package sample

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"starling/rollouts/tasks"
)

// complete answers questions of one turn. The user's own reward may be slow, so it is given each completion as soon
// as that ends, while the others are still being written. Waited is the time spent on rewards after the last had ended.
func (s Sampler) complete(ctx context.Context, requests []Request) (answers [][]Completion, waited time.Duration, err error) {
	caller := ctx
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	total := 0
	for _, r := range requests {
		total += len(r.Completions)
	}
	grade := func(request int, c *Completion) {
		c.Grade, c.Err = requests[request].Question.Grade(ctx, c.Text, c.Ended)
		if c.Reward, c.Err = bounded(c.Reward, c.Err); c.Err != nil {
			if err := s.giveUp(c.Err); err != nil {
				stop(err)
			}
		}
	}

	// One worker grades in the order in which completions end, so a command that keeps state repeats itself.
	jobs := make(chan func(), total) // room for all, since sampling must never wait
	var workers sync.WaitGroup
	early := map[[2]int]*Completion{}
	if slices.ContainsFunc(requests, func(r Request) bool { return r.Question.RunsCommand() }) {
		for range min(max(s.Workers, 1), total) {
			workers.Go(func() {
				for job := range jobs {
					job()
				}
			})
		}
		s.Ended = func(request, completion int, text string) {
			if at := [2]int{request, completion}; early[at] == nil && len(early) < total {
				c := &Completion{Text: text, Ended: true}
				early[at] = c
				jobs <- func() { grade(request, c) }
			}
		}
	}
	if answers, err = s.Model.Complete(ctx, requests, s.Options); err != nil {
		stop(err)
	}
	written := time.Now()
	close(jobs)
	workers.Wait()

	for i, completions := range answers {
		for j := range completions {
			switch c, first := &completions[j], early[[2]int{i, j}]; {
			case c.Paused || c.Err != nil:
			case j < len(requests[i].Completions) && requests[i].Completions[j].Grade != nil:
				c.Grade = *requests[i].Completions[j].Grade
			case first != nil && first.Text == c.Text && c.Ended:
				c.Grade, c.Err = first.Grade, first.Err
			default:
				grade(i, c)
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
		return 0, fmt.Errorf("the reward %g is beyond ±%g: scale the reward command's answers down", reward, largestReward)
	}
	return reward, err
}
