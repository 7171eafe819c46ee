// Package settings decides a run's settings. Each is a field of [Config] and a row of the table in table.go.
// Flags, STARLING_* variables, the TOML file, home.json, status, validation and the docs all come from that row.
//
// What is given now beats what the home remembers, which beats the defaults that the run began with.
package settings

import (
	"log/slog"
	"time"

	"starling/identity"
	"starling/node/internal/report"
	"starling/rollouts"
	"starling/rollouts/tasks"
)

// Config describes a node. Every zero value stands for what the home remembers from its last
// run, or else for a default that suits the model and device. Where zero is a choice of its
// own, the field is a pointer.
type Config struct {
	// Home is the folder for the node's key, checkpoints, groups and metrics.
	// If it is empty the node keeps nothing.
	Home string

	Model
	// Questions says what to train on. With no task and no data, that is the short
	// tasks for the starter model and the paper's for any other.
	Questions
	Training
	// Teaching is for `starling teach`.
	Teaching
	// LearningRule, if set, takes the place of Training.Rule.
	LearningRule LearningRule
	// Swarm says which swarm to join. If it is nil the node trains alone, unless Rejoin is set.
	*Swarm
	// Rejoin lets the home fill in Swarm as it does the other fields. The node is then
	// alone only if neither gives a swarm's name, key or address, or a way to find one.
	Rejoin bool
	// Forget names flags, such as "lr", whose remembered values are dropped. "go-hooks" lets a
	// home go on without the task, reward or rule in Go that it was trained with.
	Forget []string

	// Rounds ends Run when the node has done this many, earlier runs included.
	// The home remembers it until it is reached.
	Rounds int
	// SupervisedOnly ends Run after the supervised steps, with no round, as --rounds 0 does.
	SupervisedOnly bool
	// Seed makes a lone node repeatable. If nil, one is drawn and kept in the home.
	// In a swarm it is mixed with the node's ID, so that peers draw different questions.
	Seed *uint64

	CheckpointEvery time.Duration
	EvalEvery       int   // rounds between held-out evaluations
	EvalQuestions   int   // questions in each
	MaxStore        int64 // bytes of stored groups
	MaxLibrary      int64 // bytes of solutions
	TensorBoard     bool  // also write the metrics as TensorBoard reads them, in the home

	Log     *slog.Logger       // nil discards
	OnRound func(report.Round) // called after each round, on Run's goroutine; may be nil

	// These parts of the run are Go code, which a home cannot store.
	goQuestions, goRule bool
	extra               int // see Groups
}

// Questions names the embedded field.
type Questions = tasks.Config

// Model says which model to load, and where and how it computes.
type Model struct {
	// Name is "starter", a Hugging Face name or a folder. If it is empty, the home's
	// model is used, or else the default for the device.
	Name      string
	Device    string // "auto", "cpu", "cuda" or "cuda:N"
	Precision string // "auto", "f32" or "bf16"
	Threads   int
	LoRARank  int   // 0 trains every weight, if they fit
	MaxMemory int64 // bytes; 0 is what is free
	BaseBits  int   // 16, 8 or 4, for the weights under LoRA; 0 quantizes only if nothing else fits
	// SamplingBits is 8 for a CPU to sample its rounds from an 8-bit copy of the weights, or 16 for
	// none. With 0 it does where that is faster. Evaluation and serving never do.
	SamplingBits int

	Progress func(file string, done, total int64) // reports downloads; may be nil
}

// Training shapes a round.
type Training struct {
	Local       *int // the node's own groups; with 0 it learns from peers alone
	External    *int // foreign groups; its own stand in for those that are missing
	Completions int  // in each group
	MaxTokens   int  // in each completion
	Temperature float64
	Rule        string   // as --rule
	Rate        *float64 // AdamW's learning rate

	NoCurriculum    bool          // draw evenly from the tasks, at the levels given
	StepsPerRound   int           // steps after the first are clipped
	SupervisedSteps int           // on known solutions, before any more rounds; earlier runs' count
	Imitate         string        // what they copy of a worked solution: the "whole", or its "answer"
	MinRoundTime    time.Duration // rest after a quicker round

	KLBeta       float64 // weighs a penalty on the KL divergence from the starting model, which is then held in memory too
	WarmUpRounds int     // over which the rate rises to Rate
	RateSchedule string  // after them: "constant", or "linear" or "cosine" down to zero at Config.Rounds
	LoRAAlpha    float64 // as PEFT's; by default the rank

	// CarryOver is "on" to keep the decode batch full with new questions, and finish in later rounds what is then
	// left. It is "off" by default.
	CarryOver string
}

// Teaching says how a teacher, which trains nothing, asks its model.
type Teaching struct {
	Teaches bool // the home is a teacher's

	Endpoint        string // the address of an OpenAI endpoint; if it is set, Model.Name is one of that server's
	EndpointKey     string
	EndpointTimeout time.Duration
	SendRows        bool // let a private swarm's rows go to an Endpoint on another machine

	Parallel    int  // completions under way at once
	MaxRequests *int // in one start. With 0 the teacher has no model, and only hands out its library
}

// Swarm says which swarm to join, how, and what to trade there.
type Swarm struct {
	Name string             // "commons" if empty
	Key  *identity.SwarmKey // makes the swarm private

	// These are as in package swarm's Config, but Join may also hold one invitation, as Status gives it. That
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

// A LearningRule decides how much each completion of a round counts.
type LearningRule interface {
	// Advantages returns a finite weight for each of the group's completions. The policy moves towards
	// those above zero and away from those below, and a group of zeros is left out of the round.
	// It is called on Run's goroutine.
	Advantages(ScoredGroup) []float64
}

// A ScoredGroup is a question and some completions of it, with this node's reward for each.
type ScoredGroup struct {
	Question    tasks.Question
	Completions []rollouts.Completion
	Foreign     bool // a peer sampled them
}

// AsksQuestions reports whether q names anything to train on.
func AsksQuestions(q Questions) bool {
	return len(q.Tasks)+len(q.Data)+len(q.Generators)+len(q.Env) > 0
}
