package setup

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"slices"

	"starling/engine"
	"starling/identity"
	"starling/node/internal/group"
	"starling/node/internal/learner"
	"starling/node/internal/rule"
	"starling/node/internal/sample"
	"starling/node/internal/settings"
	"starling/rollouts/tasks"
)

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

// weighing shows groups to an embedder's rule.
func weighing(r settings.LearningRule) func(*group.Group) []float64 {
	return func(g *group.Group) []float64 {
		return r.Advantages(settings.ScoredGroup{Question: g.Question, Completions: slices.Clone(g.Completions), Foreign: g.Foreign})
	}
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
