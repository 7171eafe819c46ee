// Package setup turns a run's settings into a learner and an exchange. The daemon and
// the lockstep both begin here.
package setup

import (
	"cmp"
	"context"
	"errors"

	"starling/engine"
	"starling/identity"
	"starling/node/internal/learner"
	"starling/node/internal/sample"
	"starling/node/internal/settings"
	"starling/rollouts/tasks"
)

// A Run is a learner at its starting weights, and what it was made from.
// A teacher's has no Learner or Start, and a frozen Policy, a Remote, or no model at all.
type Run struct {
	Learner *learner.Learner
	Policy  *engine.Policy
	Remote  *sample.Remote
	Start   *Start // the starting model, beside the policy
	Set     *tasks.Set
	Thinks  bool            // the model thinks before it answers, and needs room for that
	Record  settings.Record // what the home is to remember
	Config  settings.Config // with every default filled in

	validation []tasks.Question
}

// Open reads the questions of a valid Config and loads its model. Close the run after use.
func Open(ctx context.Context, s settings.Config, node identity.ID, origin Origin) (_ *Run, err error) {
	r := &Run{}
	if !origin.Trained { // nothing depends on the defaults of an earlier start
		origin.Past.Defaults = settings.Config{}
	}
	questions := settings.OrTasks(s.Questions, origin.Past.DefaultsFor(s.Model, engine.Info{}))
	questions.MaxDataMemory = s.Model.MaxMemory
	if r.Set, err = Questions(ctx, questions, origin.Log, s.Progress); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = r.Close()
		}
	}()
	if err := s.CheckUse(r.Set); err != nil {
		return nil, err
	}
	if !questions.OwnReward() { // before any model is downloaded
		if err := r.Set.Check(ctx); err != nil {
			return nil, err
		}
	}
	if s.Endpoint != "" || !s.Asks() {
		return r, r.openRemote(ctx, s, origin.Past)
	}
	if s.Model.Name == engine.Starter && !origin.Trained && !origin.hasBase() { // no weights in the home came from a warm-up
		origin.Past.WarmUp = warmUpFor(r.Set)
	}
	if !origin.Past.Exists() {
		origin.Past.Sequences = settings.CardSequences(s.Model)
	}
	if err := r.load(ctx, s, origin); err != nil {
		return nil, err
	}
	r.Set.SetProgress(0, r.Config.Rounds)
	r.Set.SetTokenizer(Encoder(r.Policy, s.Model.Name).Completion)
	if questions.OwnReward() { // which may want the model's tokens
		if err := r.Set.Check(ctx); err != nil {
			return nil, err
		}
	}
	if s.Teaches {
		r.Config = r.Record.FillTeaching(s)
		return r, nil
	}
	r.Start = origin.Start(r.besideData(s.Model), r.Policy)
	if r.validation, err = r.Set.HeldOut(ctx, tasks.Validation, r.Config.EvalQuestions); err != nil {
		return nil, err
	}
	r.Learner = r.newLearner(node)
	return r, cmp.Or(r.Learner.Check(), r.addControls(ctx, origin.Log))
}

// besideData leaves the model the part of --max-memory that the data does not take.
func (r *Run) besideData(m settings.Model) settings.Model {
	if m.MaxMemory > 0 {
		m.MaxMemory = max(m.MaxMemory-r.Set.DataMemory(), 1)
	}
	return m
}

// load plans the model's memory for its workload, and loads it. Only its template can tell
// whether it will think, so a model that turns out to need room for that is loaded again.
func (r *Run) load(ctx context.Context, s settings.Config, origin Origin) (err error) {
	options := origin.Options(r.besideData(s.Model))
	// Only the rate depends on the memory plan, and the plan does not depend on the rate.
	planned := origin.Past.Next(s, r.Set, engine.Info{}, r.Thinks)
	if options.Workload, err = r.workload(planned.Fill(s)); err != nil {
		return err
	}
	if s.Teaches {
		options = forTeacher(options, planned.FillTeaching(s))
	}
	if r.Policy, err = origin.Load(ctx, options); err != nil {
		return err
	}
	r.Thinks = r.Thinks || r.thinks(s.Model)
	r.Record = origin.Past.Next(s, r.Set, r.Policy.Info(), r.Thinks)
	r.Config = r.Record.Fill(s)
	if !r.Policy.CanThink() && s.Thinking == "on" {
		origin.Log.Warn("--thinking on does nothing: the model has no chat template that knows of thinking")
	}
	if r.Config.MaxTokens == planned.AnswerTokens {
		return nil
	}
	if err := r.Policy.Close(); err != nil {
		return err
	}
	return r.load(ctx, s, origin)
}

// thinks reports whether the model thinks on any of a sample of the questions, since rows may have options of their own.
func (r *Run) thinks(m settings.Model) bool {
	const samples = 64
	encoder := Encoder(r.Policy, m.Name)
	for _, source := range r.Set.AllSources() {
		for seed := uint64(0); seed < samples && r.Policy.CanThink(); seed++ {
			if q, err := r.Set.Draw(source, seed); err == nil && encoder.Thinks(q) {
				return true
			}
		}
	}
	return false
}

// Close frees the model and stops any reward command.
func (r *Run) Close() error {
	if r.Remote != nil {
		r.Remote.Client.Close()
	}
	if r.Policy == nil {
		return r.Set.Close()
	}
	return errors.Join(r.Start.Close(), r.Policy.Close(), r.Set.Close())
}

// workload estimates the largest round from a sample of the questions, before any tokenizer is loaded.
func (r *Run) workload(s settings.Config) (engine.Workload, error) {
	const samples, templateTokens, bytesPerToken = 64, 48, 2 // a low guess
	const openingTokens = 512
	longest, compact := 0, settings.IsStarter(s.Model.Name)
	for _, source := range r.Set.AllSources() {
		for seed := range uint64(samples) {
			q, err := r.Set.Draw(source, seed)
			if err != nil {
				return engine.Workload{}, err
			}
			if q.Interactive() && q.RunsCommand() { // whose opening is not known yet
				longest = max(longest, openingTokens)
			}
			if compact {
				longest = max(longest, len(q.Compact()))
			} else {
				longest = max(longest, len(q.Plain())/bytesPerToken)
			}
		}
	}
	local, _, extra := s.Groups()
	return engine.Workload{
		Prompts: local + extra, Completions: s.Completions,
		PromptTokens: longest + templateTokens, CompletionTokens: s.MaxTokens,
	}, nil
}
