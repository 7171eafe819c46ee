// Package model loads a model that answers and is not trained: a starting model, or what a home has learnt.
package model

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"starling/engine"
	"starling/node/internal/approval"
	"starling/node/internal/frame"
	"starling/node/internal/home"
	"starling/node/internal/learner"
	"starling/node/internal/sample"
	"starling/node/internal/settings"
	"starling/node/internal/setup"
	"starling/node/internal/stored"
	"starling/rollouts/tasks"
)

// Source names a model to use: the starting model Model.Name if that is set, or
// else the newest checkpoint in Home. If the exam has shown that one to be harmed, it is the best.
type Source struct {
	Model  settings.Model
	Home   string
	Best   bool // the checkpoint with the best held-out reward, not the newest
	Newest bool // the newest, even if it is harmed
	Log    *slog.Logger

	// Examine is the most validation questions to put to newest weights that came after the last exam.
	Examine int

	// Tasks are those that a starting model will be asked. The starter is warmed up as it is for a node on them.
	Tasks []string

	// Ask, an export and a served model word a question as training did: with the instruction and examples of
	// Task, which is a task's or a data file's name and by default the first file. Raw leaves them out.
	Task string
	Raw  bool

	Workload engine.Workload // sizes the model's memory; zero suits an evaluation
}

var quiet = slog.New(slog.DiscardHandler)

// A Model answers questions and cannot be trained.
type Model struct {
	policy   *engine.Policy
	encoder  sample.Encoder
	defaults settings.Config
	origin   setup.Origin
	past     settings.Config // empty for a starting model
	name     string
	state    learner.State
	source   Source
	framed   func() (frame.Model, error) // on demand, since it may have to read the data
}

// Open loads a model. It takes no lock, so it can read the home of a running node.
func Open(ctx context.Context, s Source) (*Model, error) {
	m, err := load(ctx, s)
	if err != nil {
		return nil, err
	}
	harm := m.examine(ctx)
	if harm.Text == "" && ctx.Err() == nil {
		return m, nil
	}
	if err := cmp.Or(m.Close(), ctx.Err()); err != nil {
		return nil, err
	}
	s.Best = true
	best, err := load(ctx, s)
	if err != nil {
		return nil, noBest(harm, err)
	}
	tellBest(m.origin.Log, m.origin.Home, harm, best.Round(), m.Round())
	return best, nil
}

func load(ctx context.Context, s Source) (_ *Model, err error) {
	m := &Model{origin: setup.Origin{Log: cmp.Or(s.Log, quiet)}, source: s}
	var found stored.Run
	if s.Model.Name == "" {
		m.origin.Home = home.At(s.Home)
		if found, err = choose(m.origin.Home, s, m.origin.Log); err != nil {
			return nil, err
		}
		defer found.Close()
	}
	m.origin.Past, m.past, m.state = found.Record, found.Record.Settings, found.State.State
	m.name = cmp.Or(s.Model.Name, m.past.Model.Name)
	if s.Model.Name == engine.Starter {
		m.origin.Past.WarmUp = setup.WarmUpFor(ctx, s.Tasks)
	}

	s.Model.Name, s.Model.LoRARank, s.Model.BaseBits = m.name, found.Record.LoRARank, found.Record.BaseBits
	options := m.origin.Options(s.Model)
	options.Frozen, options.Workload = true, s.Workload
	if m.policy, err = m.origin.Load(ctx, options); err != nil {
		return nil, err
	}
	if found.Checkpoint != nil {
		if err := m.policy.Restore(found.Checkpoint.Tensors()); err != nil {
			_ = m.Close()
			return nil, fmt.Errorf("cannot read %s: %w", found.Checkpoint.Path(), err)
		}
	}
	m.defaults = found.Record.DefaultsFor(s.Model, m.policy.Info())
	m.encoder = setup.Encoder(m.policy, m.name)
	m.framed = sync.OnceValues(func() (frame.Model, error) { return m.findFrame(context.WithoutCancel(ctx)) })
	return m, nil
}

