// Package node joins an engine, a set of questions and a swarm into a daemon that
// other programs can embed: [Open] a [Config], then call the node's Run. A program may bring
// its own task and reward (tasks.Generator, tasks.Rewarder) and its own [LearningRule].
package node

import (
	"context"

	"starling/node/internal/daemon"
	"starling/node/internal/model"
	"starling/node/internal/report"
	"starling/node/internal/settings"
)

type (
	// A Node trains one policy, alone or in a swarm. Call Run once, then Close.
	Node = daemon.Node
	// Config describes a node. A zero value stands for what the home remembers, or else for the default.
	Config = settings.Config
	// ModelConfig says which model to load, and where and how it computes.
	ModelConfig = settings.Model
	// TrainingConfig shapes a round.
	TrainingConfig = settings.Training
	// SwarmConfig says which swarm to join, how, and what to trade there.
	SwarmConfig = settings.Swarm
	// A LearningRule decides how much each completion of a round counts.
	LearningRule = settings.LearningRule
	// A ScoredGroup is a question and some completions of it, with this node's reward for each.
	ScoredGroup = settings.ScoredGroup
	// Status is a node at a glance.
	Status = report.Status
	// Snapshot is all that a dashboard shows of one node.
	Snapshot = report.Snapshot
	// Summary is what a node has achieved, earlier runs included.
	Summary = report.Summary
	// A Round holds the figures of one round, as Config.OnRound is given them.
	Round = report.Round
	// Source names a model to use: a starting model, or what a home has trained.
	Source = model.Source
	// A Model answers questions and cannot be trained.
	Model = model.Model
	// Decoding says how a Model samples its answers. Its zero value samples as training did.
	Decoding = model.Decoding
)

// ErrConfig matches errors about a value that no node could accept.
var ErrConfig = settings.ErrInvalid

// Open locks the home, loads the model and its newest checkpoint, and joins the swarm.
func Open(ctx context.Context, c Config) (*Node, error) { return daemon.Open(ctx, c) }

// OpenModel loads a model. It takes no lock, so it can read the home of a running node.
func OpenModel(ctx context.Context, s Source) (*Model, error) { return model.Open(ctx, s) }
