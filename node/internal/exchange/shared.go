package exchange

import (
	"context"
	"time"

	"starling/identity"
	"starling/node/internal/group"
	"starling/node/internal/library"
	"starling/rollouts"
	"starling/swarm"
)

// authorHint is how many bytes of its author's ID an offer's label starts with. The question's reference follows.
const authorHint = 4

// shared is the library as the swarm sees it.
type shared struct {
	*Exchange
	*bookmarks
}

// Shared returns the library for the node's swarm to serve and to fill.
func (x *Exchange) Shared() swarm.Library { return shared{x, x.bookmarks} }

func (s shared) Grown() <-chan struct{} { return s.library.Grown() }

func (s shared) Offers(after, upTo uint64, limit int) swarm.Page {
	page := swarm.Page{Edition: s.Edition(), Last: s.library.Last()}
	page.Next = min(upTo, page.Last)
	for e := range s.library.After(after) {
		if e.Number > page.Next {
			break
		}
		if limit--; limit < 0 {
			page.Next = e.Number - 1
			break
		}
		if label := string(e.Author[:authorHint]) + e.Ref; len(label) <= swarm.MaxLabelSize && s.serves(e) {
			page.Offers = append(page.Offers, swarm.Offer{Number: e.Number, Label: label})
		}
	}
	if s.library.Damaged() { // the rest must not be taken for read
		page.Next, page.Offers = min(after, page.Next), nil
	}
	return page
}

func (s shared) Read(number uint64) (block []byte, own bool) {
	for e := range s.library.After(number - 1) {
		if e.Number == number && s.serves(e) {
			return e.Block, e.Origin != library.FromPeer
		}
		break
	}
	return nil, false
}

// serves is the one place that decides whether an entry may leave the machine. It goes by today's settings.
func (x *Exchange) serves(e *library.Entry) bool {
	switch {
	case e.Withheld || !x.ofThisSwarm(e) || x.checker.stale(e):
		return false
	case e.Origin == library.FromPeer && x.authors.listed(e.Author) != none:
		return false
	case !e.Private:
		return true
	case x.config.Tasks == nil: // it dates from when the seed's home was a trainer's
		return false
	}
	// What the user agreed to share is today's data, and not a file that the home trained on before.
	stored, err := rollouts.Reread(e.Block)
	if e.Origin != library.FromPeer {
		stored.Question.Messages, stored.Question.Answer = nil, "" // or --peer-questions would find any row in its own entry
	}
	q, cause := x.checker.rebuild(stored.Question)
	return err == nil && cause == none && x.config.Policy.Group(q)
}

// secret reports whether neighbours must not learn if the node has this question. Not fetching a second
// solution to a row would confirm that it is here, to a stranger who had guessed it and sent the first.
func (x *Exchange) secret(ref string) bool {
	return sourceOf(ref) == rowSource && x.checker.hasData && !x.config.Policy.Rows()
}

func (s shared) Lacks(label string) bool {
	if len(label) <= authorHint {
		return false
	}
	author, ref := s.guessAuthor(label[:authorHint]), label[authorHint:]
	if author != s.config.Key.ID() && s.authors.listed(author) != none {
		return false
	}
	if cause := s.checker.screenSource(sourceOf(ref)); cause != none {
		s.Count(cause)
		return false
	}
	if s.secret(ref) {
		return true
	}
	if !s.lacks(ref, author) {
		return false
	}
	cause := s.checker.screenRow(ref)
	if cause != none && cause != unwanted {
		s.Count(cause)
	}
	return cause == none
}

// guessAuthor returns the known ID that starts with a hint, or else one that stands for a stranger with that hint.
func (x *Exchange) guessAuthor(hint string) (stranger identity.ID) {
	for _, known := range [][]identity.ID{{x.config.Key.ID()}, x.config.Trust.Authors, x.config.Allow, x.config.Block} {
		for _, id := range known {
			if string(id[:authorHint]) == hint {
				return id
			}
		}
	}
	copy(stranger[:], hint)
	return stranger
}

func (s shared) Receive(ctx context.Context, block []byte) swarm.Verdict {
	signed, cause := decode(block)
	if cause == none {
		if s.checker.costly[sourceOf(signed.Question.Ref)] && !s.allowance.await(ctx) {
			return swarm.Ignore
		}
		cause = s.insist(ctx, func() group.Cause { return s.keepSigned(ctx, signed) })
	}
	switch {
	case cause != none:
		s.Count(cause)
		return verdictOn(cause)
	// Once the library is full, each of a stranger's solutions costs another its place. They then come slowly.
	case s.secret(signed.Question.Ref), s.library.Full() && !s.config.Trust.covers(signed.Author):
		return swarm.Ignore
	}
	return swarm.Accept
}

// An allowance paces the neighbours' solutions that the user's own reward or environment scores, since a judge
// may charge for each, and a library may hold millions. It holds a token for each one that may be scored.
type allowance chan struct{}

const maxAllowance = 64

func (a allowance) grant(n int) {
	for range n {
		signal(a)
	}
}

func (a allowance) await(ctx context.Context) bool {
	select {
	case <-a:
		return true
	case <-ctx.Done():
		return false
	}
}

// insist tries again to keep a solution when the fault is this machine's, since it will not be offered twice.
// It waits for the disk for as long as that takes, and gives a reward or an environment a few chances.
func (x *Exchange) insist(ctx context.Context, keep func() group.Cause) group.Cause {
	for chances := 3; ; {
		cause := keep()
		switch cause {
		case unstored:
			if x.library.Flush() == nil {
				continue
			}
		case timedOut, rewardFailed, environmentFailed:
			if chances--; chances == 0 {
				return cause
			}
		default:
			return cause
		}
		select {
		case <-time.After(2 * time.Second):
		case <-ctx.Done():
			return cause
		}
	}
}
