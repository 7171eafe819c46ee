package exchange

import (
	"cmp"
	"context"

	"starling/node/internal/group"
	"starling/rollouts"
	"starling/swarm"
)

type entry = rollouts.Entry[*group.Group]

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

// Check judges a block from a neighbour. It pools a group that the rule wants,
// and keeps any solutions that the library lacks. Accept has the transport pass it on.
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
	if e.Author == x.config.Key.ID() || x.pool.Has(e.Key) {
		return false, repeat
	}
	x.Presence.wrote(e.Author.String(), signed.Model, summary, signed.Time, e.Arrived)
	if cause := x.checker.screen(summary); cause != none {
		return false, cause
	}
	if x.config.Tasks == nil { // a seed has no round to wait for
		x.pool.Use(e.Key)
	} else if private, cause = x.admit(ctx, signed, e); cause != none {
		return false, cause
	}
	x.noteReceived(e.Author, signed.Time.Sub(e.Arrived))
	if !x.archive.add(signed) {
		x.Count(unstored)
	}
	return private, none
}

// admit scores a group, and offers it to both the library and the pool. It fails only if neither takes it.
func (x *Exchange) admit(ctx context.Context, signed *rollouts.Signed, e entry) (private bool, _ group.Cause) {
	v, cause := x.verify(ctx, signed, false)
	if cause != none {
		return false, cause
	}
	cause, e.Value = unwanted, v.Group
	kept := x.place(x.verifiedEntry(signed, v)) == none
	if len(v.Completions) > 0 && x.checker.demand.Load().Wants(summarize(v.Question.Ref, v.Completions)) {
		pushedOut, pooled := x.pool.Add(e) // unless a copy came in while it was being scored
		x.add(displaced, pushedOut)
		cause, kept = repeat, kept || pooled
	}
	if !kept {
		return false, cause
	}
	return !x.config.Policy.Group(v.Question), none
}

// verify scores a peer's group, and holds its author to what it claimed.
func (x *Exchange) verify(ctx context.Context, signed *rollouts.Signed, forLibrary bool) (verified, group.Cause) {
	v, cause := x.verifier().rescore(ctx, signed, forLibrary)
	if lied := cause == falseReward || cause == forgedQuestion; lied && x.authors.blame(signed.Author, x.config.Now()) {
		removed, _ := x.pool.Remove(func(other entry) bool { return other.Author == signed.Author })
		x.add(lowStanding, removed)
	}
	if cause == none {
		x.authors.credit(signed.Author)
	}
	return v, cause
}
