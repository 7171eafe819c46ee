package exchange

import (
	"context"
	"hash/crc32"
	"slices"

	"starling/identity"
	"starling/node/internal/group"
	"starling/node/internal/library"
	"starling/node/internal/share"
	"starling/rollouts"
	"starling/rollouts/tasks"
	"starling/swarm"
)

// What the library keeps for one question. Each kind of author has places of its own, so that none can crowd out another.
// The node itself has one entry, and so have all strangers together.
const (
	solutionsPerEntry = 4
	trustedEntries    = 2 // by different authors
	importedEntries   = 8
)

// The ranks of entries. When the library is full, the highest go first.
const (
	importedRank = 0 // never dropped
	trustedRank  = 1 // the node's own, too
	listedRank   = 2 // a stranger's; the question's position in the swarm's list is added
	unlistedRank = listedRank + 1<<32
)

// Keep checks a peer's block at once, puts its solutions in the library, and reports whether that took any.
// It pools nothing, and needs no tag.
func (x *Exchange) Keep(ctx context.Context, block swarm.Block) bool {
	signed, cause := decode(block.Data)
	if cause == none {
		cause = x.keepSigned(ctx, signed)
	}
	if cause != none {
		x.Count(cause)
	}
	return cause == none
}

func (x *Exchange) keepSigned(ctx context.Context, signed *rollouts.Signed) group.Cause {
	// What a member found before it joined counts, and so does what a private swarm found under a former key.
	if signed.Swarm != x.Swarm() && signed.Swarm != "" && !x.config.Private {
		return otherSwarm
	}
	now := x.config.Now()
	if signed.Author != x.config.Key.ID() { // the node's own come back if its library was lost
		if cause := x.authors.admit(signed.Author, now); cause != none {
			return cause
		}
		x.Presence.wrote(signed.Author.String(), signed.Model, summarize(signed.Question.Ref, signed.Completions), signed.Time, now)
	}
	e, cause := x.checkedEntry(ctx, signed)
	if cause == none {
		cause = x.place(e)
	}
	if cause == none {
		x.noteReceived(signed.Author, signed.Time.Sub(now))
		signal(x.arrived)
	}
	return cause
}

// checkedEntry verifies a group for the library alone, unless that has no use for it.
func (x *Exchange) checkedEntry(ctx context.Context, signed *rollouts.Signed) (*library.Entry, group.Cause) {
	if cause := x.checker.screenSource(sourceOf(signed.Question.Ref)); cause != none {
		return nil, cause
	}
	if !x.lacks(signed.Question.Ref, signed.Author) {
		return nil, repeat
	}
	if x.config.Tasks == nil {
		return x.seedsEntry(ctx, signed)
	}
	v, cause := x.verify(ctx, signed, true)
	if cause != none {
		return nil, cause
	}
	return x.verifiedEntry(signed, v), none
}

// lacks reports whether the library has a place for an author's solutions to a question.
func (x *Exchange) lacks(ref string, author identity.ID) bool {
	e := &library.Entry{Author: author, Swarm: x.swarmNumber.Load(), Grader: tagVersion}
	return (!x.library.Full() || x.rank(ref, author) != unlistedRank) && x.fits(e, x.library.Of(ref))
}

// fits is the one place that decides whether an entry joins those held for its question. Each swarm has places of its own.
func (x *Exchange) fits(added *library.Entry, held []*library.Entry) bool {
	var peers, trusted, onWord int
	for _, e := range held {
		switch {
		case e.Swarm != added.Swarm && (!x.ofThisSwarm(e) || !x.ofThisSwarm(added)):
		case e.Origin == library.Imported || x.checker.stale(e):
		case e.Author == added.Author:
			return false
		case e.Origin == library.Sampled || x.authors.listed(e.Author) != none:
		case x.trusts(e):
			peers, trusted = peers+1, trusted+1
		case e.Grader == unverified:
			onWord++
		default:
			peers++
		}
	}
	switch {
	case added.Author == x.config.Key.ID():
		return true
	case x.config.Trust.covers(added.Author):
		return trusted < trustedEntries
	}
	return peers == 0 && (added.Grader != unverified || onWord < unverifiedEntries)
}

// place puts an entry in the library, if it has a solution and there is a place for it.
func (x *Exchange) place(e *library.Entry) group.Cause {
	if len(e.Right) == 0 {
		return unwanted
	}
	switch added, err := x.library.Add(e, func(held []*library.Entry) bool { return x.fits(e, held) }); {
	case err != nil:
		return unstored
	case !added:
		return repeat
	}
	return none
}

