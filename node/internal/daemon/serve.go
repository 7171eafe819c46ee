package daemon

import (
	"context"
	"errors"
	"net/http"

	"starling/engine"
	"starling/node/internal/api"
	"starling/node/internal/frame"
	"starling/node/internal/openai"
	"starling/node/internal/setup"
	"starling/node/internal/spec"
)

// servedWorkload sizes the memory of a model that only answers. Requests beyond it wait their turn.
var servedWorkload = engine.Workload{Prompts: 32, Completions: 1, PromptTokens: 256, CompletionTokens: openai.ChatTokens}

// ServeModel loads a model, starts answering OpenAI's routes with it, and returns the names that requests can
// give. Call it once, in place of Serve. It does not block, and Close frees the model.
func (a *API) ServeModel(ctx context.Context, s Source) (names []string, err error) {
	m, err := openModel(ctx, s, servedWorkload)
	if err != nil {
		return nil, err
	}
	framed, err := m.framed()
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	var start *setup.Start
	models := []openai.Model{loaded(m.name, framed)}
	if m.origin.Past.Exists() {
		s.Model.Name = m.name
		start = m.origin.Start(spec.Model(s.Model), m.policy)
		models = trainedAndStart(framed, start)
	}
	a.release = func() error { return errors.Join(start.Close(), m.Close()) }

	mux := http.NewServeMux()
	openai.Handle(mux, func(*http.Request) ([]openai.Model, error) { return models, nil })
	mux.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) {
		api.Reply(w, http.StatusOK, map[string]bool{"ok": true})
	})
	a.start(a.guard.Protect(mux))
	for _, model := range models {
		names = append(names, model.ID)
	}
	return names, nil
}

// models are what a training node answers with.
func (t *trainer) models() []openai.Model {
	m := frame.Model{Policy: t.Policy, Style: t.Learner.Style, MaxTokens: t.Spec.MaxTokens, Temperature: t.Spec.Temperature}
	m.Frame, _ = frame.Choose(t.keeper.record.Frames, "", m.Style, logOrDiscard(nil)) // only a name can be wrong
	models := trainedAndStart(m, t.Start)
	if running := t.running.Load(); running != nil {
		models[0].Until = *running
	}
	return models
}

// trainedAndStart words a question alike for both, so that their answers differ by the training alone.
func trainedAndStart(trained frame.Model, start *setup.Start) []openai.Model {
	open := func(ctx context.Context) (m frame.Model, done func(), err error) {
		m = trained
		m.Policy, done, err = start.Use(ctx)
		return m, done, err
	}
	return []openai.Model{loaded("trained", trained), {ID: "start", Open: open}}
}

func loaded(id string, m frame.Model) openai.Model {
	return openai.Model{ID: id, Open: func(context.Context) (frame.Model, func(), error) { return m, func() {}, nil }}
}
