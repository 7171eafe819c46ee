package setup

import (
	"starling/identity"
	"starling/node/internal/exchange"
	"starling/node/internal/settings"
	"starling/node/internal/share"
	"starling/rollouts/tasks"
	"starling/swarm"
)

// Exchange returns the part of an exchange's configuration that the settings decide.
func Exchange(s settings.Config, key *identity.Key) exchange.Config {
	c := exchange.Config{Key: key, MaxStore: s.MaxStore, MaxLibrary: s.MaxLibrary, Model: share.ModelName(s.Model.Name), Grader: Grader(s.Questions, 0)}
	if s.Swarm != nil {
		c.Swarm, c.Private = swarm.ID(s.Swarm.Name, s.Key), s.Key != nil
		c.Allow, c.Block = s.Allow, s.Block
		c.Trust.All, c.Trust.Authors = s.Trusted()
		c.ShareData, c.PeerQuestions, c.RewardPeers = s.ShareData, s.PeerQuestions, s.RewardPeers
	}
	return c
}

// Grader names the user's own reward or environment, after so many revisions (see [settings.Graders]).
func Grader(q tasks.Config, revisions int) string {
	return settings.Graders{Revisions: revisions}.Next(q).Now + q.EnvReset
}
