package serve

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"starling/engine"
	"starling/node/internal/api"
	"starling/node/internal/frame"
	"starling/node/internal/model"
	"starling/node/internal/openai"
)

// servedWorkload sizes the memory of a model that only answers. Requests beyond it wait their turn.
var servedWorkload = engine.Workload{Prompts: 32, Completions: 1, PromptTokens: 256, CompletionTokens: openai.ChatTokens}

// ServeModel loads a model, starts answering OpenAI's routes with it, and returns the names that requests can
// give. Call it once, in place of Serve. It does not block, and Close frees the model.
func (s *Server) ServeModel(ctx context.Context, source model.Source) (names []string, err error) {
	source.Workload = servedWorkload
	m, err := model.Open(ctx, source)
	if err != nil {
		return nil, err
	}
	served, err := m.Served()
	s.release = func() error { return errors.Join(served.Start.Close(), m.Close()) }
	if err != nil {
		return nil, err
	}
	models := modelsOf(served)
	mux := http.NewServeMux()
	openai.Handle(mux, func(*http.Request) ([]openai.Model, error) { return models, nil }, served.Buffers)
	mux.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) {
		api.Reply(w, http.StatusOK, map[string]bool{"ok": true})
	})
	s.start(s.guard.Protect(mux))
	for _, named := range models {
		names = append(names, named.ID)
	}
	return names, nil
}

// modelsOf words a question alike for the trained model and its start, so that their answers differ by the training alone.
func modelsOf(s model.Served) []openai.Model {
	loaded := func(context.Context) (frame.Model, func(), error) { return s.Model, func() {}, nil }
	name, _, _ := strings.Cut(s.Name, "@") // without its revision
	names := []string{s.Name, name}
	if s.Start == nil { // such as an export, which clients that were set up for its home know as "trained"
		return []openai.Model{{ID: s.Name, Aliases: append(names, "trained"), Open: loaded}}
	}
	start := func(ctx context.Context) (m frame.Model, done func(), err error) {
		m = s.Model
		m.Policy, done, err = s.Start.Use(ctx)
		return m, done, err
	}
	return []openai.Model{{ID: "trained", Open: loaded, Until: s.Until}, {ID: "start", Aliases: names, Open: start}}
}
