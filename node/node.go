// Package node joins an engine, a set of questions and a swarm into a daemon that
// other programs can embed:
//
//	n, err := node.Open(ctx, node.Config{Home: dir, Model: node.ModelConfig{Name: "starter"}})
//	if err != nil {
//		return err
//	}
//	defer n.Close()
//	return n.Run(ctx)
//
// [OpenModel] loads what a node has trained, and [Bench] times its round.
package node

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"starling/engine"
	"starling/identity"
	"starling/node/internal/exchange"
	"starling/node/internal/health"
	"starling/node/internal/home"
	"starling/node/internal/report"
	"starling/node/internal/rule"
	"starling/node/internal/train"
	"starling/rollouts/tasks"
	"starling/swarm"
)

// A Node trains one policy, alone or in a swarm. Call Run once, then Close. Its
// other methods are safe to call at any time, from any goroutine.
type Node struct {
	config   Config // with defaults filled in
	log      *slog.Logger
	home     home.Dir // empty if the node keeps nothing
	key      *identity.Key
	exchange *exchange.Exchange
	swarm    *swarm.Swarm // nil when alone
	gate     gate
	started  time.Time
	closers  []func() error

	// A seed has none of these. After Open, only Run's goroutine uses them.
	set        *tasks.Set
	policy     *engine.Policy
	trainer    *train.Trainer
	exam       train.Exam
	metrics    *home.Metrics
	saved      time.Time // when a checkpoint was last tried
	logged     time.Time // when an accuracy was last logged
	unmeasured bool      // an evaluation is owed before the next round
	unsaved    bool      // the state has changed since the last checkpoint

	// Run's goroutine holds mu to change these, and any other to read them.
	mu         sync.Mutex
	info       engine.Info
	state      state
	phase      Phase
	last       *Round
	peakMemory int64
	health     health.Monitor
}

// Open locks the home, loads the model and its newest checkpoint, and joins the swarm.
func Open(ctx context.Context, c Config) (*Node, error) {
	if err := c.validate(); err != nil {
		return nil, err
	}
	c.Training.Rule = cmp.Or(c.Training.Rule, rule.Default)
	n := newNode(c, report.Starting)
	return n.open(ctx, n.openHome, n.openTrainer, n.connect)
}

// OpenSeed opens a node with no model, as a meeting point and relay. It uses only
// the Config's Home, Swarm and Log.
func OpenSeed(ctx context.Context, c Config) (*Node, error) {
	c = Config{Home: c.Home, Swarm: cmp.Or(c.Swarm, &SwarmConfig{}), Log: c.Log}
	if err := c.validate(); err != nil {
		return nil, err
	}
	n := newNode(c, report.Seeding)
	return n.open(ctx, n.openHome, n.connect)
}

func newNode(c Config, phase Phase) *Node {
	n := &Node{config: c, log: logOrDiscard(c.Log), home: home.Dir(c.Home), started: time.Now(), phase: phase}
	n.gate.changed = make(chan struct{}, 1)
	n.health.OnRaise = n.logWarning
	return n
}

func (n *Node) logWarning(w Warning) { n.log.Warn(w.Message, "code", w.Code) }

func (n *Node) open(ctx context.Context, steps ...func(context.Context) error) (*Node, error) {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			_ = n.Close()
			return nil, err
		}
	}
	return n, nil
}

func (n *Node) openHome(ctx context.Context) error {
	if n.home == "" {
		n.key = identity.Generate()
		return nil
	}
	lock, err := n.home.Lock(ctx)
	if err != nil {
		return err
	}
	n.closers = append(n.closers, lock.Close)
	n.key, err = identity.LoadOrCreate(n.home.Key())
	return err
}

// Close leaves the swarm, frees the model and unlocks the home. Run must have returned.
func (n *Node) Close() error {
	var err error
	for _, release := range slices.Backward(n.closers) {
		err = errors.Join(err, release())
	}
	n.closers = nil
	return err
}

// Running reports whether a node holds the lock of a home.
func Running(dir string) bool { return home.Dir(dir).Locked() }

// KeyPath returns the file in which a home keeps its node's key.
func KeyPath(dir string) string { return home.Dir(dir).Key() }

// GroupsDir returns the folder in which a home stores groups.
func GroupsDir(dir string) string { return home.Dir(dir).Groups() }
