package node

import (
	"cmp"
	"strings"
	"time"

	"starling/engine"
	"starling/node/internal/train"
	"starling/rollouts/tasks"
)

const (
	defaultGroups      = 4 // local, and external
	defaultCompletions = 8

	// imitationQuestions is the batch of a supervised step.
	imitationQuestions = 16
)

// A profile holds the defaults that depend on the model and the device.
type profile struct {
	name   string // as home.json records it
	model  string
	family string // of tasks
	// Adapters start from zero and have few weights, so they take a higher rate.
	rate, loraRate float64
	// The default limit on a completion is what the tasks suggest, within these bounds.
	fewestTokens, mostTokens int
	// bytesPerToken is a low guess, for planning memory before the tokenizer is loaded.
	bytesPerToken int

	evalEvery, evalQuestions, evalSamples int
	checkpointEvery                       time.Duration
}

var (
	starterProfile = profile{
		name: "starter", model: engine.Starter, family: tasks.Short, rate: 3e-4, loraRate: 1e-3,
		fewestTokens: 8, mostTokens: 64, bytesPerToken: 1,
		evalEvery: 100, evalQuestions: 600, evalSamples: 2, checkpointEvery: 30 * time.Second,
	}
	cpuProfile = profile{
		name: "cpu", model: "HuggingFaceTB/SmolLM2-135M-Instruct", family: tasks.Paper, rate: 2e-5, loraRate: 2e-4,
		fewestTokens: 16, mostTokens: 256, bytesPerToken: 2,
		evalEvery: 50, evalQuestions: 144, evalSamples: 2, checkpointEvery: 10 * time.Minute,
	}
	gpuProfile = profile{
		name: "gpu", model: "Qwen/Qwen2.5-0.5B-Instruct", family: tasks.Paper, rate: 5e-6, loraRate: 5e-5,
		fewestTokens: 256, mostTokens: 1024, bytesPerToken: 2,
		evalEvery: 100, evalQuestions: 450, evalSamples: 2, checkpointEvery: 10 * time.Minute,
	}
)

func (m ModelConfig) profile() profile {
	switch {
	case m.Name == engine.Starter || isExportedStarter(m.Name):
		return starterProfile
	case strings.HasPrefix(m.Device, "cuda"), m.Device != "cpu" && engine.GPUs() > 0:
		return gpuProfile
	}
	return cpuProfile
}

// profile keeps a home to the defaults that it began with, so that a card that
// fails after a reboot changes neither its rate nor its exam.
func (r record) profile(m ModelConfig) profile {
	for _, p := range []profile{starterProfile, cpuProfile, gpuProfile} {
		if p.name == r.Profile {
			return p
		}
	}
	return m.profile()
}

// questions returns c, with the default tasks if it names nothing to ask.
func (p profile) questions(c tasks.Config) tasks.Config {
	if len(c.Tasks) == 0 && len(c.Data) == 0 {
		c.Tasks = []string{p.family}
	}
	return c
}

func (p profile) maxTokens(set *tasks.Set, sources []tasks.Source) int {
	limit := p.fewestTokens
	for _, source := range sources {
		limit = max(limit, set.MaxTokens(source))
	}
	return min(limit, p.mostTokens)
}

// settings fills in what t leaves open. The rate waits for the memory plan.
func (p profile) settings(t TrainingConfig, set *tasks.Set) train.Settings {
	return train.Settings{
		Local:       valueOr(t.Local, defaultGroups),
		External:    valueOr(t.External, defaultGroups),
		Completions: cmp.Or(t.Completions, defaultCompletions),
		MaxTokens:   cmp.Or(t.MaxTokens, p.maxTokens(set, set.Sources())),
		Temperature: cmp.Or(t.Temperature, 1),
		Steps:       cmp.Or(t.StepsPerRound, 1),
	}
}

func (p profile) rateFor(plan engine.Plan) float64 {
	if plan.LoRARank > 0 {
		return p.loraRate
	}
	return p.rate
}

// workload estimates the largest round from a sample of the questions.
func (p profile) workload(s train.Settings, set *tasks.Set) (engine.Workload, error) {
	const samples, templateTokens = 64, 48
	longest := 0
	for _, source := range set.Sources() {
		for seed := range uint64(samples) {
			q, err := set.Draw(source, seed)
			if err != nil {
				return engine.Workload{}, err
			}
			if p.model == engine.Starter {
				longest = max(longest, len(q.Compact()))
			} else {
				longest = max(longest, len(q.Plain()))
			}
		}
	}
	return engine.Workload{
		Prompts:          s.Local + s.External,
		Completions:      s.Completions,
		PromptTokens:     longest/p.bytesPerToken + templateTokens,
		CompletionTokens: s.MaxTokens,
	}, nil
}

// dialect says how to put questions to a model.
func (p profile) dialect(policy *engine.Policy) train.Dialect {
	switch {
	case policy.Info().Chat:
		return train.Dialect{Policy: policy, Style: tasks.Chat}
	case p.model == engine.Starter:
		return train.Dialect{Policy: policy, Style: tasks.Compact}
	}
	return train.Dialect{Policy: policy, Style: tasks.Plain}
}
