// Package setup turns a run's settings into a learner and an exchange. The daemon and
// the lockstep both begin here.
package setup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"slices"

	"starling/engine"
	"starling/identity"
	"starling/node/internal/exchange"
	"starling/node/internal/group"
	"starling/node/internal/learner"
	"starling/node/internal/rule"
	"starling/node/internal/sample"
	"starling/node/internal/settings"
	"starling/node/internal/share"
	"starling/rollouts/tasks"
	"starling/swarm"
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

// addControls sets the rate's schedule, LoRA's alpha and the KL penalty. That keeps the starting model until Close.
func (r *Run) addControls(ctx context.Context, log *slog.Logger) error {
	s, l := r.Config, r.Learner
	l.Schedule, l.LoRAAlpha = learner.Schedule{WarmUp: s.WarmUpRounds, Decay: s.RateSchedule, Last: s.Rounds}, s.LoRAAlpha
	if s.LoRAAlpha > 0 && r.Policy.Info().Plan.LoRARank == 0 {
		log.Warn("--lora-alpha does nothing, since every weight is trained; --lora-rank trains an adapter")
	}
	if s.KLBeta == 0 {
		return nil
	}
	start, _, err := r.Start.Use(ctx)
	if err != nil {
		return fmt.Errorf("--kl-beta: %w", err)
	}
	l.KL = learner.Penalty{Beta: s.KLBeta, Score: start.Score}
	return nil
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

// Questions opens a set of questions, fetching any that are on the Hub.
func Questions(ctx context.Context, c tasks.Config, log *slog.Logger, progress func(string, int64, int64)) (*tasks.Set, error) {
	c.Log = cmp.Or(c.Log, log, slog.New(slog.DiscardHandler))
	if c.Fetch == nil {
		c.Fetch = fetcher(c, progress)
	}
	return tasks.Open(ctx, c)
}

// fetcher fetches data sets from the Hub. Under --data-unchecked it takes a benchmark's only split, with a warning.
func fetcher(c tasks.Config, progress func(string, int64, int64)) func(context.Context, string, string) iter.Seq2[string, error] {
	return func(ctx context.Context, name, split string) iter.Seq2[string, error] {
		return func(yield func(string, error) bool) {
			for path, err := range engine.FetchDataset(ctx, name, split, progress) {
				if c.DataUnchecked && errors.Is(err, engine.ErrBenchmark) {
					c.Log.Warn("this data set has only a test or validation split, which is trained on: a score on it says nothing", "file", name)
					engine.FetchDataset(ctx, name, "", progress)(yield)
					return
				}
				if !yield(path, err) {
					return
				}
			}
		}
	}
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

func (r *Run) newLearner(node identity.ID) *learner.Learner {
	s, encoder := r.Config, Encoder(r.Policy, r.Config.Model.Name)
	questions := learner.Questions{Set: r.Set, Sources: r.Set.Sources()}
	if !s.NoCurriculum {
		questions = questions.WithCurriculum(s.MaxTokens)
	}
	l := &learner.Learner{
		Encoder: encoder, Questions: questions, Exam: r.Exam(1, 0),
		Settings: learner.Settings{
			Size: rule.Size{Completions: s.Completions}, MaxTokens: s.MaxTokens,
			Temperature: s.Temperature, Rate: *s.Rate, Steps: s.StepsPerRound, Seed: *s.Seed, RewardWorkers: r.Set.RewardWorkers(),
		},
	}
	l.CarryOver, l.Overlap = s.CarryOver == "on", s.OwnReward()
	l.Local, l.External, l.Extra = s.Groups()
	if l.Rule, _ = rule.Named(s.Rule); s.LearningRule != nil {
		l.Rule = rule.Custom(weighing(s.LearningRule))
	}
	if s.Swarm != nil { // members that were given the same seed must still read the swarm's list in different orders
		l.Seed, l.Unfiltered = learner.Stream(l.Seed, node.String(), 0).Uint64(), s.NoFilter
	}
	return l
}

// ReviseReward makes the run's reward a new one, and so gives the learner a new exam.
func (r *Run) ReviseReward() {
	r.Record.Graders.Revisions++
	r.Record.Graders = r.Record.Graders.Next(r.Config.Questions)
	r.Learner.Exam = r.Exam(1, 0)
}

// Exam returns an exam on the validation questions. A node's own asks for one greedy answer, which is what its user will get.
func (r *Run) Exam(samples int, temperature float64) learner.Exam {
	s := r.Config
	e := learner.Exam{
		Questions: r.validation,
		Samples:   samples, MaxTokens: s.MaxTokens, Temperature: temperature, Workers: r.Set.RewardWorkers(),
	}
	terms := fmt.Append(nil, e.Samples, e.MaxTokens, e.Temperature, s.System, s.RewardCommand, s.Thinking, s.ChatTemplateKwargs)
	// A term counts only where it applies, so that adding one leaves the exams of other runs, and their curves, as they were.
	if r.Policy.CanThink() {
		terms = append(terms, "thinking"...)
	}
	if s.MaxTurns > 0 {
		terms = fmt.Append(terms, " turns ", s.MaxTurns)
	}
	if s.Examples > 0 {
		terms = fmt.Append(terms, " examples ", s.Examples)
	}
	if g := r.Record.Graders; g.Now != g.First {
		terms = append(terms, g.Now...)
	}
	if s.RightAt != nil {
		terms = fmt.Append(terms, " right at ", *s.RightAt)
	}
	for _, q := range e.Questions {
		terms = append(terms, q.Ref...)
	}
	e.ID = fmt.Sprintf("%.8x", sha256.Sum256(terms))
	return e
}

// Encoder says how to put questions to a model.
func Encoder(policy *engine.Policy, model string) sample.Encoder {
	switch {
	case policy.Info().Chat:
		return sample.Encoder{Policy: policy, Style: tasks.Chat}
	case settings.IsStarter(model):
		return sample.Encoder{Policy: policy, Style: tasks.Compact}
	}
	return sample.Encoder{Policy: policy, Style: tasks.Plain}
}

// Exchange returns the part of an exchange's configuration that the settings decide.
func Exchange(s settings.Config, key *identity.Key) exchange.Config {
	c := exchange.Config{Key: key, MaxStore: s.MaxStore, MaxLibrary: s.MaxLibrary, Model: share.ModelName(s.Model.Name), Grader: Grader(s.Questions, 0)}
	if s.Swarm != nil {
		c.Swarm, c.Private = swarm.ID(s.Swarm.Name, s.Key), s.Key != nil
		c.Allow, c.Block = s.Allow, s.Block
		c.Trust.All, c.Trust.Authors = s.Trusted()
		c.ShareData, c.PeerQuestions, c.RewardPeers = s.ShareData, s.PeerQuestions, s.RewardPeers
	}
	return c
}

// Grader names the user's own reward or environment, after so many revisions (see [settings.Graders]).
func Grader(q tasks.Config, revisions int) string {
	return settings.Graders{Revisions: revisions}.Next(q).Now + q.EnvReset
}

// weighing shows groups to an embedder's rule.
func weighing(r settings.LearningRule) func(*group.Group) []float64 {
	return func(g *group.Group) []float64 {
		return r.Advantages(settings.ScoredGroup{Question: g.Question, Completions: slices.Clone(g.Completions), Foreign: g.Foreign})
	}
}
