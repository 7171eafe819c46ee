package daemon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"starling/node/internal/group"
	"starling/node/internal/learner"
	"starling/node/internal/member"
	"starling/node/internal/report"
	"starling/node/internal/sample"
	"starling/node/internal/settings"
	"starling/node/internal/setup"
	"starling/node/internal/teach"
)

// parting is how long a teacher whose requests are spent stays, so that its peers can fetch its last solutions.
const parting = 5 * time.Second

// openTeacher reads a teacher's questions, and loads its model or finds its endpoint.
func (n *Node) openTeacher(ctx context.Context, c Config, invited bool) error {
	past, err := settings.ReadRecord(n.home)
	if err != nil {
		return err
	}
	s, err := past.Resolve(c, invited, 0)
	if err != nil {
		return err
	}
	sending, err := member.Sending(s, c, c.Home)
	if err != nil {
		return err
	}
	n.agreements = append(n.agreements, sending)
	origin := setup.Origin{Past: past, Log: n.log}
	origin.Past.Settings = Config{} // no weights tie a teacher to its last model
	switch err := n.openRun(ctx, s, c, past.Settings, origin); {
	case err != nil:
		return err
	case len(n.run.Set.Sources()) == 0:
		return settings.Invalidf("every question is held out, so there is none to teach: give --tasks or --data")
	case !s.Asks():
		n.log.Info("with --max-requests 0 the teacher asks nothing, and only hands out its library")
	case n.run.Remote != nil:
		n.log.Info("the questions go to an endpoint; held-out ones never do", "endpoint", s.Endpoint, "model", n.config.Model.Name)
	}
	return nil
}

// attachTeacher readies the teacher for Run, once the node has its exchange.
func (n *Node) attachTeacher(swarmID string) {
	run, s := n.run, n.config
	c := teach.Config{
		Options:     sample.Options{MaxTokens: s.MaxTokens, Temperature: s.Temperature},
		Completions: s.Completions, Parallel: s.Parallel, MaxRequests: s.RequestLimit(),
		Set: run.Set, OwnReward: s.OwnReward() || s.Env != "", Swarm: swarmID, Seed: *s.Seed,
		Exchange: n.exchange, Health: &n.health, Log: n.log,
	}
	if run.Policy != nil {
		c.Model = setup.Encoder(run.Policy, s.Model.Name)
	} else if run.Remote != nil {
		c.Model = run.Remote
	}
	if s.Swarm != nil { // two teachers with one configuration must not take the same questions
		c.Seed = learner.Stream(c.Seed, n.key.ID().String(), 0).Uint64()
	}
	n.teacher = teach.New(c)
	n.exchange.SetDemand(group.Demand{Wants: func(group.Summary) bool { return false }}) // the library brings all that it needs to know
}

// teach is Run for a teacher. With nothing left to ask, one in a swarm stays to hand out its library.
func (n *Node) teach(ctx context.Context) error {
	if n.swarm != nil && n.config.Key == nil {
		n.log.Info(fmt.Sprintf("in an open swarm, a pupil learns this teacher's reasoning only if it is started with --trust %s", n.key.ID()))
	}
	for working := n.config.Asks(); ctx.Err() == nil && !n.gate.finished.Load(); {
		if !working && n.swarm == nil {
			return nil
		} else if !working || n.gate.paused.Load() {
			n.progress.enter(report.Resting)
			n.gate.rest(ctx, time.Hour, nil)
			continue
		}
		n.progress.enter(report.Teaching)
		switch err := n.gate.work(ctx, n.teacher.Work); {
		case errors.Is(err, teach.ErrSpent):
			n.log.Info("stopping at --max-requests", "requests", n.config.RequestLimit())
			if n.progress.enter(report.Resting); len(n.network().Peers) > 0 {
				n.gate.rest(ctx, parting, nil)
			}
			return nil
		case errors.Is(err, teach.ErrNothingLeft):
			n.log.Info("no question is left: each is solved, or has had its tries and gets more at the next start")
			working = false
		case err != nil:
			return err
		}
	}
	return nil
}

// teacherCounts is nil unless the node is a teacher.
func (n *Node) teacherCounts() *report.TeacherCounts {
	if n.teacher == nil {
		return nil
	}
	return new(n.teacher.Counts())
}
