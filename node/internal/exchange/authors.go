package exchange

import (
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"starling/identity"
	"starling/node/internal/group"
)

// An author's standing is a moving average of how often its claims held. From
// a full 1, three false groups in a row take it below minStanding. An honest
// node whose verifier differs once in a while never gets there.
const (
	standingStep = 0.25
	minStanding  = 0.5
	shunTime     = 10 * time.Minute
	maxSuspects  = 4096
)

// authors decides whose groups are worth scoring.
type authors struct {
	allow, block []identity.ID

	mu       sync.Mutex
	suspects *simplelru.LRU[identity.ID, *suspect] // only authors who have made a false claim
}

type suspect struct {
	standing     float64
	shunnedUntil time.Time
}

func newAuthors(allow, block []identity.ID) *authors {
	suspects, _ := simplelru.NewLRU[identity.ID, *suspect](maxSuspects, nil) // fails only for a size below 1
	return &authors{allow: allow, block: block, suspects: suspects}
}

// listed says why --block or --allow keeps an author out, if one does.
func (a *authors) listed(author identity.ID) group.Cause {
	if slices.Contains(a.block, author) {
		return blocked
	}
	if len(a.allow) > 0 && !slices.Contains(a.allow, author) {
		return notAllowed
	}
	return none
}

func (a *authors) admit(author identity.ID, now time.Time) group.Cause {
	if cause := a.listed(author); cause != none {
		return cause
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if s, ok := a.suspects.Get(author); ok && now.Before(s.shunnedUntil) {
		return lowStanding
	}
	return none
}

func (a *authors) credit(author identity.ID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if s, ok := a.suspects.Peek(author); ok {
		s.standing += standingStep * (1 - s.standing)
	}
}

// blame lowers an author's standing, and reports whether it is now shunned.
func (a *authors) blame(author identity.ID, now time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	s, ok := a.suspects.Get(author)
	if !ok {
		s = &suspect{standing: 1}
		a.suspects.Add(author, s)
	}
	s.standing -= standingStep * s.standing
	if s.standing >= minStanding {
		return false
	}
	s.shunnedUntil = now.Add(shunTime)
	return true
}

// Trust says whose own words may be imitated. Its zero value trusts nobody.
type Trust struct {
	All     bool
	Authors []identity.ID
}

func (t Trust) covers(author identity.ID) bool { return t.All || slices.Contains(t.Authors, author) }
