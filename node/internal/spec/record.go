package spec

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"starling/engine"
	"starling/rollouts/tasks"
)

// A Record is what a home remembers of its run, in home.json and again in each checkpoint.
// It is zero for a new home.
type Record struct {
	Settings    Spec   `json:"settings"`
	Fingerprint string `json:"fingerprint"`        // of the starting weights
	LoRARank    int    `json:"lora_rank"`          // as the memory plan chose it
	BaseBits    int    `json:"base_bits,omitzero"` // likewise; zero unless the weights are quantized
	Profile     string `json:"profile"`
	Arithmetic  string `json:"arithmetic"`       // what decides the last bits of a step
	WarmUp      string `json:"warm_up,omitzero"` // the starter's; empty for the short tasks

	Graders Graders `json:"graders,omitzero"`

	// InForce is what the settings came to with their defaults. It is read only to tell the user what has changed.
	InForce map[string]string `json:"in_force,omitempty"`
	// PrivateSwarm names the last swarm if that had a key, lest the node join its open namesake.
	PrivateSwarm string `json:"private_swarm,omitzero"`
	// KeyFingerprint is of that key.
	KeyFingerprint string `json:"key_fingerprint,omitzero"`

	// How questions were put, and how long answers could be: what is needed to ask the model without its data.
	Frames       []tasks.Frame `json:"frames,omitempty"`
	AnswerTokens int           `json:"answer_tokens,omitzero"`

	// FirstLimits keeps the first release's default limits on a completion, for a run that began under them.
	FirstLimits bool `json:"first_limits,omitzero"`
	// Sized says that the default rate follows the model's size. In older homes it follows Profile, and sampling is never in 8 bits unasked.
	Sized bool `json:"sized,omitzero"`
	// Sequences is how many completions a round kept the card busy that the run began on.
	Sequences int `json:"sequences,omitzero"`

	Version1 bool `json:"-"` // it was read from that format, which has few of the settings
}

// Next returns the record of a run that has loaded its model, given its settings without and with their defaults.
func (r Record) Next(s, inForce Spec, defaults Profile, info engine.Info) Record {
	next := Record{
		Settings: s.Stored(), InForce: inForce.Shown(), Profile: defaults.Name, FirstLimits: defaults.firstLimits,
		Sized: defaults.sized, Sequences: defaults.sequences,
		Fingerprint: info.Fingerprint, LoRARank: info.Plan.LoRARank, BaseBits: info.Plan.BaseBits,
		Arithmetic: fmt.Sprintf("%s on %s, pieces of %d tokens, 8-bit moments %t",
			info.Precision, info.Device, info.Plan.PieceTokens, info.Plan.EightBit),
	}
	if info.Plan.Rounded {
		next.Arithmetic += ", 8-bit sampling"
	}
	if s.Swarm == nil {
		next.PrivateSwarm = r.PrivateSwarm
	} else if s.Key != nil {
		next.PrivateSwarm, next.KeyFingerprint = s.Swarm.Name, s.Key.Fingerprint()
	}
	return next
}

// Exists reports whether a node has been opened in the home.
func (r Record) Exists() bool { return r.Settings.Model.Name != "" }

// UnmarshalJSON reads either version.
func (r *Record) UnmarshalJSON(data []byte) error {
	type version2 Record
	var file struct {
		version2
		Model       string    `json:"model"`
		Seed        *uint64   `json:"seed,string"`
		Questions   Questions `json:"questions"`
		MaxTokens   int       `json:"max_tokens"`
		Temperature float64   `json:"temperature"`
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return err
	}
	*r = Record(file.version2)
	defer r.keepExamples()
	if file.Model == "" {
		return nil
	}
	r.Version1, r.FirstLimits = true, true
	s := &r.Settings
	s.Model.Name, s.Seed, s.Questions, s.MaxTokens, s.Temperature = file.Model, file.Seed, file.Questions, file.MaxTokens, file.Temperature
	// Version 1 stored the default tasks as if they had been given, and a later --data would be mixed with them.
	if len(s.Data) == 0 && slices.Equal(s.Tasks, []string{r.Defaults(s.Model).Family}) {
		s.Tasks = nil
	}
	return nil
}

// keepExamples writes out what was the default before there was --examples: a run that learnt with
// four of its rows in the prompt needs them there. The first release stored no frames, and always showed rows.
func (r *Record) keepExamples() {
	unframed := r.Frames == nil && r.Fingerprint != "" && len(r.Settings.Data) > 0
	if r.Settings.Examples == 0 && (unframed || slices.ContainsFunc(r.Frames, func(f tasks.Frame) bool { return f.Rows() > 0 })) {
		r.Settings.Examples = 4
	}
}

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
func (s Spec) Stored() Spec {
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
