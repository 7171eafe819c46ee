package setup

import (
	"cmp"
	"context"
	"fmt"

	"starling/engine"
	"starling/node/internal/sample"
	"starling/node/internal/settings"
	"starling/rollouts/tasks/endpoint"
)

// openRemote gives a teacher's run the model behind its endpoint, unless it is to ask nothing. It sends no question yet.
func (r *Run) openRemote(ctx context.Context, s settings.Config, past settings.Record) error {
	r.Thinks = s.Thinking == "on"
	r.Record = past.Next(s, r.Set, engine.Info{Chat: true}, r.Thinks)
	c := r.Record.FillTeaching(s)
	if r.Config = c; !c.Asks() {
		return nil
	}
	client, err := endpoint.New(endpoint.Config{
		URL: c.Endpoint, Model: c.Model.Name, Key: c.EndpointKey, Parallel: c.Parallel, Timeout: c.EndpointTimeout, MaxRequests: int64(c.RequestLimit()),
	})
	if err != nil {
		return settings.Invalidf("--endpoint: %w", err)
	}
	r.Remote = &sample.Remote{Client: client, ThinkingTokens: cmp.Or(s.MaxTokens, settings.AnswerTokens("", r.Set, r.Set.Sources(), true))}
	if c.Model.Name, err = client.Model(ctx); err != nil {
		return fmt.Errorf("--endpoint: %w; check the address, --model and --endpoint-key", err)
	}
	if r.Config = c; c.OwnReward() {
		return r.Set.Check(ctx)
	}
	return nil
}

// forTeacher turns the options of a model that trains into those of a frozen one. Its memory is
// planned for answers no longer than those that `serve` plans for. Longer ones take turns.
func forTeacher(options engine.Options, filled settings.Config) engine.Options {
	const longest = 1024
	w := &options.Workload
	options.Frozen, w.CompletionTokens = true, min(w.CompletionTokens, longest)
	w.Prompts, w.Completions = max(filled.Parallel/filled.Completions, 1), filled.Completions
	return options
}
