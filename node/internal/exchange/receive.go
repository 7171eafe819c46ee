package exchange

import (
	"cmp"
	"context"

	"starling/node/internal/group"
	"starling/swarm"
)

// Want reports whether the group that a tag announces is worth fetching.
func (x *Exchange) Want(tag []byte) bool {
	summary, ok := parseTag(tag)
	if !ok {
		x.Count(cmp.Or(versionCause(tag), unknownFormat))
		return false
	}
	cause := x.checker.screen(summary)
	// Most announcements are unwanted in a healthy swarm, and the transport counts them.
	if cause != none && cause != unwanted {
		x.Count(cause)
	}
	return cause == none
}

// Check judges a block from a neighbour, and pools it if it is a group that
// this node can train on. Accept has the transport pass it on.
func (x *Exchange) Check(ctx context.Context, block swarm.Block) swarm.Verdict {
	private, cause := x.receive(ctx, block)
	if cause != none {
		x.Count(cause)
		return verdictOn(cause)
	}
	signal(x.arrived)
	if private {
		return swarm.Ignore
	}
	return swarm.Accept
}

// receive runs the checks, the cheapest first, and returns the one that failed.
func (x *Exchange) receive(ctx context.Context, block swarm.Block) (private bool, _ group.Cause) {
	signed, summary, cause := x.checker.open(block)
	if cause != none {
		return false, cause
	}
	e := entry{Key: signed.RepeatKey(), Author: signed.Author, Neighbour: block.Origin, Arrived: x.config.Now()}
	if cause := x.authors.admit(e.Author, e.Arrived); cause != none {
		return false, cause
	}
	if e.Author == x.config.Key.ID() || x.pool.has(e.Key) {
		return false, repeat
	}
	x.Presence.wrote(e.Author.String(), signed.Model, summary, signed.Time, e.Arrived)
	if cause := x.checker.screen(summary); cause != none {
		return false, cause
	}
	if x.config.Tasks != nil {
		e.Value, cause = x.checker.rescore(ctx, signed)
		if lied := cause == falseReward || cause == forgedQuestion; lied && x.authors.blame(e.Author, e.Arrived) {
			x.add(lowStanding, x.pool.remove(func(other entry) bool { return other.Author == e.Author }))
		}
		if cause != none {
			return false, cause
		}
		x.authors.credit(e.Author)
	}
	pushedOut, added := x.pool.add(e)
	if !added {
		return false, repeat
	}
	x.add(displaced, pushedOut)
	x.noteReceived(e.Author, signed.Time.Sub(e.Arrived))
	if !x.archive.add(signed) {
		x.Count(unstored)
	}
	return e.Value != nil && !x.config.Policy.Group(e.Value.Question), none
}
