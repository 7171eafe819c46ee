package sample

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"starling/rollouts/tasks"
	"starling/rollouts/tasks/transcript"
)

// A play is one episode of the model's.
type play struct {
	question tasks.Question
	seed     uint64
	episode  *tasks.Episode
	err      error      // of the environment
	written  Completion // by the model, which knows nothing of the transcript or the reward
}

func (p *play) result() Completion {
	c := p.written
	if c.Err = cmp.Or(p.err, c.Err); c.Err != nil {
		return c
	}
	if c.Text, c.opened = p.episode.Transcript.Completion(), &p.episode.Question; c.Ended {
		c.Reward, c.Err = bounded(p.episode.Reward, nil)
	}
	return c
}

// A player runs episodes, as many at once as their environments have room for.
type player struct {
	Sampler
	waited time.Duration // for environments, with nothing to write
}

// play answers interactive questions. An environment's failure is that episode's alone.
func (s Sampler) play(ctx context.Context, requests []Request) (answers [][]Completion, waited time.Duration, err error) {
	pl, groups := player{Sampler: s}, make([][]*play, len(requests))
	for i, r := range requests {
		for j := range r.Completions {
			groups[i] = append(groups[i], &play{question: r.Question, seed: r.Seed + uint64(j)})
		}
	}
	for waiting := slices.Concat(groups...); len(waiting) > 0; {
		var begun []*play
		begun, waiting = pl.begin(ctx, waiting)
		if err := cmp.Or(pl.converse(ctx, begun), ctx.Err()); err != nil {
			return nil, 0, err
		}
	}
	answers = make([][]Completion, len(requests))
	for i, plays := range groups {
		for _, p := range plays {
			c := p.result()
			if answers[i] = append(answers[i], c); c.Err != nil {
				err = cmp.Or(err, s.giveUp(c.Err))
			}
		}
	}
	return answers, pl.waited, err
}

// begin starts the episodes that there is room for. If there is room for none, one waits for it, and the rest share its fate.
func (pl *player) begin(ctx context.Context, plays []*play) (begun, waiting []*play) {
	defer pl.countWait(time.Now())
	var starts sync.WaitGroup
	for _, p := range plays {
		p.run(&starts, func() { p.episode, p.err = p.question.Begin(ctx, false) })
	}
	starts.Wait()
	for _, p := range plays {
		if p.err == nil {
			begun = append(begun, p)
		} else if errors.Is(p.err, tasks.ErrEnvironmentFull) {
			waiting = append(waiting, p)
		}
	}
	if len(begun) > 0 || len(waiting) == 0 {
		return begun, waiting
	}
	first := waiting[0]
	if first.episode, first.err = first.question.Begin(ctx, true); first.err != nil {
		return nil, nil
	}
	return waiting[:1], waiting[1:]
}

func (pl *player) countWait(since time.Time) { pl.waited += time.Since(since) }

// run does work beside the sampling, or at once for a built-in game, so that a round of those repeats bit for bit.
func (p *play) run(beside *sync.WaitGroup, work func()) {
	if p.question.RunsCommand() {
		beside.Go(work)
	} else {
		work()
	}
}

// converse plays episodes that have begun to their end, and closes them.
func (pl *player) converse(ctx context.Context, plays []*play) error {
	ctx, stop := context.WithCancel(ctx)
	var steps sync.WaitGroup
	requests, members := requestsOf(plays)
	written, waited, err := pl.Model.Converse(ctx, requests, pl.Options, func(turn Turn, reply Reply) {
		p := members[turn.Request][turn.Episode]
		p.run(&steps, func() {
			if !reply(p.act(ctx, turn)) {
				p.episode.Close()
			}
		})
	})

	defer pl.countWait(time.Now().Add(-waited))
	stop()
	steps.Wait()
	for _, p := range plays {
		p.run(&steps, p.episode.Close)
	}
	steps.Wait()
	for i, episodes := range written {
		for j, c := range episodes {
			members[i][j].written = c
		}
	}
	return err
}

// requestsOf gives episodes that open alike one request, whose prompt is then computed once.
func requestsOf(plays []*play) (requests []Request, members [][]*play) {
	for _, p := range plays {
		q, last := p.episode.Question, len(requests)-1
		if last >= 0 && requests[last].Ref == q.Ref && requests[last].Question.Opening() == q.Opening() {
			requests[last].Completions, members[last] = append(requests[last].Completions, Begun{}), append(members[last], p)
		} else {
			requests, members = append(requests, NewRequest(q, 1, p.seed)), append(members, []*play{p})
		}
	}
	return requests, members
}

// act has the environment answer a turn. It returns nil if that ends the episode.
func (p *play) act(ctx context.Context, turn Turn) *transcript.Turn {
	e := p.episode
	if !turn.Ended {
		e.Transcript.Turns = append(e.Transcript.Turns, transcript.Turn{Text: turn.Text})
		return nil
	}
	played, err := e.Act(ctx, turn.Text, turn.Calls)
	if p.err = err; err != nil || e.Over {
		return nil
	}
	return &played
}
