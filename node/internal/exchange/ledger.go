package exchange

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"starling/identity"
	"starling/node/internal/group"
	"starling/node/internal/health"
)

const (
	maxClockSkew    = time.Hour
	manyRefused     = 50 // groups, by the allow-list
	fewGuesses      = 16 // solutions that skip their steps
	maxContributors = 256
	maxRecent       = 12 // of the node's own groups, and again of its peers'
)

// A Ledger is what the exchange has to say about itself. All of it is bounded.
type Ledger struct {
	Presence            *Presence
	health              *health.Monitor
	published, received atomic.Int64

	mu           sync.Mutex
	dropped      map[string]int64
	contributors *simplelru.LRU[identity.ID, Contributor]
	recent       []Recent // oldest first
}

// A Contributor is an author whose groups the node has trained on. It goes into checkpoints.
type Contributor struct {
	ID        string           `json:"id"`
	Model     string           `json:"model"`
	Groups    int64            `json:"groups"`
	Canonical int64            `json:"canonical,omitempty"` // groups whose words were not trusted
	Tasks     map[string]int64 `json:"tasks,omitempty"`     // groups; shared, so never changed
}

// with returns the contributor after one more of its groups.
func (c Contributor) with(g *group.Group) Contributor {
	tasks := map[string]int64{}
	maps.Copy(tasks, c.Tasks)
	tasks[g.Question.Source.Task]++
	c.ID, c.Model, c.Groups, c.Tasks = g.Author.String(), g.Model, c.Groups+1, tasks
	if !g.Trusted {
		c.Canonical++
	}
	return c
}

// Recent is a group that the node made or trained on, and in which round.
type Recent struct {
	Round int
	*group.Group
}

func newLedger(monitor *health.Monitor) *Ledger {
	contributors, _ := simplelru.NewLRU[identity.ID, Contributor](maxContributors, nil) // fails only for a size below 1
	return &Ledger{Presence: newPresence(), health: monitor, dropped: map[string]int64{}, contributors: contributors}
}

// Count records one drop.
func (l *Ledger) Count(cause group.Cause) { l.add(cause, 1) }

func (l *Ledger) add(cause group.Cause, n int) {
	if n == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dropped[string(cause)] += int64(n)
	if message, ok := advice[cause]; ok && !l.expected(cause) {
		l.health.Note(health.Code(cause), "%s", message)
	}
}

// expected reports whether a healthy swarm has as many drops for a cause as there have been. The caller holds the lock.
func (l *Ledger) expected(cause group.Cause) bool {
	dropped := l.dropped[string(cause)]
	switch cause {
	case notAllowed: // an allow-list is meant to refuse some groups, but not all
		return dropped < manyRefused || l.received.Load() > 0
	case group.SkipsSteps: // any peer has a lucky guess now and then
		var used int64
		for _, c := range l.contributors.Values() {
			used += c.Groups
		}
		return dropped <= max(used, fewGuesses)
	default:
		return false
	}
}

func (l *Ledger) noteDisk(err error) {
	if err != nil {
		l.health.Note(health.GroupsDisk, "Groups cannot be saved: %v. Training goes on; free some space, or check the folder's permissions.", err)
	}
}

// noteReceived only warns of the author's clock: no decision depends on it. A date
// in the past proves nothing, since a paused peer still serves its old groups.
func (l *Ledger) noteReceived(author identity.ID, ahead time.Duration) {
	l.received.Add(1)
	l.health.Clear(health.Code(notAllowed))
	if ahead > maxClockSkew {
		l.health.Note(health.AuthorClock, "Groups from %s are dated %.1f hours ahead of this machine's clock. "+
			"They are used all the same, but check both clocks.", author, ahead.Hours())
	}
}

func (l *Ledger) show(round int, g *group.Group) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.recent = append(l.recent, Recent{round, g})
	alike, oldest := 0, 0
	for i, r := range slices.Backward(l.recent) {
		if r.Foreign == g.Foreign {
			alike, oldest = alike+1, i
		}
	}
	if alike > maxRecent {
		l.recent = slices.Delete(l.recent, oldest, oldest+1)
	}
}

// Trained records peers' groups that had weight in a round's update.
func (l *Ledger) Trained(round int, groups ...*group.Group) {
	for _, g := range groups {
		l.show(round, g)
		l.mu.Lock()
		before, _ := l.contributors.Get(g.Author)
		l.contributors.Add(g.Author, before.with(g))
		l.mu.Unlock()
	}
}

// Recall restores a contributor of an earlier run.
func (l *Ledger) Recall(c Contributor) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if id, err := identity.ParseID(c.ID); err == nil {
		l.contributors.Add(id, c)
	}
}

// Stats counts groups since New.
type Stats struct {
	Published int64
	Received  int64            // passed every check
	Dropped   map[string]int64 // by cause; those that never happened are absent
}

// Stats returns the counts so far.
func (l *Ledger) Stats() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Stats{l.published.Load(), l.received.Load(), maps.Clone(l.dropped)}
}

// Contributors returns the authors most recently trained on, those with most groups first.
func (l *Ledger) Contributors() []Contributor {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.SortedFunc(slices.Values(l.contributors.Values()), func(a, b Contributor) int {
		return cmp.Or(cmp.Compare(b.Groups, a.Groups), strings.Compare(a.ID, b.ID))
	})
}

// Recent returns the last few groups that the node made or trained on, oldest first.
func (l *Ledger) Recent() []Recent {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.recent)
}
