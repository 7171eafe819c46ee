// Package reward runs the user's reward command: a long-lived program that reads
// one JSON request a line and writes one reply a line.
package reward

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// A Request asks for one completion's reward.
type Request struct {
	ID         uint64         `json:"id"` // set by Score
	Completion string         `json:"completion"`
	Extracted  string         `json:"extracted"` // the completion's final answer
	Prompt     string         `json:"prompt"`
	Answer     string         `json:"answer"`
	Row        map[string]any `json:"row"`
}

// A Command scores one request at a time. It starts its program when first
// needed, and again after any failure. It is safe for concurrent use.
type Command struct {
	line    string
	timeout time.Duration
	log     *slog.Logger

	turn    chan struct{} // holds a token while the fields below are in use
	process *process
	lastID  uint64
	closed  bool
}

// New prepares a shell command line without starting it.
func New(line string, timeout time.Duration, log *slog.Logger) *Command {
	return &Command{line: line, timeout: timeout, log: log, turn: make(chan struct{}, 1)}
}

// Score returns the program's reward, or nil if it answered null.
func (c *Command) Score(ctx context.Context, request Request) (*float64, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if c.closed {
		return nil, errors.New("the reward command is closed")
	}
	c.lastID++
	request.ID = c.lastID
	wasRunning := c.process != nil
	reward, err := c.ask(ctx, request)
	if wasRunning && errors.Is(err, errExited) { // it may have died while idle, through no fault of this request
		c.log.Warn("restarting the reward command", "cause", err)
		reward, err = c.ask(ctx, request)
	}
	if err != nil {
		return nil, fmt.Errorf("--reward-command: %w", err)
	}
	return reward, nil
}

func (c *Command) ask(ctx context.Context, request Request) (reward *float64, err error) {
	line, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	if c.process == nil {
		if c.process, err = start(c.line, c.log); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout,
		fmt.Errorf("no reply within %s; flush standard output after each line, or raise --reward-timeout", c.timeout))
	defer cancel()
	reply, err := c.process.exchange(ctx, append(line, '\n'))
	if err == nil {
		reward, err = parseReply(reply, request.ID)
	}
	if err != nil { // a late or stray line must never answer the next request
		c.process.stop()
		c.process = nil
	}
	return reward, err
}

// parseReply accepts a number, null, or an object with one of them as "reward".
func parseReply(line []byte, id uint64) (*float64, error) {
	var object struct {
		ID     *uint64         `json:"id"`
		Reward json.RawMessage `json:"reward"`
	}
	value := line
	if json.Unmarshal(line, &object) == nil && object.Reward != nil {
		value = object.Reward
	}
	if object.ID != nil && *object.ID != id {
		return nil, fmt.Errorf("it answered request %d in place of %d; write one line for each request", *object.ID, id)
	}
	var reward *float64
	if json.Unmarshal(value, &reward) != nil {
		return nil, fmt.Errorf(`it wrote %.80q, not {"reward": a number or null}; print anything else to standard error`, line)
	}
	return reward, nil
}

// Close ends the program and whatever it started.
func (c *Command) Close() {
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	if c.closed = true; c.process != nil {
		c.process.finish()
		c.process = nil
	}
}
