package node

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"starling/engine"
	"starling/node/internal/home"
	"starling/rollouts/tasks"
)

// weightSeed makes the starter's and an adapter's first weights the same on every node.
const weightSeed = 1

// A record is home.json: the model that a home belongs to, and how it was last
// trained, so that commands given only the home can do the same.
type record struct {
	Model       string `json:"model"`
	Fingerprint string `json:"fingerprint"`
	LoRARank    int    `json:"lora_rank"`
	Seed        uint64 `json:"seed,string"`
	Profile     string `json:"profile"`
	Arithmetic  string `json:"arithmetic"` // what decides the last bits of a step

	Questions   recordedQuestions `json:"questions"`
	MaxTokens   int               `json:"max_tokens"` // 0 if the user left it to the tasks
	Temperature float64           `json:"temperature"`
}

type recordedQuestions struct {
	Tasks         []string      `json:"tasks,omitempty"`
	Data          []string      `json:"data,omitempty"`
	EvalData      []string      `json:"eval_data,omitempty"`
	Prompt        string        `json:"prompt,omitempty"`
	Answer        string        `json:"answer,omitempty"`
	System        string        `json:"system,omitempty"`
	Verifier      string        `json:"verifier,omitempty"`
	Decimal       string        `json:"decimal,omitempty"`
	RewardCommand string        `json:"reward_command,omitempty"`
	RewardTimeout time.Duration `json:"reward_timeout,omitempty"`
}

func recordQuestions(c tasks.Config) recordedQuestions {
	r := recordedQuestions{
		Tasks: c.Tasks, Prompt: c.Prompt, Answer: c.Answer, System: c.System,
		Verifier: c.Verifier, Decimal: c.Decimal, RewardCommand: c.RewardCommand, RewardTimeout: c.RewardTimeout,
	}
	for _, file := range c.Data {
		r.Data = append(r.Data, absolute(file))
	}
	for _, file := range c.EvalData {
		r.EvalData = append(r.EvalData, absolute(file))
	}
	return r
}

// fill returns c with the recorded value of everything that it leaves open.
func (r recordedQuestions) fill(c tasks.Config) tasks.Config {
	if len(c.Tasks) > 0 || len(c.Data) > 0 || len(c.EvalData) > 0 {
		return c
	}
	c.Tasks, c.Data, c.EvalData = r.Tasks, r.Data, r.EvalData
	c.Prompt, c.Answer = cmp.Or(c.Prompt, r.Prompt), cmp.Or(c.Answer, r.Answer)
	c.System, c.Verifier, c.Decimal = cmp.Or(c.System, r.System), cmp.Or(c.Verifier, r.Verifier), cmp.Or(c.Decimal, r.Decimal)
	c.RewardCommand, c.RewardTimeout = cmp.Or(c.RewardCommand, r.RewardCommand), cmp.Or(c.RewardTimeout, r.RewardTimeout)
	return c
}

// inherit makes a start that names nothing to train on go on as the last one did.
func (r record) inherit(c *Config) {
	if len(c.Questions.Tasks) > 0 || len(c.Questions.Data) > 0 {
		return
	}
	evalData := c.Questions.EvalData
	c.Questions.EvalData = nil
	if c.Questions = r.Questions.fill(c.Questions); len(evalData) > 0 {
		c.Questions.EvalData = evalData
	}
	c.Training.MaxTokens = cmp.Or(c.Training.MaxTokens, r.MaxTokens)
	c.Training.Temperature = cmp.Or(c.Training.Temperature, r.Temperature)
}

func arithmetic(info engine.Info) string {
	return fmt.Sprintf("%s on %s, pieces of %d tokens, 8-bit moments %t", info.Precision, info.Device, info.Plan.PieceTokens, info.Plan.EightBit)
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

// resolve returns the name of the model to load for a home with this record. It
// refuses another model by name where it can, to spare a download; a folder may
// have been moved or copied, so load judges that by its fingerprint.
func (r record) resolve(m ModelConfig, dir home.Dir) (string, error) {
	name := cmp.Or(m.Name, r.Model, m.profile().model)
	if info, err := os.Stat(name); err == nil && info.IsDir() && name != engine.Starter {
		name = absolute(name)
	}
	starterDiffers := (name == engine.Starter) != (r.Model == engine.Starter)
	if r.Model != "" && name != r.Model && (starterDiffers || !filepath.IsAbs(name) && !filepath.IsAbs(r.Model)) {
		return "", r.otherModel(name, dir)
	}
	return name, nil
}

func (r record) otherModel(name string, dir home.Dir) error {
	if name == r.Model {
		return fmt.Errorf("the weights of %s are no longer those that %s was trained from: give --model a folder with the original ones, or use another --home", name, dir)
	}
	return fmt.Errorf("%s belongs to the model %s, not %s: leave out --model, or use another --home", dir, r.Model, name)
}

func (m ModelConfig) options(log *slog.Logger) engine.Options {
	return engine.Options{
		Model: m.Name, Device: m.Device, Precision: m.Precision, Threads: m.Threads, Seed: weightSeed,
		LoRARank: m.LoRARank, MaxMemory: m.MaxMemory, Progress: m.Progress, Log: log,
	}
}

// load returns the starting model of a home with this record. Both may be empty.
func (r record) load(ctx context.Context, o engine.Options, dir home.Dir) (*engine.Policy, error) {
	policy, err := engine.Load(ctx, o)
	if err != nil {
		return nil, err
	}
	switch {
	case r.Fingerprint != "" && r.Fingerprint != policy.Info().Fingerprint:
		err = r.otherModel(o.Model, dir)
	case o.Model == engine.Starter:
		var weights []byte
		if weights, err = baseWeights(ctx, o, dir); err == nil {
			err = policy.Restore(bytes.NewReader(weights))
		}
	}
	if err != nil {
		_ = policy.Close()
		return nil, err
	}
	return policy, nil
}

// baseWeights returns the starter's warmed weights. An adapter is tied to their
// very bits, which differ between processors, so its home keeps a copy.
func baseWeights(ctx context.Context, o engine.Options, dir home.Dir) ([]byte, error) {
	if dir != "" {
		if weights, err := readTensors(dir.Base()); !errors.Is(err, fs.ErrNotExist) {
			return weights, err
		}
	}
	return starterWeights(ctx, o.Threads, o.Log)
}
