package settings

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"starling/engine"
	"starling/node/internal/home"
	"starling/rollouts/tasks"
)

// A Record is what a home remembers of its run, in home.json and again in each checkpoint.
// It is zero for a new home.
type Record struct {
	Settings Config `json:"settings"` // as the user gave them
	// Defaults are those that the run started with. Neither a new release nor another device changes them.
	Defaults Config `json:"defaults"`
	// Sequences is the decode batch that filled the run's first GPU. It is stored so that the round's size survives a change of card.
	Sequences int `json:"sequences,omitzero"`

	Fingerprint string `json:"fingerprint"`        // of the starting weights
	LoRARank    int    `json:"lora_rank"`          // as the memory plan chose it
	BaseBits    int    `json:"base_bits,omitzero"` // likewise; zero unless the weights are quantized
	Arithmetic  string `json:"arithmetic"`         // what decides the last bits of a step
	WarmUp      string `json:"warm_up,omitzero"`   // the starter's; empty for the short tasks

	Graders Graders `json:"graders,omitzero"`

	// PrivateSwarm names the last swarm if that had a key, lest the node join its open namesake.
	PrivateSwarm string `json:"private_swarm,omitzero"`
	// KeyFingerprint is of that key.
	KeyFingerprint string `json:"key_fingerprint,omitzero"`

	// How questions were put, and how long answers could be: what is needed to ask the model without its data.
	Frames       []tasks.Frame `json:"frames,omitempty"`
	AnswerTokens int           `json:"answer_tokens,omitzero"`
}

// ReadRecord returns what a home's home.json holds.
func ReadRecord(dir home.Dir) (r Record, err error) {
	err = dir.ReadRecord(&r)
	r.MoveTo(dir.String())
	return r, err
}

// Next returns the record of a run that goes on with c, on these questions and this model.
func (r Record) Next(c Config, set *tasks.Set, info engine.Info, thinks bool) Record {
	next := Record{
		Settings: c.Stored(), Defaults: r.DefaultsFor(c.Model, info), Sequences: r.Sequences,
		Fingerprint: info.Fingerprint, LoRARank: info.Plan.LoRARank, BaseBits: info.Plan.BaseBits,
		Arithmetic: fmt.Sprintf("%s on %s, pieces of %d tokens, 8-bit moments %t",
			info.Precision, info.Device, info.Plan.PieceTokens, info.Plan.EightBit),
		WarmUp: r.WarmUp, Graders: r.Graders.Next(c.Questions),
		AnswerTokens: cmp.Or(c.MaxTokens, AnswerTokens(c.Model.Name, set, set.AllSources(), thinks)),
	}
	if r.Defaults.Temperature == 0 && info.Chat && (thinks || asksForSteps(set)) {
		next.Defaults.Temperature = stepsTemperature
	}
	if c.SupervisedSteps > 0 { // which also tells the run from one that took its steps before there was a choice
		next.Defaults.Imitate = "whole"
	}
	if info.Plan.Rounded {
		next.Arithmetic += ", 8-bit sampling"
	}
	if c.Swarm == nil {
		next.PrivateSwarm = r.PrivateSwarm
	} else if c.Key != nil {
		next.PrivateSwarm, next.KeyFingerprint = c.Swarm.Name, c.Key.Fingerprint()
	}
	return next
}

// InForce returns the record's settings with their defaults.
func (r Record) InForce() Config { return r.Fill(r.Settings) }

// HasGoQuestions reports whether a stored run had a task or a reward written in Go.
func (c Config) HasGoQuestions() bool { return c.goQuestions }

// Exists reports whether a node has been opened in the home.
func (r Record) Exists() bool { return r.Settings.Model.Name != "" || r.Settings.Teaches }

// MoveTo finds the files that a home fetched, as data/SWARM/CID/NAME, wherever the home is now.
func (r *Record) MoveTo(home string) {
	for _, files := range [][]string{r.Settings.Data, r.Settings.EvalData, r.Settings.ValidData} {
		for i, file := range files {
			parts := strings.Split(file, string(filepath.Separator))
			if parts = parts[max(0, len(parts)-4):]; len(parts) < 4 || parts[0] != "data" {
				continue
			}
			if moved := filepath.Join(home, filepath.Join(parts...)); exists(moved) {
				files[i] = absolute(moved)
			}
		}
	}
}

// Stored returns s with paths that mean the same from any folder.
func (s Config) Stored() Config {
	for _, files := range []*[]string{&s.Data, &s.EvalData, &s.ValidData} {
		*files = slices.Clone(*files)
		for i, file := range *files {
			(*files)[i] = absolute(file)
		}
	}
	if s.Swarm != nil {
		s.Swarm = new(*s.Swarm)
		s.KeyFile = absolute(s.KeyFile)
	}
	return s
}

// absolute leaves alone what is not a path here, such as a name on the Hub.
func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil && exists(path) {
		return abs
	}
	return path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
