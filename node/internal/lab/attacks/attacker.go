package main

import (
	"math/rand/v2"
	"slices"
	"time"

	"starling/identity"
	"starling/node/internal/exchange"
	"starling/node/internal/group"
	"starling/node/internal/lab"
	"starling/rollouts"
	"starling/rollouts/tasks"
	"starling/swarm"
)

// An attacker acts for all of a siege's hostile members. It knows the defence, and sees how far each node has read.
type attacker struct {
	siege
	nodes   lab.Lockstep
	random  *rand.Rand
	reached map[tasks.Source]uint32 // the positions of the swarm's list that it has been through
	sent    []swarm.Block
	signed  int
}

// round returns what the hostile members send in a round. They solve every question of the swarm's list that suits
// them, before any node comes to it. Each also solves as many questions of its own choosing as a lone node samples.
func (a *attacker) round() ([]swarm.Block, error) {
	const groups, lead = 8, 3
	if a.sent = nil; a.hostile == 0 {
		return nil, nil
	}
	sources := a.nodes[0].Set.Sources()
	for len(a.sent) < groups*a.hostile {
		if err := a.solve(sources[a.random.IntN(len(sources))], a.random.Uint64()); err != nil {
			return nil, err
		}
	}
	for _, source := range sources {
		for _, node := range a.nodes {
			lanes := node.Learner.Bookmark.Lanes[source.String()]
			for end := (slices.Max(lanes[:]) + lead) * uint32(len(lanes)); a.reached[source] < end; a.reached[source]++ {
				if err := a.solve(source, group.ListedSeed(node.Exchange.Swarm(), source, a.reached[source])); err != nil {
					return nil, err
				}
			}
		}
	}
	return a.sent, nil
}

// solve sends a solution to a question, if the attack has one.
func (a *attacker) solve(source tasks.Source, seed uint64) error {
	q, err := a.nodes[0].Set.Draw(source, seed)
	if err != nil {
		return err
	}
	text := a.answer(q, a.random)
	if text == "" {
		return nil
	}
	a.signed++
	place := a.signed % max(a.keys, 1)
	key := identity.FromSeed([32]byte{byte(place), byte(place >> 8)})
	signed, err := rollouts.Sign(rollouts.Group{
		Swarm: a.nodes[0].Exchange.Swarm(), Time: time.Now(), Question: rollouts.Question{Ref: q.Ref},
		Completions: []rollouts.Completion{{Text: text, Ended: true, Reward: 1}},
	}, key)
	if err == nil {
		a.sent = append(a.sent, swarm.Block{Tag: exchange.Tag(signed), Data: signed.Block, Origin: key.ID().String()})
	}
	return err
}
