package exchange

import (
	"errors"
	"time"

	"starling/node/internal/group"
	"starling/rollouts"
)

// Publish signs and stores one of the node's own groups, keeps its solutions, and offers it to the
// swarm. It never waits for the network, and a failure is counted, not returned:
// the round goes on regardless.
func (x *Exchange) Publish(round int, g *group.Group) {
	x.show(round, g)
	whole := x.toSign(round, g)
	unrepeatable := x.auditor.unrepeatable(g)
	x.keepOwn(whole, g, unrepeatable)
	x.allowance.grant(1) // so that a node whose rounds have no room for peers' solutions still copies them in time
	signed, err := rollouts.Sign(whole, x.config.Key)
	if errors.Is(err, rollouts.ErrTooLarge) {
		x.Count(ownOversized)
		return
	} else if err != nil {
		x.Count(ownUnsent)
		return
	}
	if !x.archive.add(signed) {
		x.Count(unstored)
	}

	switch {
	case unrepeatable:
		x.Count(ownUnrepeatable)
		return
	case x.config.Swarm == "":
		return
	case !x.config.Policy.Group(g.Question):
		x.Count(ownDataWithheld)
		return
	case summarize(signed.Question.Ref, signed.Completions).Useful():
	// The transport announces only so much, which groups that teach nobody
	// must not use up. One a second still goes out, to show peers what this node is on.
	case whole.Time.Sub(x.lastUseless) < time.Second:
		return
	default:
		x.lastUseless = whole.Time
	}
	x.pool.Use(signed.RepeatKey()) // lest it come back under another key
	x.noteDisk(x.pool.Used.Save())
	if err := (*x.transport.Load()).Publish(Tag(signed), signed.Block); err != nil {
		x.Count(ownUnsent)
		return
	}
	x.published.Add(1)
}

// toSign returns one of the node's own groups as peers will see it.
func (x *Exchange) toSign(round int, g *group.Group) rollouts.Group {
	question := rollouts.Question{Ref: g.Question.Ref, Messages: g.Question.Messages(), Answer: g.Question.Answer}
	for _, m := range question.Messages {
		if m.Role == "tool" || m.Role == "tool_call" { // a peer that tried to adopt the row would take such roles for a forgery
			question.Answer = ""
		}
	}
	return rollouts.Group{
		Swarm: x.Swarm(), Time: x.config.Now(), Model: group.Clip(x.config.Model, 100), Round: round,
		Question: question, Completions: g.Completions, Episodes: g.Question.Interactive(),
	}
}
