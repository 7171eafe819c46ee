// Package spec decides a run's settings. What is given now beats what the home remembers,
// which beats the defaults. The home stores the first two, so a default that suits the
// questions still follows them when they change.
package spec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"starling/identity"
	"starling/node/internal/rule"
	"starling/rollouts/tasks"
)

// A Spec is a run. Its JSON has a key for each flag that is set, and a zero value is not set. Model,
// Training and Swarm are converted from node's public types, where their fields are explained.
type Spec struct {
	Model
	Questions
	Training
	*Swarm // nil when alone

	Rounds          int           `json:"rounds,omitzero"`
	Seed            *uint64       `json:"seed,omitzero,string"`
	CheckpointEvery time.Duration `json:"checkpoint_every,omitzero"`
	EvalEvery       int           `json:"eval_every,omitzero"`
	EvalQuestions   int           `json:"eval_questions,omitzero"`
	MaxStore        int64         `json:"max_store,omitzero"`
	TensorBoard     bool          `json:"tensorboard,omitzero"`

	MoreGroups int `json:"-"` // what a large card adds to the default of Local

	OwnRule rule.Rule `json:"-"` // an embedder's, in place of Training.Rule
	// These parts of the run are Go code, which a home cannot store.
	GoQuestions bool `json:"go_questions,omitzero"`
	GoRule      bool `json:"go_rule,omitzero"`
}

// Questions names the embedded field.
type Questions = tasks.Config

// Model says which model to load, and where and how it computes.
type Model struct {
	// Name is "starter", a Hugging Face name or a folder. If it is empty, the home's
	// model is used, or else the default for the device.
	Name      string `json:"model,omitzero"`
	Device    string `json:"device,omitzero"`    // "auto", "cpu", "cuda" or "cuda:N"
	Precision string `json:"precision,omitzero"` // "auto", "f32" or "bf16"
	Threads   int    `json:"threads,omitzero"`
	LoRARank  int    `json:"lora_rank,omitzero"`  // 0 trains every weight, if they fit
	MaxMemory int64  `json:"max_memory,omitzero"` // bytes; 0 is what is free
	BaseBits  int    `json:"base_bits,omitzero"`  // 16, 8 or 4, for the weights under LoRA; 0 quantizes only if nothing else fits

	// SamplingBits is 8 for a CPU to sample its rounds from an 8-bit copy of the weights, or 16 for
	// none. With 0 it does where that is faster. Evaluation and serving never do.
	SamplingBits int `json:"sampling_bits,omitzero"`

	Progress func(file string, done, total int64) `json:"-"` // reports downloads; may be nil
}

// Training is node.TrainingConfig.
type Training struct {
	Local       *int     `json:"local,omitzero"`
	External    *int     `json:"external,omitzero"`
	Completions int      `json:"completions,omitzero"`
	MaxTokens   int      `json:"max_tokens,omitzero"`
	Temperature float64  `json:"temperature,omitzero"`
	Rule        string   `json:"rule,omitzero"`
	Rate        *float64 `json:"lr,omitzero"`

	NoCurriculum    bool          `json:"no_curriculum,omitzero"`
	StepsPerRound   int           `json:"steps_per_round,omitzero"`
	SupervisedSteps int           `json:"supervised_steps,omitzero"`
	MinRoundTime    time.Duration `json:"min_round_time,omitzero"`

	KLBeta       float64 `json:"kl_beta,omitzero"`
	WarmUpRounds int     `json:"lr_warmup,omitzero"`
	RateSchedule string  `json:"lr_schedule,omitzero"`
	LoRAAlpha    float64 `json:"lora_alpha,omitzero"`

	CarryOver string `json:"carry_over,omitzero"`
}

// Swarm is node.SwarmConfig.
type Swarm struct {
	Name string             `json:"swarm,omitzero"`
	Key  *identity.SwarmKey `json:"-"`

	Join         []string `json:"join,omitempty"`
	Listen       []string `json:"listen,omitempty"`
	Advertise    []string `json:"advertise,omitempty"`
	Bootstrap    []string `json:"bootstrap,omitempty"`
	Public       bool     `json:"public,omitzero"`
	LAN          bool     `json:"lan,omitzero"`
	MaxBandwidth int64    `json:"max_bandwidth,omitzero"`

	Allow []identity.ID `json:"allow,omitempty"`
	Block []identity.ID `json:"block,omitempty"`
	Trust []string      `json:"trust,omitempty"`

	ShareData     bool `json:"share_data,omitzero"`
	PeerQuestions bool `json:"peer_questions,omitzero"`
	RewardPeers   bool `json:"reward_peers,omitzero"`
	NoFilter      bool `json:"no_filter,omitzero"`

	KeyFile string `json:"swarm_key,omitzero"`

	About   string   `json:"about,omitzero"`
	List    bool     `json:"list,omitzero"`
	Suggest []string `json:"suggest,omitempty"`
}

// inherit gives s each of past's settings that it does not set, bar the forgotten flags.
func (s *Spec) inherit(past Spec, forget []string) error {
	given, inherited := s.Flags(), map[string]json.RawMessage{}
	encoded, err := json.Marshal(past)
	err = errors.Join(err, json.Unmarshal(encoded, &inherited))
	maps.DeleteFunc(inherited, func(key string, _ json.RawMessage) bool {
		return given[key] != nil || slices.Contains(forget, flagOf(key))
	})
	encoded, _ = json.Marshal(inherited)
	return errors.Join(err, json.Unmarshal(encoded, s))
}

// Flags returns the settings that are set, by their JSON keys. Lengths of time are as a user would type them.
func (s Spec) Flags() (flags map[string]any) {
	encoded, _ := json.Marshal(s) // fails only for numbers that Validate refuses
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	_ = decoder.Decode(&flags)
	times := map[string]time.Duration{"checkpoint_every": s.CheckpointEvery, "min_round_time": s.MinRoundTime, "reward_timeout": s.RewardTimeout}
	for key, length := range times {
		if length != 0 {
			flags[key] = length.String()
		}
	}
	return flags
}

// InForce is Flags for a Spec that has been filled, with the sizes of its round too.
func (s Spec) InForce() map[string]any {
	if s.Model.Name != "" { // a seed has no rounds
		local, external, _ := s.Groups()
		s.Local, s.External = &local, &external
	}
	return s.Flags()
}

// Shown returns the settings in force, as text.
func (s Spec) Shown() map[string]string {
	shown := map[string]string{}
	for key, value := range s.Stored().InForce() {
		shown[key] = fmt.Sprint(value)
	}
	return shown
}

// A Change is a setting that differs between two runs.
type Change struct{ Flag, From, To string }

// Changes compares what two runs have Shown, in order of flag.
func Changes(from, to map[string]string) (changes []Change) {
	either := maps.Clone(from)
	maps.Copy(either, to)
	for _, key := range slices.Sorted(maps.Keys(either)) {
		if from[key] != to[key] {
			changes = append(changes, Change{"--" + flagOf(key), cmp.Or(from[key], "unset"), cmp.Or(to[key], "unset")})
		}
	}
	return changes
}

func flagOf(key string) string { return strings.ReplaceAll(key, "_", "-") }
