package reward

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

var (
	errClosed = errors.New("it is closed")
	errLate   = errors.New("no reply")
)

// A Config says how to run a program.
type Config struct {
	Flag    string        // that named it, for messages
	Args    []string      // the program and its arguments
	Dir     string        // the current folder if empty
	Workers int           // copies of the program
	Ahead   int           // requests that a copy is sent beyond the one that it must answer next
	Timeout time.Duration // for each completion
	Startup time.Duration // more for a copy's first request, since it may have a model to load
	Log     *slog.Logger
}

// Shell returns the Args that run a command line.
func Shell(line string) []string { return []string{"/bin/sh", "-c", line} }

// A Command gives requests, in order, to free copies of its program. It starts a copy
// when first needed, and again after any failure. It is safe for concurrent use.
type Command struct {
	config   Config
	life     context.Context // ends at Close
	end      context.CancelCauseFunc
	workers  sync.WaitGroup
	lastID   atomic.Uint64
	startup  atomic.Int64 // how long the first copy to reply took to; 0 until one has
	answered atomic.Bool  // some copy has given a reward
	warnLate sync.Once

	mu      sync.Mutex
	waiting []*job
	busy    int        // workers
	idle    []*process // a stack, so that a light load keeps few copies running
}

// A job is a request on its way.
type job struct {
	ctx     context.Context
	line    []byte
	size    int // completions
	parse   func(line []byte) ([]Reply, error)
	replies []Reply
	done    chan error
}

// New prepares a command without starting it.
func New(c Config) *Command {
	life, end := context.WithCancelCause(context.Background())
	return &Command{config: c, life: life, end: end}
}

// Score waits for a free copy and returns its reply. If ctx ends first, the
// copy finishes the request unheard, and so keeps whatever state it has.
func (c *Command) Score(ctx context.Context, request Request) (Reply, error) {
	request.ID = c.lastID.Add(1)
	replies, err := c.submit(ctx, request, 1, func(line []byte) ([]Reply, error) {
		reply, err := parseReply(line, request.ID)
		return []Reply{reply}, err
	})
	if err != nil {
		return Reply{}, err
	}
	return replies[0], nil
}

// ScoreGroup is Score for a program that takes whole groups.
func (c *Command) ScoreGroup(ctx context.Context, group Group) ([]Reply, error) {
	group.ID = c.lastID.Add(1)
	size := len(group.Completions)
	return c.submit(ctx, group, size, func(line []byte) ([]Reply, error) { return parseGroupReply(line, group.ID, size) })
}

func (c *Command) submit(ctx context.Context, request any, size int, parse func([]byte) ([]Reply, error)) ([]Reply, error) {
	line, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	j := &job{ctx: ctx, line: append(line, '\n'), size: size, parse: parse, done: make(chan error, 1)}
	c.mu.Lock()
	if c.life.Err() != nil {
		j.done <- errClosed
	} else if c.waiting = append(c.waiting, j); c.busy < c.config.Workers {
		c.busy++
		c.workers.Go(c.work)
	}
	c.mu.Unlock()
	select {
	case err := <-j.done:
		return j.replies, c.explain(err)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// work serves jobs with one copy, until none waits.
func (c *Command) work() {
	var p *process
	for {
		c.mu.Lock()
		c.waiting = slices.DeleteFunc(c.waiting, func(j *job) bool { return j.ctx.Err() != nil })
		if len(c.waiting) == 0 {
			if c.busy--; p != nil {
				c.idle = append(c.idle, p)
			}
			c.mu.Unlock()
			return
		}
		share := 1 + min(c.config.Ahead, (len(c.waiting)-1)/c.config.Workers)
		jobs := slices.Clone(c.waiting[:share])
		c.waiting = slices.Delete(c.waiting, 0, share)
		if last := len(c.idle) - 1; p == nil && last >= 0 {
			p, c.idle = c.idle[last], c.idle[:last]
		}
		c.mu.Unlock()
		for len(jobs) > 0 {
			p, jobs = c.serve(p, jobs)
		}
	}
}

// serve gives jobs to p, or to a new copy if p is nil. If the copy fails, it is
// stopped, and serve returns nil and the jobs that are still to be done.
func (c *Command) serve(p *process, jobs []*job) (*process, []*job) {
	wasIdle := p != nil
	err := context.Cause(c.life)
	if err == nil && p == nil {
		p, err = start(c.config)
	}
	if err != nil {
		jobs[0].done <- err
		return p, jobs[1:]
	}
	var lines []byte
	for _, j := range jobs {
		lines = append(lines, j.line...)
	}
	err = p.send(lines)
	for i, j := range jobs {
		if err == nil {
			j.replies, err = c.await(p, j, i == 0 && !wasIdle)
		}
		if _, inStep := errors.AsType[failure](err); err == nil || inStep {
			j.done <- err
			err = nil
			continue
		}
		p.stop() // a late or stray line must never answer the next request
		if i == 0 && wasIdle && errors.Is(err, errExited) {
			// It may have died while idle, through no fault of this request.
			c.config.Log.Warn("restarting the program of "+c.config.Flag, "cause", err)
			return nil, jobs
		}
		j.done <- err
		return nil, jobs[i+1:]
	}
	return p, nil
}

// await returns the reply to a job that has been sent.
func (c *Command) await(p *process, j *job, first bool) ([]Reply, error) {
	limit, begun := c.config.Timeout*time.Duration(j.size), time.Now()
	if known := time.Duration(c.startup.Load()); first && known > 0 {
		limit += min(2*known, c.config.Startup)
	} else if first {
		limit += c.config.Startup
	}
	ctx, cancel := context.WithTimeoutCause(c.life, limit, fmt.Errorf(
		"%w within %s; raise --reward-timeout, or see that standard output is flushed after each line", errLate, limit.Round(time.Millisecond)))
	defer cancel()
	line, err := p.receive(ctx)
	if err != nil {
		return nil, err
	}
	c.startup.CompareAndSwap(0, int64(time.Since(begun)))
	replies, err := j.parse(line)
	if err == nil {
		c.answered.Store(true)
	}
	return replies, err
}

// explain words an error for the user. Being slow is not being broken: a
// program may still be loading its model, or have met an endless loop.
func (c *Command) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errLate):
		c.warnLate.Do(func() {
			c.config.Log.Warn(c.config.Flag+" timed out; such completions are left out", "cause", err)
		})
	case !errors.Is(err, errClosed) && !c.answered.Load():
		return fmt.Errorf("%s %w: %w", c.config.Flag, ErrBroken, err)
	}
	return fmt.Errorf("%s: %w", c.config.Flag, err)
}

// Close ends every copy and whatever it started. Busy ones are killed, and idle
// ones get a moment to exit by themselves. It may be called again.
func (c *Command) Close() {
	c.mu.Lock()
	c.end(errClosed)
	c.mu.Unlock()
	c.workers.Wait()

	c.mu.Lock()
	defer c.mu.Unlock()
	var finishing sync.WaitGroup
	for _, p := range c.idle {
		finishing.Go(p.finish)
	}
	finishing.Wait()
	c.idle = nil
}
