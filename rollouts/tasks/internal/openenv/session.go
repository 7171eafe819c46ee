package openenv

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/coder/websocket"

	"starling/rollouts/tasks/internal/env"
)

// A Session is one episode on a server. It must be closed.
type Session struct {
	server *Server
	seed   uint64
	narrator

	conn   *websocket.Conn // nil until Reset
	frames chan []byte     // closed when the connection has ended
	broken error           // why it did
	stuck  bool            // a request went unanswered
}

// Session connects to nothing yet.
func (s *Server) Session(seed uint64) *Session { return &Session{server: s, seed: seed} }

var errDoneAtOnce = errors.New("its episode was done as soon as it was reset")

// Reset begins the episode, and returns its first observation.
func (s *Session) Reset(ctx context.Context) (string, error) { return s.ResetTo(ctx, s.seed) }

// ResetTo is Reset with another seed. It may be called again, to begin anew.
func (s *Session) ResetTo(ctx context.Context, seed uint64) (string, error) {
	if err := s.connect(ctx); err != nil {
		return "", err
	}
	s.narrator = narrator{}
	arguments := maps.Clone(s.server.reset)
	arguments["seed"] = seed
	r, err := s.ask(ctx, "reset", arguments)
	if err == nil && r.Done {
		err = errDoneAtOnce
	}
	return cmp.Or(s.describe(r.Observation), "Begin."), err
}

// open is ResetTo within the server's time limit, for which it waits while the server is full.
func (s *Session) open(ctx context.Context, seed uint64) (string, error) {
	return env.Within(ctx, s.server.timeout, func(ctx context.Context) (string, error) {
		for {
			opening, err := s.ResetTo(ctx, seed)
			if !errors.Is(err, env.ErrFull) {
				return opening, err
			}
			s.Close()
			select {
			case <-ctx.Done():
				return "", err
			case <-time.After(time.Second / 20):
			}
		}
	})
}

func (s *Session) connect(ctx context.Context) error {
	if s.conn != nil {
		return nil
	}
	if !s.server.admit() {
		return env.ErrFull
	}
	conn, _, err := websocket.Dial(ctx, s.server.base.JoinPath("ws").String(), nil)
	if err != nil {
		s.server.leave()
		return err
	}
	conn.SetReadLimit(maxFrame)
	s.conn, s.frames = conn, make(chan []byte, 1)
	go s.read(conn, s.frames)
	return nil
}

// read runs between requests too, since only a reader answers pings, and a turn may take minutes.
func (s *Session) read(conn *websocket.Conn, frames chan<- []byte) {
	defer close(frames)
	for {
		_, frame, err := conn.Read(context.Background())
		if errors.Is(err, websocket.ErrMessageTooBig) {
			err = errTooLarge
		}
		if err != nil {
			s.broken = err
			return
		}
		select {
		case frames <- frame:
		default:
			s.broken = errors.New("it sent frames that nothing had asked for")
			return
		}
	}
}

// Step takes an action. One that does not fit the server's schema gets an observation that says so.
func (s *Session) Step(ctx context.Context, a env.Action) (env.Observation, error) {
	action, instead := s.server.actions.encode(a)
	if action == nil {
		return instead, nil
	}
	r, err := s.ask(ctx, "step", action)
	if refused, ok := errors.AsType[*fault](err); ok && refused.Code == "VALIDATION_ERROR" {
		return env.Observation{Text: "Error: " + refused.reasons()}, nil
	} else if err != nil {
		return env.Observation{}, err
	}
	o := env.Observation{Text: s.describe(r.Observation), Reward: float64(r.Reward), Done: r.Done}
	if s.server.actions.kind == toolCalls {
		o.Text, err = s.describeCall(r.Observation)
	}
	return o, err
}

func (s *Session) listTools(ctx context.Context) ([]env.Tool, error) {
	if _, err := s.open(ctx, s.seed); err != nil && !errors.Is(err, errDoneAtOnce) {
		return nil, err
	}
	r, err := env.Within(ctx, s.server.timeout, func(ctx context.Context) (result, error) {
		return s.ask(ctx, "step", map[string]string{"type": "list_tools"})
	})
	if err != nil {
		return nil, err
	}
	return readTools(r.Observation)
}

func (s *Session) ask(ctx context.Context, kind string, data any) (result, error) {
	request, err := json.Marshal(map[string]any{"type": kind, "data": data})
	if err != nil {
		return result{}, err
	}
	// A full server says so and hangs up unasked, so a write may fail with the reason still to be read.
	_ = s.conn.Write(ctx, websocket.MessageText, request)
	select {
	case <-ctx.Done():
		s.stuck = true
		return result{}, ctx.Err()
	case frame, open := <-s.frames:
		if !open {
			return result{}, fmt.Errorf("the connection ended: %w", s.broken)
		}
		r, err := readFrame(frame)
		if refused, ok := errors.AsType[*fault](err); ok && refused.Code == "CAPACITY_REACHED" {
			s.server.setCapacity(refused.MaxSessions)
			err = env.ErrFull
		}
		return r, err
	}
}

// Close waits a little for the server to hang up, since only then is the session's place free.
func (s *Session) Close() {
	if s.conn == nil {
		return
	}
	if !s.stuck {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = s.conn.Write(ctx, websocket.MessageText, []byte(`{"type": "close"}`)) // it may have hung up already
		select {
		case <-s.frames:
		case <-ctx.Done():
		}
	}
	_ = s.conn.CloseNow()
	for range s.frames { // until the reader has ended, so that the session may connect again
	}
	s.conn, s.stuck = nil, false
	s.server.leave()
}
