package node

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"

	"starling/identity"
	"starling/node/internal/rule"
	"starling/rollouts"
	"starling/rollouts/tasks"
)

// Config describes a node. Every zero value stands for a default that suits the
// model and device. Where zero is a choice of its own, the field is a pointer.
type Config struct {
	// Home is the folder for the node's key, checkpoints, groups and metrics.
	// If it is empty the node keeps nothing.
	Home string

	Model ModelConfig
	// Questions says what to train on. With no task and no data, that is the short
	// tasks for the starter model and the paper's for any other.
	Questions tasks.Config
	Training  TrainingConfig
	// Swarm says which swarm to join. If it is nil the node trains alone.
	Swarm *SwarmConfig

	// Rounds ends Run when the node has done this many, earlier runs included.
	Rounds int
	// Seed makes a lone node repeatable. If nil, one is drawn and kept in the home.
	// In a swarm it is mixed with the node's ID, so that peers draw different questions.
	Seed *uint64

	CheckpointEvery time.Duration
	EvalEvery       int   // rounds between held-out evaluations
	EvalQuestions   int   // questions in each
	MaxStore        int64 // bytes of stored groups

	Log     *slog.Logger // nil discards
	OnRound func(Round)  // called after each round, on Run's goroutine; may be nil
}

// ModelConfig says which model to load, and where and how it computes.
type ModelConfig struct {
	// Name is "starter", a Hugging Face name or a folder. If it is empty, the home's
	// model is used, or else the default for the device.
	Name      string
	Device    string // "auto", "cpu", "cuda" or "cuda:N"
	Precision string // "auto", "f32" or "bf16"
	Threads   int
	LoRARank  int   // 0 trains every weight, if they fit
	MaxMemory int64 // bytes; 0 is what is free

	Progress func(file string, done, total int64) // reports downloads; may be nil
}

// TrainingConfig shapes a round.
type TrainingConfig struct {
	Local       *int // the node's own groups; with 0 it learns from peers alone
	External    *int // foreign groups; each that is missing is replaced by one of its own
	Completions int  // in each group
	MaxTokens   int  // in each completion
	Temperature float64
	Rule        string   // one of Rules
	Rate        *float64 // AdamW's learning rate

	NoCurriculum    bool          // draw evenly from the tasks, at the levels given
	StepsPerRound   int           // steps after the first are clipped
	SupervisedSteps int           // on known answers, before any more rounds; earlier runs' count
	MinRoundTime    time.Duration // rest after a quicker round
}

// SwarmConfig says which swarm to join, how, and what to trade there.
type SwarmConfig struct {
	Name string             // "commons" if empty
	Key  *identity.SwarmKey // makes the swarm private

	// These are as in [swarm.Config].
	Join, Listen, Advertise, Bootstrap []string
	Public, LAN                        bool
	MaxBandwidth                       int64

	Allow []identity.ID // if not empty, the only authors to learn from
	Block []identity.ID // authors never to learn from

	ShareData     bool // publish groups on the user's data, though the swarm has no key
	PeerQuestions bool // in a private swarm, train on peers' rows that this node lacks
	RewardPeers   bool // show peers' text to the reward command, though the swarm has no key
	NoFilter      bool // train on foreign completions however unlikely the policy finds them
}

// DefaultRule is the rule of a node that chooses none.
const DefaultRule = rule.Default

// Rules lists the names that TrainingConfig.Rule takes.
func Rules() []string { return rule.Names() }

// ErrConfig matches errors about a value that no node could accept.
var ErrConfig = errors.New("invalid configuration")

// configError matches ErrConfig without adding its words to the message.
type configError struct{ error }

func (configError) Is(target error) bool { return target == ErrConfig }
func (e configError) Unwrap() error      { return e.error }

func configErrorf(format string, args ...any) error {
	return configError{fmt.Errorf(format, args...)}
}

// maxCompletions is the size of the largest group that peers accept.
const maxCompletions = 64

// validate reports the first mistake in c that shows without loading anything.
func (c Config) validate() error {
	t := c.Training
	err := notNegative(
		setting{"--rounds", float64(c.Rounds)},
		setting{"--checkpoint-every", c.CheckpointEvery.Seconds()},
		setting{"--eval-every", float64(c.EvalEvery)},
		setting{"--eval-questions", float64(c.EvalQuestions)},
		setting{"--max-store", float64(c.MaxStore)},
		setting{"--local", float64(valueOr(t.Local, 0))},
		setting{"--external", float64(valueOr(t.External, 0))},
		setting{"--completions", float64(t.Completions)},
		setting{"--max-tokens", float64(t.MaxTokens)},
		setting{"--temperature", t.Temperature},
		setting{"--lr", valueOr(t.Rate, 0)},
		setting{"--steps-per-round", float64(t.StepsPerRound)},
		setting{"--supervised-steps", float64(t.SupervisedSteps)},
		setting{"--min-round-time", t.MinRoundTime.Seconds()},
	)
	_, known := rule.Named(t.Rule)
	listens := valueOr(t.Local, 1) == 0
	switch {
	case err != nil:
		return err
	case c.MaxStore > 0 && c.MaxStore < rollouts.MaxSize:
		return configErrorf("--max-store is %d bytes, and one group may take %d KiB: raise it", c.MaxStore, rollouts.MaxSize>>10)
	case t.Completions > maxCompletions:
		return configErrorf("--completions is %d, and a group holds %d at most", t.Completions, maxCompletions)
	case t.Rule != "" && !known:
		return configErrorf("there is no rule %q: choose one of %s", t.Rule, strings.Join(Rules(), ", "))
	case listens && valueOr(t.External, 1) == 0:
		return configErrorf("--local and --external are both 0, which leaves nothing to train on: raise one")
	case listens && c.Swarm == nil:
		return configErrorf("with --local 0 a node learns from peers alone, and this one has no swarm: add --join, or raise --local")
	}
	return c.Swarm.validate()
}

type setting struct {
	flag  string
	value float64
}

func notNegative(settings ...setting) error {
	for _, s := range settings {
		if s.value < 0 || math.IsNaN(s.value) || math.IsInf(s.value, 0) {
			return configErrorf("%s is %v, and must be a number from 0 up", s.flag, s.value)
		}
	}
	return nil
}

func valueOr[T any](value *T, fallback T) T {
	if value == nil {
		return fallback
	}
	return *value
}

func logOrDiscard(log *slog.Logger) *slog.Logger {
	if log == nil {
		return slog.New(slog.DiscardHandler)
	}
	return log
}