// Name is the starting model's.
func (m *Model) Name() string { return m.name }

// Round is how many rounds the model has been trained for.
func (m *Model) Round() int { return m.state.Round }

// Home is the folder that the model was trained in. It is empty for a starting model.
func (m *Model) Home() string { return m.origin.Home.String() }

// State is what training had come to when the checkpoint was saved.
func (m *Model) State() learner.State { return m.state }

// Settings are those of the home's run, with the default tasks if it named none.
func (m *Model) Settings() settings.Config {
	s := m.past
	s.Questions = settings.OrTasks(s.Questions, m.defaults)
	return s
}

// Framed returns the policy with the wording that it was trained in.
func (m *Model) Framed() (frame.Model, error) { return m.framed() }

// Policy gives the engine's own operations, such as Score and Export.
func (m *Model) Policy() *engine.Policy { return m.policy }

// Encoder puts questions to the model as training did.
func (m *Model) Encoder() sample.Encoder { return m.encoder }

// Close frees the model.
func (m *Model) Close() error { return m.policy.Close() }

// Questions returns c if it names any questions. Otherwise it adds those that the home was trained
// on, or else the model's default tasks. It warns of a reward command or environment in the home that
// this user has never given, and leaves those out.
func (m *Model) Questions(c tasks.Config) tasks.Config {
	filled, err := m.questions(c)
	if err != nil {
		m.origin.Log.Warn(err.Error())
		filled = approval.Without(filled, c)
	}
	return filled
}

// OpenQuestions opens what Questions returns, but refuses where that would leave something out.
func (m *Model) OpenQuestions(ctx context.Context, c tasks.Config) (*tasks.Set, error) {
	_ = approval.Approve(c) // if this fails, the user is only asked again
	return m.openQuestions(ctx, c, m.origin.Log)
}

func (m *Model) openQuestions(ctx context.Context, c tasks.Config, log *slog.Logger) (*tasks.Set, error) {
	c, err := m.questions(c)
	if err != nil {
		return nil, err
	}
	set, err := setup.Questions(ctx, c, log, m.source.Model.Progress)
	if err == nil {
		m.Tokenize(set)
		set.SetProgress(m.past.Rounds, m.past.Rounds) // a reward with a schedule judges every model as at its end
	}
	return set, err
}

// Tokenize has a set's reward read completions in this model's tokens.
func (m *Model) Tokenize(set *tasks.Set) { set.SetTokenizer(m.encoder.Completion) }

func (m *Model) questions(c tasks.Config) (_ tasks.Config, err error) {
	c.Worked = m.past.ImitatesWhole() // so that any file is worded as in training
	if len(c.EvalData)+len(c.ValidData) > 0 {
		return c, nil
	}
	if !settings.AsksQuestions(c) {
		c, err = m.origin.Past.Questions(c, m.origin.Home.String())
	}
	return settings.OrTasks(c, m.defaults), err
}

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
	return cmp.Or(d.Temperature, m.past.Temperature, m.defaults.Temperature)
}

// Exam returns an exam on questions of a set, with the limits that the model was trained under.
func (m *Model) Exam(set *tasks.Set, questions []tasks.Question, samples int, d Decoding) learner.Exam {
	var sources []tasks.Source
	for _, q := range questions {
		if !slices.Contains(sources, q.Source) {
			sources = append(sources, q.Source)
		}
	}
	thinks := slices.ContainsFunc(questions, m.encoder.Thinks)
	return learner.Exam{
		Questions: questions, Samples: max(samples, 1), Seed: d.Seed, Workers: set.RewardWorkers(),
		MaxTokens: cmp.Or(d.MaxTokens, m.past.MaxTokens, settings.AnswerTokens(m.name, set, sources, thinks)), Temperature: m.temperature(d),
	}
}
