// Package daemon runs a node: it opens the home, loads the model, joins the swarm and trains.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"starling/identity"
	"starling/node/internal/approval"
	"starling/node/internal/exchange"
	"starling/node/internal/health"
	"starling/node/internal/home"
	"starling/node/internal/member"
	"starling/node/internal/report"
	"starling/node/internal/settings"
	"starling/node/internal/setup"
	"starling/node/internal/share"
	"starling/node/internal/teach"
)

var quiet = slog.New(slog.DiscardHandler)

// Config describes a node.
type Config = settings.Config

// A Node trains one policy, alone or in a swarm. Call Run once, then Close. Its
// other methods are safe to call at any time, from any goroutine.
type Node struct {
	// These do not change after Open.
	log         *slog.Logger
	home        home.Dir // empty if the node keeps nothing
	key         *identity.Key
	config      settings.Config
	sharing     share.Policy
	agreements  []approval.Approval // to that sharing, and to a teacher's endpoint, for the next start to find
	run         *setup.Run          // the questions and the model; nil for a seed
	exchange    *exchange.Exchange
	swarm       *member.Membership // nil when alone
	triedBefore bool               // a node has been started in the home, if perhaps in vain
	started     time.Time
	closers     []func() error

	trainer *trainer       // Run's alone; nil for a seed or a teacher
	teacher *teach.Teacher // nil for any other node

	// Each of these has a lock of its own.
	gate     gate
	health   health.Monitor
	progress progress
}

// Open locks the home, loads the model and its newest checkpoint, and joins the swarm. If the Config Teaches, the node trains nothing.
func Open(ctx context.Context, c Config) (*Node, error) {
	c, arrival, err := member.Accept(c, true)
	if err != nil {
		return nil, err
	}
	if arrival == nil && !home.At(c.Home).Used() { // a mistake must leave no new home behind
		if _, err := (settings.Record{}).Resolve(c, false, 0); err != nil {
			return nil, err
		}
	}
	return open(ctx, c, arrival, func(n *Node) error {
		if err := arrival.Begin(n.host()); err != nil {
			return err
		}
		if err := arrival.Prepare(ctx, n.host(), &c); err != nil {
			return err
		}
		if c.Teaches {
			return n.openTeacher(ctx, c, arrival != nil)
		}
		return n.openTrainer(ctx, c, arrival != nil)
	})
}

// OpenSeed opens a node with no model, as a meeting point and relay. It uses only
// the Config's Home, Swarm, MaxLibrary and Log, and its Questions for the invitation.
func OpenSeed(ctx context.Context, c Config) (*Node, error) {
	c.Swarm = cmp.Or(c.Swarm, &settings.Swarm{})
	c, arrival, err := member.Accept(c, false)
	if err != nil {
		return nil, err
	}
	s := Config{Swarm: c.Swarm, Questions: c.Questions, MaxLibrary: c.MaxLibrary}
	if err := cmp.Or(s.Complete(), s.Validate()); err != nil {
		return nil, err
	}
	return open(ctx, c, arrival, func(n *Node) error {
		n.config = s
		n.progress.enter(report.Seeding)
		err := arrival.Prepare(ctx, n.host(), &c)
		n.sharing, _ = member.Sharing(s, s, Config{}, c.Home) // a seed remembers no flags, so all are given
		return err
	})
}

// open gives a node its home, then lets configure give it its settings and any trainer, then connects it.
func open(ctx context.Context, c Config, arrival *member.Arrival, configure func(*Node) error) (*Node, error) {
	n := &Node{log: cmp.Or(c.Log, quiet), home: home.At(c.Home), started: time.Now()}
	n.gate.changed = make(chan struct{}, 1)
	n.progress.enter(report.Starting)
	err := n.openHome(ctx)
	locked := err == nil
	if locked {
		err = configure(n)
	}
	if err == nil {
		err = n.connect(ctx, arrival)
	}
	if err == nil && n.run != nil && !n.home.None() { // last, so that a start that fails leaves the run as it was
		err = n.claimHome()
	}
	// An interrupted join is resumed. So is a failed one, unless it can never succeed or would stand in the way of the home's run.
	if failed := arrival != nil && ctx.Err() == nil && (errors.Is(err, settings.ErrInvalid) || n.home.Used()); locked && (err == nil || failed) {
		member.End(n.home)
	}
	if err != nil {
		_ = n.Close()
		return nil, err
	}
	n.logWarnings()
	return n, nil
}

// openRun reads the questions and loads the model of a run, which is past as this start has changed it.
func (n *Node) openRun(ctx context.Context, run, given, past Config, origin setup.Origin) (err error) {
	sharing, agreement := member.Sharing(run, given, past, given.Home)
	n.sharing, n.agreements = sharing, append(n.agreements, agreement)
	if n.run, err = setup.Open(ctx, run, n.key.ID(), origin); err != nil {
		return err
	}
	n.config, n.closers = n.run.Config, append(n.closers, n.run.Close)
	if n.run.Policy != nil {
		info := n.run.Policy.Info()
		n.log.Info("model loaded", "model", run.Model.Name, "device", info.Device, "precision", info.Precision, "plan", info.Plan.String())
	}
	return nil
}

