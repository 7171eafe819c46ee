package node

import (
	"context"
	"path/filepath"
	"slices"

	"starling/node/internal/exchange"
	"starling/node/internal/rule"
	"starling/swarm"
)

// connect opens the exchange, which stores even a lone node's groups, and joins the swarm.
func (n *Node) connect(context.Context) (err error) {
	if n.exchange, err = exchange.New(n.exchangeConfig()); err != nil {
		return err
	}
	n.closers = append(n.closers, n.exchange.Close)
	if n.trainer != nil {
		n.trainer.Exchange = n.exchange
	}
	if n.config.Swarm == nil {
		return nil
	}

	c := n.config.Swarm.network()
	c.Key, c.Seed, c.Logger = n.key, n.trainer == nil, n.log
	c.Want, c.Check = n.exchange.Want, n.exchange.Check
	if n.home != "" {
		c.PeersFile = n.home.Peers()
	}
	if n.swarm, err = swarm.Join(c); err != nil {
		return err
	}
	n.closers = append(n.closers, n.swarm.Close)
	n.exchange.Attach(n.swarm)
	return nil
}

func (n *Node) exchangeConfig() exchange.Config {
	c := exchange.Config{Key: n.key, Tasks: n.set, MaxStore: n.config.MaxStore, Model: publicName(n.config.Model.Name), OnWarning: n.logWarning}
	if n.home != "" {
		c.Dir = n.home.Groups()
	}
	if n.trainer != nil {
		r, borrows := n.trainer.Rule, n.trainer.External > 0
		c.PublishOnly = !borrows
		c.Wanted = func(s exchange.Summary) bool { return borrows && r.Wants(n.offer(s)) }
	}
	if s := n.config.Swarm; s != nil {
		c.Swarm, c.Private = swarm.ID(s.Name, s.Key), s.Key != nil
		c.Allow, c.Block = s.Allow, s.Block
		c.ShareData, c.PeerQuestions, c.RewardPeers = s.ShareData, s.PeerQuestions, s.RewardPeers
	}
	return c
}

// offer adds what the node knows of its own skill. For a user's rows that is nothing:
// a tag names no file, and their rewards may be on any scale.
func (n *Node) offer(s exchange.Summary) rule.Offer {
	offer := rule.Offer{Size: s.Size, Right: s.Right, Varied: s.Varied}
	if source, builtIn := s.Task(); builtIn {
		n.mu.Lock()
		defer n.mu.Unlock()
		offer.Usual = n.state.Record.Of(source).Reward
	}
	return offer
}

// publicName keeps the path of a model's folder from peers.
func publicName(model string) string {
	if filepath.IsAbs(model) {
		return filepath.Base(model)
	}
	return model
}

func (s *SwarmConfig) network() swarm.Config {
	return swarm.Config{
		Name: s.Name, SwarmKey: s.Key, Listen: s.Listen, Advertise: s.Advertise, Join: s.Join,
		Public: s.Public, Bootstrap: s.Bootstrap, LAN: s.LAN, MaxBandwidth: s.MaxBandwidth,
	}
}

func (s *SwarmConfig) validate() error {
	if s == nil {
		return nil
	}
	if s.PeerQuestions && s.Key == nil {
		return configErrorf("--peer-questions trusts peers' answers, so it needs a private swarm: add --swarm-key")
	}
	for _, author := range s.Allow {
		if slices.Contains(s.Block, author) {
			return configErrorf("both --allow and --block name %s: leave one out", author)
		}
	}
	if err := s.network().Validate(); err != nil {
		return configError{err}
	}
	return nil
}
