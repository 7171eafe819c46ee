package daemon

import (
	"log/slog"
	"time"

	"starling/node/internal/report"

	"starling/identity"
	"starling/node/internal/rule"
	"starling/node/internal/spec"
	"starling/rollouts/tasks"
)

// Config describes a node. Every zero value stands for what the home remembers from its last
// run, or else for a default that suits the model and device. Where zero is a choice of its
// own, the field is a pointer.
type Config struct {
	// Home is the folder for the node's key, checkpoints, groups and metrics.
	// If it is empty the node keeps nothing.
	Home string

	Model ModelConfig
	// Questions says what to train on. With no task and no data, that is the short
	// tasks for the starter model and the paper's for any other.
	Questions tasks.Config
	Training  TrainingConfig
	// LearningRule, if set, takes the place of Training.Rule.
	LearningRule LearningRule
	// Swarm says which swarm to join. If it is nil the node trains alone, unless Rejoin is set.
	Swarm *SwarmConfig
	// Rejoin lets the home fill in Swarm as it does the other fields. The node is then
	// alone only if neither gives a swarm's name, key or address, or a way to find one.
	Rejoin bool
	// Forget names flags, such as "lr", whose remembered values are dropped. "go-hooks" lets a
	// home go on without the task, reward or rule in Go that it was trained with.
	Forget []string

	// Rounds ends Run when the node has done this many, earlier runs included.
	// The home remembers it until it is reached.
	Rounds int
	// Seed makes a lone node repeatable. If nil, one is drawn and kept in the home.
	// In a swarm it is mixed with the node's ID, so that peers draw different questions.
	Seed *uint64

	CheckpointEvery time.Duration
	EvalEvery       int   // rounds between held-out evaluations
	EvalQuestions   int   // questions in each
	MaxStore        int64 // bytes of stored groups
	TensorBoard     bool  // also write the metrics as TensorBoard reads them, in the home

	Log     *slog.Logger       // nil discards
	OnRound func(report.Round) // called after each round, on Run's goroutine; may be nil
}

// ModelConfig says which model to load, and where and how it computes.
type ModelConfig = spec.Model

// TrainingConfig shapes a round.
type TrainingConfig struct {
	Local       *int // the node's own groups; with 0 it learns from peers alone
	External    *int // foreign groups; its own stand in for those that are missing
	Completions int  // in each group
	MaxTokens   int  // in each completion
	Temperature float64
	Rule        string   // one of Rules
	Rate        *float64 // AdamW's learning rate

	NoCurriculum    bool          // draw evenly from the tasks, at the levels given
	StepsPerRound   int           // steps after the first are clipped
	SupervisedSteps int           // on known answers, before any more rounds; earlier runs' count
	MinRoundTime    time.Duration // rest after a quicker round

	KLBeta       float64 // weighs a penalty on the KL divergence from the starting model, which is then held in memory too
	WarmUpRounds int     // over which the rate rises to Rate
	RateSchedule string  // after them: "constant", or "linear" or "cosine" down to zero at Config.Rounds
	LoRAAlpha    float64 // as PEFT's; by default the rank

	// CarryOver is "on" to keep the decode batch full with new questions, and finish in later rounds what is then
	// left. It is "off" by default.
	CarryOver string
}

// SwarmConfig says which swarm to join, how, and what to trade there.
type SwarmConfig struct {
	Name string             // "commons" if empty
	Key  *identity.SwarmKey // makes the swarm private

	// These are as in [swarm.Config], but Join may also hold one invitation, as Status gives it. That
	// fills in the name, the questions and the model, and Open fetches its data files into the home.
	Join, Listen, Advertise, Bootstrap []string
	Public, LAN                        bool
	MaxBandwidth                       int64

	Allow []identity.ID // if not empty, the only authors to learn from
	Block []identity.ID // authors never to learn from
	// Trust says whose own words may be imitated: authors' IDs, "all" or "none". Anyone else's solutions
	// are learnt only in their canonical form. If it is empty, a private swarm and Allow are trusted.
	Trust []string

	ShareData     bool // publish groups on the user's data, though the swarm has no key
	PeerQuestions bool // in a private swarm, train on peers' rows that this node lacks
	RewardPeers   bool // show peers' text to the reward command, though the swarm has no key
	NoFilter      bool // train on foreign completions however unlikely the policy finds them

	// KeyFile is where Key is kept, so that the home can rejoin without being given it. It is read if Key is nil.
	// If the file is given another key while the node runs, the node moves to that one.
	KeyFile string

	About   string   // the swarm's purpose, for invitations and visitors
	List    bool     // enter a Public swarm among the listed ones
	Suggest []string // models for the invitation to name before the node's own, the best first
}

// DefaultRule was the default of the first release, and keeps its value.
//
// Deprecated: leave TrainingConfig.Rule empty for the default, which is "replay".
const DefaultRule = "solved"

// Rules lists the names that TrainingConfig.Rule takes.
func Rules() []string { return rule.Names() }

// ErrConfig matches errors about a value that no node could accept.
var ErrConfig = spec.ErrInvalid

func (c Config) start(invited bool) spec.Start {
	return spec.Start{Given: c.spec(), Forget: c.Forget, Rejoin: c.Rejoin, Home: c.Home, Invited: invited}
}

// spec returns the settings that c gives.
func (c Config) spec() spec.Spec {
	s := spec.Spec{
		Model: c.Model, Questions: c.Questions, Training: spec.Training(c.Training),
		Rounds: c.Rounds, Seed: c.Seed, CheckpointEvery: c.CheckpointEvery,
		EvalEvery: c.EvalEvery, EvalQuestions: c.EvalQuestions, MaxStore: c.MaxStore, TensorBoard: c.TensorBoard,
		GoQuestions: c.Questions.HasHooks(), GoRule: c.LearningRule != nil,
	}
	if c.Swarm != nil {
		s.Swarm = new(spec.Swarm(*c.Swarm))
	}
	if c.LearningRule != nil {
		s.OwnRule = ownRule{c.LearningRule}
	}
	return s
}

func logOrDiscard(log *slog.Logger) *slog.Logger {
	if log == nil {
		return slog.New(slog.DiscardHandler)
	}
	return log
}
