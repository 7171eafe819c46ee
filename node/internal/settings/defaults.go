package settings

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"starling/engine"
	"starling/node/internal/rule"
	"starling/rollouts/tasks"
	"starling/rollouts/tasks/catalog"
)

// This file holds the defaults of a new run. A run keeps those that it started with, in its Record, so a change
// here reaches no stored home. The exception is a first default for a setting that was off: stored homes take it too.

// usual returns the defaults that suit every model. The help shows them.
func usual() Config {
	return Config{
		Model: Model{Device: "auto", Precision: "auto"},
		Training: Training{
			Rule: rule.Default, Local: new(1), External: new(16), Completions: 8, Temperature: 1, StepsPerRound: 1,
		},
	}
}

var usualRows = sync.OnceValue(func() Table { return All(new(usual())).Given() })

// halfRound is the default of --local and of --external, once either is given or the rule is not the default one.
const halfRound = 4

// rates fall roughly as the inverse of a model's size, from the one measured on SmolLM2-135M and 360M to TRL's default.
// Adapters start from zero and have few weights, so they take a higher rate.
var rates = []struct {
	parameters int64 // at most
	full, lora float64
}{{400e6, 2e-5, 2e-4}, {1e9, 5e-6, 5e-5}, {3e9, 2e-6, 2e-5}, {1 << 62, 1e-6, 1e-5}}

// DefaultsFor returns the defaults that the record's run started with, and today's for any that it lacks.
// Before the model is loaded info may be zero, and the rate then means nothing.
func (r Record) DefaultsFor(m Model, info engine.Info) Config {
	d := usual()
	d.Rate = new(r.rate(m, info))
	switch {
	case IsStarter(m.Name):
		d.Tasks, d.EvalEvery, d.EvalQuestions, d.CheckpointEvery = []string{catalog.Short}, 100, 600, 30*time.Second
	case onGPU(m):
		d.Tasks, d.EvalEvery, d.EvalQuestions, d.CheckpointEvery = []string{catalog.Paper}, 100, 900, 10*time.Minute
	default:
		d.Tasks, d.EvalEvery, d.EvalQuestions, d.CheckpointEvery = []string{catalog.Paper}, 50, 288, 10*time.Minute
	}
	// A home may be a stranger's, so its defaults may not name files, commands or a swarm.
	past := r.Defaults
	past.Questions, past.Swarm = Questions{Tasks: past.Tasks}, nil
	var kept Config
	kept.inherit(past)
	kept.inherit(d)
	return kept
}

func (r Record) rate(m Model, info engine.Info) float64 {
	lora := info.Plan.LoRARank > 0
	if IsStarter(m.Name) {
		// On the search and agent tasks the starter has all to learn. On the short ones it mostly sharpens what it knows,
		// and at twice this rate it is often still below its start at the first exam.
		if lora || r.WarmUp == catalog.Search || r.WarmUp == catalog.Agent {
			return 1e-3
		}
		return 1.5e-4
	}
	size := 0
	for info.Parameters > rates[size].parameters {
		size++
	}
	if lora {
		return rates[size].lora
	}
	return rates[size].full
}

func defaultModel(m Model) string {
	if onGPU(m) {
		return "Qwen/Qwen2.5-0.5B-Instruct"
	}
	return "HuggingFaceTB/SmolLM2-135M-Instruct"
}

// AnswerTokens is the default of --max-tokens for these sources. It follows the questions, so a run does not keep it.
func AnswerTokens(model string, set *tasks.Set, sources []tasks.Source, thinks bool) int {
	limit := 0
	for _, source := range sources {
		limit = max(limit, set.MaxTokens(source))
	}
	switch {
	case thinks: // a multiple of what the answer alone needs, and no less than a short thought takes
		return max(4*limit, 2048)
	case IsStarter(model):
		return min(max(limit, 8), 64)
	}
	return max(limit, 16)
}

