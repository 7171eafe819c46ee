package spec

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"time"

	"starling/engine"
	"starling/node/internal/rule"
	"starling/rollouts/tasks"
	"starling/rollouts/tasks/catalog"
)

const (
	defaultGroups      = 4 // local, and external
	defaultCompletions = 8
	defaultIntake      = 16 // foreign groups, under a rule that trains on one solution of each
)

// A Profile holds the defaults that depend on the model and the device.
type Profile struct {
	Name   string // as home.json records it
	Model  string
	Family string // of tasks
	// Adapters start from zero and have few weights, so they take a higher rate.
	rate, loraRate float64
	sized          bool // see Record.Sized
	sequences      int  // see Record.Sequences

	Thinks      bool // the model thinks before it answers, and needs room for that
	firstLimits bool // see Record.FirstLimits
	// The bounds on a completion's default limit, for the starter and under firstLimits.
	fewestTokens, mostTokens int

	evalEvery, evalQuestions int
	checkpointEvery          time.Duration
}

var (
	starterProfile = Profile{
		Name: "starter", Model: engine.Starter, Family: catalog.Short, rate: 3e-4, loraRate: 1e-3,
		fewestTokens: 8, mostTokens: 64, evalEvery: 100, evalQuestions: 600, checkpointEvery: 30 * time.Second,
	}
	cpuProfile = Profile{
		Name: "cpu", Model: "HuggingFaceTB/SmolLM2-135M-Instruct", Family: catalog.Paper, rate: 2e-5, loraRate: 2e-4,
		fewestTokens: 16, mostTokens: 256, evalEvery: 50, evalQuestions: 144, checkpointEvery: 10 * time.Minute,
	}
	gpuProfile = Profile{
		Name: "gpu", Model: "Qwen/Qwen2.5-0.5B-Instruct", Family: catalog.Paper, rate: 5e-6, loraRate: 5e-5,
		fewestTokens: 256, mostTokens: 1024, evalEvery: 100, evalQuestions: 450, checkpointEvery: 10 * time.Minute,
	}
)

// ProfileFor returns the defaults of a new home.
func ProfileFor(m Model) Profile {
	switch {
	case m.Name == engine.Starter || isExportedStarter(m.Name):
		return starterProfile
	case strings.HasPrefix(m.Device, "cuda"), m.Device != "cpu" && engine.GPUs() > 0:
		return gpuProfile
	}
	return cpuProfile
}

// Defaults keeps a home to the profile that it began with, so that a card that
// fails after a reboot changes neither its rate nor its exam.
func (r Record) Defaults(m Model) (profile Profile) {
	for _, p := range []Profile{starterProfile, cpuProfile, gpuProfile} {
		if p.Name == r.Profile {
			profile = p
		}
	}
	if profile.Name == "" {
		profile = ProfileFor(m)
	}
	profile.firstLimits, profile.sequences = r.FirstLimits, r.Sequences
	profile.sized = r.Sized || r.Profile == "" && !r.Exists() && !r.FirstLimits
	return profile
}

// Questions returns q, with the default tasks if it names nothing to train on.
func (p Profile) Questions(q Questions) Questions {
	if len(q.Tasks)+len(q.Data)+len(q.Generators)+len(q.Env) == 0 {
		q.Tasks = []string{p.Family}
	}
	return q
}

// ForSearch returns the profile of a starter that was warmed up for the search tasks. It has
// all to learn, where on the short tasks it has mostly to sharpen what it knows.
func (p Profile) ForSearch() Profile {
	p.rate = 1e-3
	return p
}

// Rate is the default learning rate under a memory plan.
func (p Profile) Rate(plan engine.Plan) float64 {
	if plan.LoRARank > 0 {
		return p.loraRate
	}
	return p.rate
}

// Fill returns s with a default for each setting that it leaves open, those of [Spec.Groups] aside.
func (p Profile) Fill(s Spec, set *tasks.Set, plan engine.Plan) Spec {
	s.Questions = p.Questions(s.Questions)
	s.Device, s.Precision = cmp.Or(s.Device, "auto"), cmp.Or(s.Precision, "auto")
	s.LoRARank, s.BaseBits = cmp.Or(s.LoRARank, plan.LoRARank), cmp.Or(s.BaseBits, plan.BaseBits)
	s.Completions, s.MaxTokens = cmp.Or(s.Completions, defaultCompletions), cmp.Or(s.MaxTokens, p.MaxTokens(set, set.Sources()))
	s.MoreGroups = p.moreGroups(s.Completions)
	s.Temperature, s.StepsPerRound = cmp.Or(s.Temperature, 1), cmp.Or(s.StepsPerRound, 1)
	s.Rule, s.Rate = cmp.Or(s.Rule, rule.Default), cmp.Or(s.Rate, new(p.Rate(plan)))
	if s.OwnRule != nil {
		s.Rule = "custom"
	}
	s.EvalEvery, s.EvalQuestions = cmp.Or(s.EvalEvery, p.evalEvery), cmp.Or(s.EvalQuestions, p.evalQuestions)
	s.CheckpointEvery = cmp.Or(s.CheckpointEvery, p.checkpointEvery)
	return s
}

// Groups returns a round's least own groups, its most foreign ones, and how many more of its own
// it samples when no foreign one comes. Fill leaves these open, since their defaults depend on each other.
func (s Spec) Groups() (local, external, standIns int) {
	local, external, standIns = s.usualGroups()
	if s.Local == nil {
		local += s.MoreGroups
	}
	return local, external, standIns
}

func (s Spec) usualGroups() (local, external, standIns int) {
	local, external = valueOr(s.Local, defaultGroups), valueOr(s.External, defaultGroups)
	if s.OwnRule != nil || cmp.Or(s.Rule, rule.Default) != rule.Default {
		return local, external, external
	}
	if s.Local == nil && s.External == nil {
		local, external = 1, defaultIntake
	}
	// A group costs far more than a solution, so a large intake is not matched one for one.
	return local, external, min(external, max(local, 2*defaultGroups-local))
}

// SamplingBits is what the engine is asked for. An older home goes on sampling from the true weights.
func (r Record) SamplingBits(asked int) int {
	if asked == 0 && r.Exists() && !r.Sized {
		return 16
	}
	return asked
}

// isExportedStarter tells by its shape whether a folder holds a starter, trained or not.
func isExportedStarter(folder string) bool {
	type shape struct {
		Vocabulary int `json:"vocab_size"`
		Width      int `json:"hidden_size"`
		Hidden     int `json:"intermediate_size"`
		Layers     int `json:"num_hidden_layers"`
	}
	var found shape
	config, err := os.ReadFile(filepath.Join(folder, "config.json"))
	return folder != "" && err == nil && json.Unmarshal(config, &found) == nil && found == shape{257, 64, 192, 3}
}
