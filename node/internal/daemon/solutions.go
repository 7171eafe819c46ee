package daemon

import (
	"cmp"
	"context"
	"errors"

	"starling/node/internal/home"
	"starling/node/internal/settings"
	"starling/node/internal/setup"
	"starling/node/internal/solutions"
	"starling/rollouts/tasks"
)

// Solutions returns the node's library, for listing, exporting and importing.
func (n *Node) Solutions() solutions.Library {
	l := solutions.Library{Exchange: n.exchange, Tasks: n.exchange.Tasks(), Style: tasks.Chat}
	if settings.IsStarter(n.config.Model.Name) {
		l.Style = tasks.Compact
	}
	return l
}

// UseSolutions opens the library of a home in which no node runs, and loads no model. It uses only the
// Config's Home, MaxLibrary and Log, and its Questions in place of the home's. It changes nothing of the run.
func UseSolutions(ctx context.Context, c Config, use func(solutions.Library) error) (err error) {
	n := &Node{log: cmp.Or(c.Log, quiet), home: home.At(c.Home)}
	defer func() {
		logNews(&n.health, n.log)
		err = errors.Join(err, n.Close())
	}()
	if err := n.openHome(ctx); err != nil {
		return err
	}
	record, err := settings.ReadRecord(n.home)
	if err != nil {
		return err
	}
	// A home with no run, such as a seed's, verifies what a seed can.
	n.config = Config{Questions: c.Questions, MaxLibrary: c.MaxLibrary}
	if record.Exists() {
		given := Config{Home: c.Home, Questions: c.Questions, MaxLibrary: c.MaxLibrary, Swarm: &settings.Swarm{}, Rejoin: true}
		given.Teaches = record.Settings.Teaches // a teacher's home has a library too
		if n.config, err = record.Resolve(given, false, 0); err != nil {
			return err
		}
		n.config = record.Fill(n.config)
	}
	x := setup.Exchange(n.config, n.key)
	x.Grader, x.MaxLibrary, x.Visiting = setup.Grader(n.config.Questions, record.Graders.Revisions), c.MaxLibrary, true
	if settings.AsksQuestions(n.config.Questions) {
		if x.Tasks, err = setup.Questions(ctx, n.config.Questions, n.log, c.Model.Progress); err != nil {
			return err
		}
		n.closers = append(n.closers, x.Tasks.Close)
	}
	if err := n.openExchange(x); err != nil {
		return err
	}
	if err := n.exchange.Ready(ctx); err != nil {
		return err
	}
	return use(n.Solutions())
}
