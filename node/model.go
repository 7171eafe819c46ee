package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"strings"

	"starling/engine"
	"starling/node/internal/home"
	"starling/node/internal/train"
	"starling/rollouts/tasks"
)

// Source names a model to use: the starting model Model.Name if that is set, or
// else the newest checkpoint in Home.
type Source struct {
	Model ModelConfig
	Home  string
	Best  bool // the checkpoint with the best held-out accuracy, not the newest
	Log   *slog.Logger
}

// A Model answers questions and cannot be trained.
type Model struct {
	policy   *engine.Policy
	dialect  train.Dialect
	defaults profile
	name     string
	round    int
	past     record // empty for a starting model
}

// OpenModel loads a model. It takes no lock, so it can read the home of a running node.
func OpenModel(ctx context.Context, s Source) (*Model, error) {
	log := logOrDiscard(s.Log)
	m := &Model{name: s.Model.Name}
	var dir home.Dir
	var checkpoint *home.Checkpoint
	var err error
	if m.name == "" {
		dir = home.Dir(s.Home)
		if checkpoint, err = m.openHome(dir, s.Best, log); err != nil {
			return nil, err
		}
	}
	if checkpoint != nil {
		defer checkpoint.Close()
	}

	s.Model.Name, s.Model.LoRARank = m.name, m.past.LoRARank
	options := s.Model.options(log)
	options.Frozen = true
	if m.policy, err = m.past.load(ctx, options, dir); err != nil {
		return nil, err
	}
	if checkpoint != nil {
		if err := m.policy.Restore(checkpoint.Tensors()); err != nil {
			_ = m.Close()
			return nil, fmt.Errorf("cannot read %s: %w", checkpoint.Path(), err)
		}
	}
	m.defaults = m.past.profile(s.Model)
	m.dialect = m.defaults.dialect(m.policy)
	return m, nil
}

// openHome returns the checkpoint to use, or nil if that is the starting model.
func (m *Model) openHome(dir home.Dir, best bool, log *slog.Logger) (checkpoint *home.Checkpoint, err error) {
	if dir == "" {
		return nil, configErrorf("no model was named: give --model or --home")
	}
	if found, err := dir.ReadRecord(&m.past); !found {
		return nil, cmp.Or(err, fmt.Errorf("no node has trained in %s: run `starling node` there first, or give --model", dir))
	}
	var s state
	if best {
		if checkpoint, err = home.OpenCheckpoint(dir.Best(), &s); errors.Is(err, fs.ErrNotExist) {
			log.Warn("no checkpoint has beaten the starting model yet, so that is the best", "home", dir)
			err = nil
		}
	} else {
		var damage []error
		checkpoint, damage, err = dir.Newest(&s)
		if len(damage) > 0 {
			log.Warn(fmt.Sprintf("%v; using the checkpoint of round %d", damage[0], s.Round))
		} else if checkpoint == nil && err == nil {
			log.Warn("there is no checkpoint yet, so this is the starting model", "home", dir)
		}
	}
	m.name, m.round = m.past.Model, s.Round
	return checkpoint, err
}

// Name is the starting model's.
func (m *Model) Name() string { return m.name }

// Round is how many rounds the model has been trained for.
func (m *Model) Round() int { return m.round }

// Policy gives the engine's own operations, such as Score and Export.
func (m *Model) Policy() *engine.Policy { return m.policy }

// Close frees the model.
func (m *Model) Close() error { return m.policy.Close() }

// Questions returns c if it names any questions. Otherwise it adds those that the
// home was trained on, or else the model's default tasks.
func (m *Model) Questions(c tasks.Config) tasks.Config {
	if c = m.past.Questions.fill(c); len(c.EvalData) > 0 {
		return c
	}
	return m.defaults.questions(c)
}

// Prompt returns the tokens with which training asks a question. If they are past
// the model's context it returns them with an error that matches [engine.ErrTooLong].
func (m *Model) Prompt(q tasks.Question) ([]int32, error) { return m.dialect.Prompt(q) }

// Decoding says how to sample answers. Its zero value samples as training did.
type Decoding struct {
	MaxTokens   int
	Temperature float64
	Greedy      bool
	Seed        uint64
}

func (m *Model) temperature(d Decoding) float64 {
	if d.Greedy {
		return 0
	}
	return cmp.Or(d.Temperature, m.past.Temperature, 1)
}

// askTokens is the default limit on an answer to Ask.
const askTokens = 512

// Ask answers text, which is a user's turn for a chat model, and the beginning of
// a document for any other. Stream, unless nil, gets the answer piece by piece.
func (m *Model) Ask(ctx context.Context, text string, d Decoding, stream func(string)) (answer string, err error) {
	var prompt []int32
	switch m.dialect.Style {
	case tasks.Chat:
		var messages []engine.Message
		if system := m.past.Questions.System; system != "" {
			messages = append(messages, engine.Message{Role: "system", Content: system})
		}
		if prompt, err = m.policy.EncodeChat(append(messages, engine.Message{Role: "user", Content: text})); err != nil {
			return "", err
		}
	case tasks.Compact:
		prompt = m.policy.EncodePrompt(strings.TrimSuffix(text, "=") + "=")
	case tasks.Plain:
		prompt = m.policy.EncodePrompt(text)
	}
	sampling := engine.Sampling{MaxTokens: cmp.Or(d.MaxTokens, askTokens), Temperature: m.temperature(d)}
	if stream != nil {
		sampling.Stream = func(_, _ int, piece string) { stream(piece) }
	}
	groups, err := m.policy.Generate(ctx, []engine.Prompt{{Tokens: prompt, Completions: 1, Seed: d.Seed}}, sampling)
	if err != nil {
		return "", err
	}
	return groups[0][0].Text, nil
}

// Outcome counts how the sampled answers to one question fared.
type Outcome = train.Outcome

// Evaluate samples answers to questions of a set, and returns an Outcome for each.
// Progress may be nil.
func (m *Model) Evaluate(ctx context.Context, set *tasks.Set, questions []tasks.Question, samples int, d Decoding, progress func(done, total int)) ([]Outcome, error) {
	var sources []tasks.Source
	for _, q := range questions {
		if !slices.Contains(sources, q.Source) {
			sources = append(sources, q.Source)
		}
	}
	exam := train.Exam{
		Questions: questions, Samples: max(samples, 1), Seed: d.Seed, Progress: progress,
		MaxTokens: cmp.Or(d.MaxTokens, m.past.MaxTokens, m.defaults.maxTokens(set, sources)), Temperature: m.temperature(d),
	}
	return exam.Sit(ctx, m.dialect)
}
