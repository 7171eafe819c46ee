// Package openenv plays episodes on a server of the OpenEnv protocol: JSON frames over the WebSocket /ws,
// one environment a connection.
package openenv

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"starling/rollouts/tasks/internal/env"
)

// maxFrame bounds all that a server sends.
const maxFrame = 1 << 20

var errTooLarge = fmt.Errorf("it sent more than the limit of %d MiB at once", maxFrame>>20)

// A Config says how to reach a server.
type Config struct {
	Address string
	Reset   string             // a JSON object of further arguments for each reset; may be empty
	Timeout time.Duration      // for each exchange but those of an episode, which its player limits
	Full    func(sessions int) // is told how many sessions the server takes, when it first refuses one; may be nil
}

// A Server is safe for concurrent use.
type Server struct {
	Name        string
	Instruction string     // what it says of itself, and how to act
	Tools       []env.Tool // its own, or one that takes its whole action

	base    *url.URL
	actions actions
	reset   map[string]any
	timeout time.Duration
	full    func(sessions int)

	mu       sync.Mutex
	sessions int       // open here
	capacity int       // as the server last gave it
	told     time.Time // when that was
}

// Open asks a server what it is, and what actions it takes.
func Open(ctx context.Context, c Config) (*Server, error) {
	base, err := parseAddress(c.Address)
	if err != nil {
		return nil, err
	}
	s := &Server{base: base, timeout: c.Timeout, full: c.Full}
	if s.reset, err = parseReset(c.Reset); err != nil {
		return nil, err
	}
	var schemas struct{ Action json.RawMessage }
	var metadata struct{ Name, Description string }
	if err := s.get(ctx, "schema", &schemas); err != nil {
		return nil, fmt.Errorf("no OpenEnv server answers at %s: %w", base, err)
	}
	_ = s.get(ctx, "metadata", &metadata) // older servers have none
	if s.actions, err = readActions(schemas.Action); err != nil {
		return nil, fmt.Errorf("%s: %w", base, err)
	}
	if metadata.Description == metadata.Name+" environment" { // the package's default
		metadata.Description = ""
	}
	s.Name, s.Tools = metadata.Name, s.actions.tools()
	s.Instruction = strings.TrimSpace(metadata.Description + "\n" + s.actions.instruction())
	if s.actions.kind == toolCalls {
		session := s.Session(0)
		defer session.Close()
		if s.Tools, err = session.listTools(ctx); err != nil {
			return nil, fmt.Errorf("%s did not list its tools: %w", base, err)
		}
	}
	return s, nil
}

func parseReset(text string) (map[string]any, error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(cmp.Or(text, "{}")), &fields) != nil || fields == nil {
		return nil, fmt.Errorf(`--env-reset %.80q is not a JSON object such as {"size": 1}`, text)
	}
	if fields["seed"] != nil {
		return nil, errors.New(`--env-reset holds a "seed", but each question has a seed of its own: leave it out`)
	}
	arguments := map[string]any{}
	for name, value := range fields {
		arguments[name] = value
	}
	return arguments, nil
}

// ResetArguments returns the further arguments of each reset, sorted and without spaces. It is empty if there are none.
func (s *Server) ResetArguments() string {
	if len(s.reset) == 0 {
		return ""
	}
	text, _ := json.Marshal(s.reset) // they were read from JSON
	return string(text)
}

var schemes = map[string]string{"http": "http", "https": "https", "ws": "http", "wss": "https"}

func parseAddress(address string) (*url.URL, error) {
	base, err := url.Parse(address)
	switch {
	case err != nil || schemes[base.Scheme] == "" || base.Host == "":
		return nil, fmt.Errorf("%.80q is not an address such as http://localhost:8000", address)
	case base.User != nil:
		return nil, errors.New("the address holds a user or a password, which the home and the status would show: leave it out")
	}
	base.Scheme, base.Path = schemes[base.Scheme], strings.TrimSuffix(strings.TrimSuffix(base.Path, "/"), "/ws")
	return base, nil
}

func (s *Server) get(ctx context.Context, route string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.base.JoinPath(route).String(), nil)
	if err != nil {
		return err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("/%s has the status %d", route, response.StatusCode)
	}
	err = json.NewDecoder(http.MaxBytesReader(nil, response.Body, maxFrame)).Decode(into)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return fmt.Errorf("at /%s %w", route, errTooLarge)
	} else if err != nil {
		return fmt.Errorf("/%s is not the JSON of one: %w", route, err)
	}
	return nil
}

// capacityLife is how long a server's word on its capacity holds. It may be started again with more.
const capacityLife = time.Minute

// admit spares a server the connections that it would refuse.
func (s *Server) admit() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.capacity > 0 && s.sessions >= s.capacity && time.Since(s.told) < capacityLife {
		return false
	}
	s.sessions++
	return true
}

func (s *Server) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions--
}

func (s *Server) setCapacity(sessions int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.told.IsZero() && s.full != nil {
		s.full(sessions)
	}
	s.capacity, s.told = sessions, time.Now()
}