// claimHome has the home remember the run. It also notes what the user has agreed to by this start, so that the next need not be told again.
func (n *Node) claimHome() error {
	err := approval.Approve(n.config.Questions)
	for _, agreement := range n.agreements {
		err = errors.Join(err, agreement.Give())
	}
	if err != nil {
		n.log.Warn("the next start will need any --reward-command, --env, --endpoint or --share-data again", "error", err)
	}
	if n.trainer != nil {
		return n.trainer.saver.claim()
	}
	return n.home.WriteRecord(n.run.Record)
}

func (n *Node) openHome(ctx context.Context) (err error) {
	if n.home.None() {
		n.key = identity.Generate()
		return nil
	}
	n.triedBefore = len(n.home.Glob("lock")) > 0
	if n.home, err = n.home.Lock(ctx); err != nil {
		return err
	}
	n.closers = append(n.closers, n.home.Unlock)
	if _, err := os.Stat(n.home.Key()); errors.Is(err, os.ErrNotExist) && n.home.Used() {
		n.health.Raise(health.NewIdentity, "%s was missing, so this node has a new ID, which peers that --allow the old one do not know; "+
			"to go back, delete the new key and `starling key import` a backup", n.home.Key())
	}
	n.key, err = identity.LoadOrCreate(n.home.Key())
	return err
}

// connect opens the exchange, which stores even a lone node's groups, and joins the swarm.
func (n *Node) connect(ctx context.Context, arrival *member.Arrival) (err error) {
	c := setup.Exchange(n.config, n.key)
	if n.run != nil {
		c.Tasks, c.Grader = n.run.Set, setup.Grader(n.config.Questions, n.run.Record.Graders.Revisions)
	}
	if err := n.openExchange(c); err != nil {
		return err
	}
	if n.trainer != nil {
		n.trainer.attach(n.exchange, n.network)
	} else if n.config.Teaches {
		n.attachTeacher(c.Swarm)
	}
	if n.config.Swarm == nil {
		return nil
	}
	m := &member.Membership{Host: n.host(), Run: n.config, Sharing: n.sharing, Arrival: arrival, Tasks: c.Tasks, Exchange: n.exchange}
	withFigures := c.Tasks == nil || n.sharing.Figures(c.Tasks)
	m.Claim = func() report.Claim { return n.claim(withFigures) }
	if n.run != nil {
		m.MaxTokens = n.run.Record.Settings.MaxTokens
	} else if arrival != nil {
		m.MaxTokens = int(arrival.MaxTokens)
	}
	if err = m.Open(ctx); err == nil {
		n.swarm, n.closers = m, append(n.closers, m.Close)
	}
	return err
}

// openExchange gives the exchange its folders in the home, if there is one.
func (n *Node) openExchange(c exchange.Config) (err error) {
	c.Health, c.Policy = &n.health, n.sharing
	if !n.home.None() {
		if c.Dir, err = n.home.Folder(home.GroupsFolder); err != nil {
			return err
		}
		n.closers = append(n.closers, c.Dir.Close)
		if c.LibraryDir, err = n.home.Folder(home.LibraryFolder); err != nil {
			return err
		}
		n.closers = append(n.closers, c.LibraryDir.Close)
	}
	if n.exchange, err = exchange.New(c); err == nil {
		n.closers = append(n.closers, n.exchange.Close)
	}
	return err
}

func (n *Node) host() member.Host {
	return member.Host{Home: n.home, Key: n.key, Health: &n.health, Log: n.log}
}

// logWarnings logs each warning as it begins, until Close. It has a goroutine
// to itself, so that a blocked log holds up neither training nor gossip.
func (n *Node) logWarnings() {
	closed := make(chan struct{})
	var logging sync.WaitGroup
	logging.Go(func() {
		for tick, open := time.Tick(tick/4), true; open; {
			select {
			case <-tick:
			case _, open = <-closed:
			}
			n.network()
			logNews(&n.health, n.log)
		}
	})
	n.closers = append(n.closers, func() error {
		close(closed)
		logging.Wait()
		return nil
	})
}

// Run trains until Config.Rounds are done, Finish is called or ctx ends; none of
// these is an error. It evaluates before the first round and at intervals, and
// saves a checkpoint on a timer and on its way out.
func (n *Node) Run(ctx context.Context) (err error) {
	defer func() { n.progress.stop(err == nil && ctx.Err() == nil) }()
	if n.trainer != nil {
		return n.trainer.run(ctx)
	} else if n.teacher != nil {
		return n.teach(ctx)
	}
	for ctx.Err() == nil && !n.gate.finished.Load() {
		n.gate.rest(ctx, time.Hour, nil)
	}
	return nil
}

// Pause abandons the round in progress and returns when training has stopped.
// The node stays in its swarm.
func (n *Node) Pause() { n.gate.pause() }

// Resume undoes Pause.
func (n *Node) Resume() { n.gate.set(&n.gate.paused, false) }

// Finish makes the round in progress the last, as if Config.Rounds had been reached:
// Run evaluates, saves and returns.
func (n *Node) Finish() { n.gate.set(&n.gate.finished, true) }

// Close leaves the swarm, frees the model and unlocks the home. Run must have returned.
func (n *Node) Close() error {
	var err error
	for _, release := range slices.Backward(n.closers) {
		err = errors.Join(err, release())
	}
	n.closers = nil
	return err
}

func logNews(monitor *health.Monitor, log *slog.Logger) {
	for _, w := range monitor.News() {
		log.Warn(w.Message, "code", w.Code)
	}
}
