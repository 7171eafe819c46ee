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

// Keep checks a peer's block, whose tag it does not need, and puts its solutions in the library. It pools nothing.
// It reports whether the library took any.
func (x *Exchange) Keep(ctx context.Context, block swarm.Block) bool {
	cause := x.keepBlock(ctx, block.Data)
	if cause != none {
		x.Count(cause)
	}
	return cause == none
}

func (x *Exchange) keepBlock(ctx context.Context, data []byte) group.Cause {
	signed, cause := decode(data)
	if cause != none {
		return cause
	}
	// What a member found before it joined counts, and so does what a private swarm found under a former key.
	if signed.Swarm != *x.checker.swarm.Load() && signed.Swarm != "" && !x.config.Private {
		return otherSwarm
	}
	now, summary := x.config.Now(), summarize(signed.Question.Ref, signed.Completions)
	if signed.Author != x.config.Key.ID() {
		if cause := x.authors.admit(signed.Author, now); cause != none {
			return cause
		}
		x.Presence.wrote(signed.Author.String(), signed.Model, summary, signed.Time, now)
	}
	if cause := x.checker.screenSource(summary.Source); cause != none {
		return cause
	}
	if !x.lacks(signed.Question.Ref, signed.Author) {
		return repeat
	}
	if x.config.Tasks == nil {
		return unwanted
	}
	v, cause := x.verify(ctx, signed)
	if cause != none {
		return cause
	}
	if cause := x.shelve(signed, v); cause != none {
		return cause
	}
	x.noteReceived(signed.Author, signed.Time.Sub(now))
	signal(x.arrived)
	return none
}

// lacks reports whether the library has a place for an author's solutions to a question.
func (x *Exchange) lacks(ref string, author identity.ID) bool {
	return x.library.Fits(ref, func(held []*library.Entry) bool { return x.fits(author, held) })
}

// fits is the one place that decides whether an author's solutions join those held for their question.
func (x *Exchange) fits(author identity.ID, held []*library.Entry) bool {
	var peers, trusted int
	for _, e := range held {
		switch {
		case e.Origin == library.Imported || x.checker.stale(e):
		case e.Author == author:
			return false
		case e.Origin == library.FromPeer && x.authors.listed(e.Author) == none:
			if peers++; x.config.Trust.covers(e.Author) {
				trusted++
			}
		}
	}
	return author == x.config.Key.ID() || peers == 0 || x.config.Trust.covers(author) && trusted < trustedEntries
}

// shelve puts a verified group in the library, if it has a solution and there is a place for it.
func (x *Exchange) shelve(signed *rollouts.Signed, v verified) group.Cause {
	if len(v.right) == 0 {
		return unwanted
	}
	return x.place(x.entryFor(signed, v))
}

func (x *Exchange) place(e *library.Entry) group.Cause {
	switch added, err := x.library.Add(e, func(held []*library.Entry) bool { return x.fits(e.Author, held) }); {
	case err != nil:
		return unstored
	case !added:
		return repeat
	}
	return none
}

func (x *Exchange) entryFor(signed *rollouts.Signed, v verified) *library.Entry {
	e := &library.Entry{
		Ref: signed.Question.Ref, Author: signed.Author, Block: signed.Block, Right: v.right, Rank: trustedRank,
		Grader: x.checker.graderOf(v.Question), Private: !share.Policy{}.Group(v.Question),
	}
	if e.Author == x.config.Key.ID() {
		e.Origin = library.Sampled
	} else if !x.config.Trust.covers(e.Author) {
		e.Rank = x.strangersRank(e.Ref)
	}
	return e
}

// strangersRank puts first what members will come to soonest.
func (x *Exchange) strangersRank(ref string) uint64 {
	if sourceOf(ref) == rowSource && x.checker.hasData {
		return listedRank // there are only so many rows
	}
	if position, listed := group.ListedAt(*x.checker.swarm.Load(), ref); listed {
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
	if !g.Question.Source.IsData() && !g.Question.RunsCommand() { // the reference says it all, in a fraction of the bytes
		trimmed.Question = rollouts.Question{Ref: g.Question.Ref}
	}
	signed, err := rollouts.Sign(trimmed, x.config.Key)
	if err != nil {
		return nil, err
	}
	return x.entryFor(signed, verified{g, right}), nil
}

// solutionsAmong picks the first few different completions that are right, by rewards that are this node's own.
func solutionsAmong(q tasks.Question, completions []rollouts.Completion) (right []library.Solution) {
	least, stated := q.RightAt()
	for i, c := range completions {
		same := func(s library.Solution) bool { return completions[s.Index].Text == c.Text }
		if stated && c.Ended && c.Reward >= least && len(right) < solutionsPerEntry && !slices.ContainsFunc(right, same) {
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
	return e.Grader != tagVersion && e.Grader != c.usersGrader
}
