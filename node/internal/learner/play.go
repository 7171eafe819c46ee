package learner

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"starling/engine"
	"starling/rollouts/tasks"
	"starling/rollouts/tasks/transcript"
)

// A play is one episode of the policy's.
type play struct {
	question tasks.Question // with its opening, once it has begun
	seed     uint64
	episode  *tasks.Episode
	prompt   []int32
	spans    []Span // its turns as they were sampled, and the replies between them
	cutOff   bool
	err      error // why it has no reward
}

// result has no tokens, since those of an episode are in its spans.
func (p *play) result() scored {
	c := scored{err: p.err}
	if p.err == nil {
		c.Text, c.Ended = p.episode.Transcript.Completion(), !p.cutOff
	}
	if c.Ended {
		c.Reward, c.err = bounded(p.episode.Reward, nil)
	}
	return c
}

// A player runs episodes, as many at once as their environments have room for.
type player struct {
	Encoder
	sampling engine.Sampling
	waited   time.Duration // for environments, with nothing to sample
}

// play returns so many episodes of each question. An environment's failure is that episode's alone.
func (pl *player) play(ctx context.Context, questions []tasks.Question, seeds []uint64, each int) ([][]*play, error) {
	groups := make([][]*play, len(questions))
	for i, q := range questions {
		for j := range each {
			groups[i] = append(groups[i], &play{question: q, seed: seeds[i] + uint64(j)})
		}
	}
	for waiting := slices.Concat(groups...); len(waiting) > 0; {
		var begun []*play
		begun, waiting = pl.begin(ctx, waiting)
		err := pl.converse(ctx, begun)
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return nil, err
		}
	}
	return groups, nil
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
	defer func() {
		defer pl.countWait(time.Now())
		stop()
		steps.Wait()
		for _, p := range plays {
			p.run(&steps, p.episode.Close)
		}
		steps.Wait()
	}()
	prompts, members := pl.prompts(plays)
	if len(prompts) == 0 {
		return nil
	}
	waited, err := pl.Policy.Converse(ctx, prompts, pl.sampling, func(turn engine.Turn, reply func(engine.Reply)) {
		p := members[turn.Prompt][turn.Number]
		p.run(&steps, func() {
			next := pl.answer(ctx, p, turn)
			if reply(next); next.Over {
				p.episode.Close()
			}
		})
	})
	pl.waited += waited
	return err
}

// prompts gives episodes that open alike one prompt, which is then computed once.
func (pl *player) prompts(plays []*play) (prompts []engine.Prompt, members [][]*play) {
	for _, p := range plays {
		p.question = p.episode.Question
		if last := len(members) - 1; last >= 0 && opensAlike(members[last][0].question, p.question) {
			p.prompt, members[last] = prompts[last].Tokens, append(members[last], p)
			prompts[last].Completions++
		} else if p.prompt, p.err = pl.Prompt(p.question); p.err == nil {
			prompts = append(prompts, engine.Prompt{Tokens: p.prompt, Completions: 1, Seed: p.seed})
			members = append(members, []*play{p})
		}
	}
	return prompts, members
}

func opensAlike(a, b tasks.Question) bool { return a.Ref == b.Ref && a.Opening() == b.Opening() }

// answer has the environment answer a turn.
func (pl *player) answer(ctx context.Context, p *play, turn engine.Turn) engine.Reply {
	over, e := engine.Reply{Over: true}, p.episode
	p.spans = append(p.spans, Span{Tokens: turn.Tokens, Trained: true, LogProbs: turn.LogProbs})
	written := pl.thinking(p.question).OpenThought + turn.Text
	if p.cutOff = !turn.Ended; p.cutOff {
		e.Transcript.Turns = append(e.Transcript.Turns, transcript.Turn{Text: written})
		return over
	}
	text, calls := pl.readTurn(p.question, written)
	played, err := e.Act(ctx, text, calls)
	if p.err = err; err != nil || e.Over {
		return over
	}
	tokens, err := pl.replies(p.question, played)
	if p.err, p.cutOff = err, len(tokens) >= turn.Room; err != nil || p.cutOff {
		return over
	}
	p.spans = append(p.spans, Span{Tokens: tokens})
	return engine.Reply{Tokens: tokens}
}
