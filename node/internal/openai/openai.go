// Package openai answers OpenAI's routes for models, chat completions, plain completions and responses.
package openai

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"starling/engine"
	"starling/node/internal/api"
	"starling/node/internal/frame"
)

// writeTimeout is how long a client may keep one write waiting. An answer as a whole has no limit.
const writeTimeout = 30 * time.Second

// A Model is one that requests can name.
type Model struct {
	ID      string
	Aliases []string // further names, which are not listed
	// Open returns it, loaded. The caller calls done after use.
	Open func(context.Context) (m frame.Model, done func(), err error)
	// Until, if set, ends its requests, so that they cannot keep a node from saving as it stops.
	Until context.Context
}

// Models returns the models that a request chooses among, or why there are none.
type Models func(*http.Request) ([]Model, error)

type server struct {
	models  Models
	started int64
	*limits
}

// Handle adds the routes. Requests and their answers take about so many bytes of buffers at most.
func Handle(mux *http.ServeMux, models Models, buffers int64) {
	s := &server{models, time.Now().Unix(), newLimits(buffers)}
	mux.Handle("GET /v1/models", s.route(s.list))
	mux.Handle("GET /v1/models/{id...}", s.route(s.describe))
	for path, parse := range parsers {
		mux.Handle("POST "+path, s.route(func(w http.ResponseWriter, r *http.Request, models []Model) error {
			return s.complete(w, r, models, parse)
		}))
	}
}

// A parser reads the body of one route.
type parser func(body []byte) (*request, error)

var parsers = map[string]parser{"/v1/chat/completions": parseChat, "/v1/completions": parseText, "/v1/responses": parseResponse}

func (s *server) route(answer func(http.ResponseWriter, *http.Request, []Model) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		models, err := s.models(r)
		if err != nil {
			err = &api.Fault{Status: http.StatusNotFound, Code: "model_not_found", Message: err.Error()}
		} else {
			err = answer(w, r, models)
		}
		if err != nil {
			fault := faultOf(err)
			send(w, fault.Status, fault)
		}
	}
}

func invalid(field, format string, args ...any) error {
	return &api.Fault{Status: http.StatusBadRequest, Param: field, Message: fmt.Sprintf(format, args...)}
}

func faultOf(err error) *api.Fault {
	fault := &api.Fault{Status: http.StatusInternalServerError, Message: err.Error()}
	switch {
	case errors.As(err, &fault):
	case errors.Is(err, engine.ErrTooLong):
		fault.Status, fault.Code = http.StatusBadRequest, "context_length_exceeded"
	case errors.Is(err, engine.ErrBadRequest):
		fault.Status = http.StatusBadRequest
	}
	return fault
}

func (s *server) entry(m Model) object {
	return object{"id": m.ID, "object": "model", "created": s.started, "owned_by": "starling"}
}

func (s *server) list(w http.ResponseWriter, _ *http.Request, models []Model) error {
	var entries []object
	for _, m := range models {
		entries = append(entries, s.entry(m))
	}
	send(w, http.StatusOK, object{"object": "list", "data": entries})
	return nil
}

func (s *server) describe(w http.ResponseWriter, r *http.Request, models []Model) error {
	m, err := find(models, r.PathValue("id"))
	if err == nil {
		send(w, http.StatusOK, s.entry(m))
	}
	return err
}

// find returns the model of a name, or the first if there is no name.
func find(models []Model, name string) (Model, error) {
	var ids []string
	for _, m := range models {
		if name == "" || name == m.ID || slices.Contains(m.Aliases, name) {
			return m, nil
		}
		ids = append(ids, strconv.Quote(m.ID))
	}
	return Model{}, &api.Fault{
		Status: http.StatusNotFound, Code: "model_not_found", Param: "model",
		Message: fmt.Sprintf("there is no model %.100q; ask for %s", name, strings.Join(ids, " or ")),
	}
}

func (s *server) complete(w http.ResponseWriter, r *http.Request, models []Model, parse parser) error {
	body, leave, err := s.admit(w, r)
	if err != nil {
		return err
	}
	defer leave()
	asked, err := parse(body)
	if err != nil {
		return err
	}
	chosen, err := find(models, asked.Model)
	if err != nil {
		return err
	}
	model, done, err := chosen.Open(r.Context())
	if err != nil {
		return &api.Fault{Status: http.StatusServiceUnavailable, Message: err.Error()}
	}
	defer done()
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	if chosen.Until != nil {
		stopping := &api.Fault{Status: http.StatusServiceUnavailable, Message: "the node is stopping"}
		defer context.AfterFunc(chosen.Until, func() { cancel(stopping) })()
	}
	return s.answer(ctx, w, asked, chosen.ID, model)
}

func send(w http.ResponseWriter, status int, value any) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout)) // not every writer has one
	api.Reply(w, status, value)
}
