package exchange

import (
	"errors"
	"time"

	"starling/rollouts"
	"starling/rollouts/tasks"
)

// Publish signs and stores one of the node's own groups, and offers it to the
// swarm. It never waits for the network, and a failure is counted, not returned:
// the round goes on regardless. Leave out completions that have no reward.
func (x *Exchange) Publish(round int, q tasks.Question, completions []Completion) {
	if len(completions) == 0 {
		return
	}
	now := x.config.Now()
	x.ledger.show(round, x.config.Key.ID(), false, q, completions)

	question := rollouts.Question{Ref: q.Ref, Answer: q.Answer}
	for _, m := range q.Messages() {
		question.Messages = append(question.Messages, rollouts.Message(m))
	}
	signed, err := rollouts.Sign(rollouts.Group{
		Swarm: x.config.Swarm, Time: now, Model: clip(x.config.Model, 100), Round: round,
		Question: question, Completions: completions,
	}, x.config.Key)
	if errors.Is(err, rollouts.ErrTooLarge) {
		x.Count(ownOversized)
		return
	} else if err != nil {
		x.Count(ownUnsent)
		return
	}
	x.store(signed)

	switch summary := summarize(signed.Question.Ref, signed.Completions); {
	case x.config.Swarm == "":
	case x.withholds(summary):
		x.Count(ownDataWithheld)
	default:
		x.announce(signed, summary, now)
	}
}

// withholds reports whether sending a group would show the user's data to strangers.
func (x *Exchange) withholds(s Summary) bool {
	return s.Source == rowSource && x.hasData && !x.config.Private && !x.config.ShareData
}

func (x *Exchange) announce(signed *rollouts.Signed, summary Summary, now time.Time) {
	x.mu.Lock()
	transport := x.transport
	// The transport announces only so much, which groups that teach nobody
	// must not use up. A few still go out, to show peers what this node is on.
	send := summary.useful() || now.Sub(x.lastUseless) >= time.Second
	if send {
		x.use(signed.RepeatKey()) // lest it come back under another key
		if !summary.useful() {
			x.lastUseless = now
		}
	}
	x.mu.Unlock()

	if !send {
		return
	}
	if err := transport.Publish(summary.tag(), signed.Block); err != nil {
		x.Count(ownUnsent)
		return
	}
	x.ledger.published.Add(1)
}

func (x *Exchange) store(signed *rollouts.Signed) {
	if !x.archive.add(signed) {
		x.Count(unstored)
	}
}
