package engine

import (
	"context"
	"fmt"

	"starling/engine/internal/chat"
	"starling/engine/internal/hub"
	"starling/engine/internal/model"
	"starling/engine/internal/safetensors"
	"starling/engine/internal/tokenizer"
)

// A source is all of a model but its weights.
type source struct {
	dir         string // empty for a built-in model
	config      model.Config
	tokenizer   *tokenizer.Tokenizer
	template    *chat.Template // nil if it has none
	fingerprint string
	narrow      bool // BF16 holds its weights exactly
}

// openSource also returns the weights, or nil if they are to be drawn at random.
func openSource(ctx context.Context, o Options) (s source, weights *safetensors.Reader, err error) {
	if isBuiltIn(o.Model) {
		s, err = builtIn(o.Model, o.Seed)
		return s, nil, err
	}
	if s.dir, err = hub.Resolve(ctx, o.Model, o.Progress); err != nil {
		return s, nil, err
	}
	if s.config, err = model.ReadConfig(s.dir); err != nil {
		return s, nil, err
	}
	if s.tokenizer, err = tokenizer.Load(s.dir); err != nil {
		return s, nil, err
	}
	if s.template, err = chat.Load(s.dir, s.tokenizer); err != nil {
		return s, nil, err
	}
	if weights, err = safetensors.Open(s.dir); err != nil {
		return s, nil, err
	}
	if s.fingerprint, err = weights.Fingerprint(); err != nil {
		_ = weights.Close()
		return s, nil, fmt.Errorf("reading %s: %w", o.Model, err)
	}
	s.narrow = weights.IsBF16()
	return s, weights, nil
}