// stepsTemperature is the default where a real model writes steps. At 1, a small model seldom gets through
// a long answer without a slip or a ramble, so few groups have anything to teach. A search needs that variety.
const stepsTemperature = 0.7

// asksForSteps reports whether a chat model is asked to reason on any of the sources.
func asksForSteps(set *tasks.Set) bool {
	return slices.ContainsFunc(set.Sources(), func(source tasks.Source) bool {
		q, err := set.Draw(source, 0)
		return err == nil && q.AsksForSteps(tasks.Chat)
	})
}

// OrTasks returns q, with the default tasks if it names nothing to train on.
func OrTasks(q Questions, defaults Config) Questions {
	if !AsksQuestions(q) {
		q.Tasks = defaults.Tasks
	}
	return q
}

// Fill returns c with the record's default for each setting that c leaves open.
func (r Record) Fill(c Config) Config {
	c.inherit(r.Defaults, "tasks", "local", "external")
	c.Questions = OrTasks(c.Questions, r.Defaults)
	c.MaxTokens, c.LoRARank, c.BaseBits = cmp.Or(c.MaxTokens, r.AnswerTokens), cmp.Or(c.LoRARank, r.LoRARank), cmp.Or(c.BaseBits, r.BaseBits)
	if c.goRule {
		c.Rule = "custom"
	}
	r.fillGroups(&c)
	return c
}

// fillGroups sizes the round, whose defaults depend on each other and on the rule.
func (r Record) fillGroups(c *Config) {
	const round = 2 * halfRound
	local, external := valueOr(c.Local, halfRound), valueOr(c.External, halfRound)
	c.extra = external
	if c.Rule == rule.Default {
		if c.Local == nil && c.External == nil {
			local, external = valueOr(r.Defaults.Local, local), valueOr(r.Defaults.External, external)
		}
		// A group costs far more than a solution, so a large intake is not matched one for one.
		c.extra = min(external, max(local, round-local))
	}
	if c.Local == nil && c.Completions > 0 { // a large card takes whole rounds more
		local += max(r.Sequences/c.Completions/round-1, 0) * round
	}
	c.Local, c.External = &local, &external
}

// Groups returns, for a Config that has been filled, a round's least own groups, its most foreign
// ones, and how many more of its own it samples when no foreign one comes.
func (c Config) Groups() (local, external, extra int) { return *c.Local, *c.External, c.extra }

// CardSequences returns the decode batch that fills the model's GPU, or 0 if it has none.
func CardSequences(m Model) int {
	if IsStarter(m.Name) || !onGPU(m) {
		return 0
	}
	number, _ := strconv.Atoi(strings.TrimPrefix(m.Device, "cuda:")) // "auto" and "cuda" are the first
	card, err := engine.InspectGPU(number)
	if err != nil {
		return 0 // loading the model will say what is wrong
	}
	return shareOf(card, m.MaxMemory)
}

// shareOf takes a node that may have only a part of a card's memory to have that part of the card.
func shareOf(card engine.GPU, maxMemory int64) (sequences int) {
	if maxMemory > 0 && maxMemory < card.Memory {
		return int(int64(card.Sequences) * maxMemory / card.Memory)
	}
	return card.Sequences
}

func onGPU(m Model) bool {
	return strings.HasPrefix(m.Device, "cuda") || m.Device != "cpu" && engine.GPUs() > 0
}

// IsStarter reports whether a model is the starter or, going by its shape, a folder that one was exported to.
func IsStarter(model string) bool {
	if model == engine.Starter {
		return true
	}
	type shape struct {
		Vocabulary int `json:"vocab_size"`
		Width      int `json:"hidden_size"`
		Hidden     int `json:"intermediate_size"`
		Layers     int `json:"num_hidden_layers"`
	}
	var found shape
	config, err := os.ReadFile(filepath.Join(model, "config.json"))
	return model != "" && err == nil && json.Unmarshal(config, &found) == nil && found == shape{257, 64, 192, 3}
}