func (x *Exchange) entryFor(signed *rollouts.Signed, right []library.Solution) *library.Entry {
	e := &library.Entry{Ref: signed.Question.Ref, Author: signed.Author, Block: signed.Block, Right: right, Swarm: x.swarmNumber.Load()}
	if e.Rank = x.rank(e.Ref, e.Author); e.Author == x.config.Key.ID() {
		e.Origin = library.Sampled
	}
	return e
}

func (x *Exchange) verifiedEntry(signed *rollouts.Signed, v verified) *library.Entry {
	e := x.entryFor(signed, v.right)
	e.Grader, e.Private = x.checker.graderOf(v.Question), !share.Policy{}.Group(v.Question)
	return e
}

// rank puts first, of strangers' solutions, those that members will come to soonest.
func (x *Exchange) rank(ref string, author identity.ID) uint64 {
	if author == x.config.Key.ID() || x.config.Trust.covers(author) {
		return trustedRank
	}
	if sourceOf(ref) == rowSource && x.checker.hasData {
		return listedRank // there are only so many rows
	}
	if position, listed := group.ListedAt(x.Swarm(), ref); listed {
		return listedRank + uint64(position)
	}
	return unlistedRank
}

// keepOwn puts the solutions of one of the node's own groups in the library, signed as a group of their own.
func (x *Exchange) keepOwn(whole rollouts.Group, g *group.Group, withheld bool) {
	right := solutionsAmong(g.Question, g.Completions)
	if len(right) == 0 || !x.lacks(g.Question.Ref, x.config.Key.ID()) {
		return
	}
	e, err := x.ownEntry(whole, g, right)
	if err != nil {
		x.Count(unstored)
		return
	}
	if e.Withheld = withheld; x.place(e) == unstored {
		x.Count(unstored)
	}
}

func (x *Exchange) ownEntry(whole rollouts.Group, g *group.Group, right []library.Solution) (*library.Entry, error) {
	trimmed := whole
	trimmed.Completions = nil
	for i, s := range right {
		trimmed.Completions, right[i].Index = append(trimmed.Completions, whole.Completions[s.Index]), i
	}
	if g.Question.Source.IsData() {
		trimmed.Question.Messages = withoutExamples(whole.Question.Messages, g.Question.Turns())
	} else { // the reference says it all, in a fraction of the bytes
		trimmed.Question = rollouts.Question{Ref: g.Question.Ref}
	}
	signed, err := rollouts.Sign(trimmed, x.config.Key)
	if err != nil {
		return nil, err
	}
	return x.verifiedEntry(signed, verified{g, right}), nil
}

// withoutExamples returns a row's turns, after the instruction of its prompt. Examples may be other rows
// of the file, which the home need not share by the time that it shares this one.
func withoutExamples(prompt, turns []tasks.Message) []tasks.Message {
	if len(prompt) > len(turns) && prompt[0].Role == "system" {
		return slices.Concat(prompt[:1], turns)
	}
	return turns
}

// solutionsAmong picks a question's solutions from completions whose rewards are this node's own.
// A known answer that lacks the steps of the group's other completions is a lucky guess, and no solution.
func solutionsAmong(q tasks.Question, completions []rollouts.Completion) []library.Solution {
	if least, stated := q.RightAt(); stated {
		return reaching(least, int(group.Brevity*group.StepsLength(q, completions)), completions)
	}
	return nil
}

// reaching picks the first few different completions that ended, with at least this reward and so many bytes.
func reaching(least float64, shortest int, completions []rollouts.Completion) (right []library.Solution) {
	for i, c := range completions {
		same := func(s library.Solution) bool { return completions[s.Index].Text == c.Text }
		if c.Ended && c.Reward >= least && len(c.Text) >= shortest && len(right) < solutionsPerEntry && !slices.ContainsFunc(right, same) {
			right = append(right, library.Solution{Index: i, Reward: c.Reward})
		}
	}
	return right
}

// graderOf names what verifies a question's solutions today.
func (c *checker) graderOf(q tasks.Question) uint32 {
	if q.RunsCommand() {
		return c.usersGrader
	}
	return tagVersion
}

func graderNamed(name string) uint32 { return crc32.ChecksumIEEE([]byte(name)) | 1<<31 }

// stale reports whether an entry was verified by something other than what would verify it today.
func (c *checker) stale(e *library.Entry) bool {
	return c.Tasks != nil && e.Grader != tagVersion && e.Grader != c.usersGrader
}
