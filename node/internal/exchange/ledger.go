package exchange

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"starling/identity"
	"starling/node/internal/report"
	"starling/rollouts/tasks"
)

const (
	warningLife  = 10 * time.Minute // after the last time that its cause was seen
	maxClockSkew = time.Hour
	manyRefused  = 50 // groups, by the allow-list
	maxTeachers  = 256
	maxRecent    = 12   // of the node's own groups, and again of its peers'
	maxShown     = 2000 // bytes of each text in a recent group
)

// A ledger is what the exchange has to say about itself. All of it is bounded.
type ledger struct {
	now                 func() time.Time
	published, received atomic.Int64
	drops               [causeCount]struct{ count, last atomic.Int64 } // last: Unix seconds

	mu          sync.Mutex
	disk, clock notice
	teachers    *simplelru.LRU[identity.ID, *report.Teacher]
	recent      []shownGroup // oldest first
}

type notice struct {
	message string
	at      time.Time
}

// A shownGroup is turned into text only if somebody looks.
type shownGroup struct {
	round       int
	author      identity.ID
	foreign     bool
	question    tasks.Question
	completions []Completion
}

func newLedger(now func() time.Time) *ledger {
	teachers, _ := simplelru.NewLRU[identity.ID, *report.Teacher](maxTeachers, nil) // fails only for a size below 1
	return &ledger{now: now, teachers: teachers}
}

func (l *ledger) add(cause Cause, n int) {
	if n > 0 {
		l.drops[cause].count.Add(int64(n))
		l.drops[cause].last.Store(l.now().Unix())
	}
}

func (l *ledger) noteDisk(err error) {
	if err != nil {
		l.note(&l.disk, fmt.Sprintf("Groups cannot be saved: %v. Training goes on; free some space, or check the folder's permissions.", err))
	}
}

// noteClock only warns: no decision depends on an author's clock. A date in
// the past proves nothing, since a paused peer still serves its old groups.
func (l *ledger) noteClock(author identity.ID, ahead time.Duration) {
	if ahead > maxClockSkew {
		l.note(&l.clock, fmt.Sprintf("Groups from %s are dated %.1f hours ahead of this machine's clock. They are used all the same, but check both clocks.",
			author, ahead.Hours()))
	}
}

func (l *ledger) note(n *notice, message string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	*n = notice{message, l.now()}
}

func (l *ledger) show(round int, author identity.ID, foreign bool, q tasks.Question, completions []Completion) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.recent = append(l.recent, shownGroup{round, author, foreign, q, slices.Clone(completions)})
	count, oldest := 0, 0
	for i := range slices.Backward(l.recent) {
		if l.recent[i].foreign == foreign {
			count, oldest = count+1, i
		}
	}
	if count > maxRecent {
		l.recent = slices.Delete(l.recent, oldest, oldest+1)
	}
}

// Count records one drop.
func (x *Exchange) Count(cause Cause) { x.ledger.add(cause, 1) }

// Trained records peers' groups that had weight in a round's update.
func (x *Exchange) Trained(round int, groups ...*Group) {
	l := x.ledger
	for _, g := range groups {
		l.show(round, g.Author, true, g.Question, g.Completions)
		l.mu.Lock()
		teacher, ok := l.teachers.Get(g.Author)
		if !ok {
			teacher = &report.Teacher{ID: g.Author.String()}
			l.teachers.Add(g.Author, teacher)
		}
		teacher.Model = g.Model
		teacher.Groups++
		l.mu.Unlock()
	}
}

// Stats counts groups since New.
type Stats struct {
	Published int64
	Received  int64 // passed every check
	Pooled    int
	Dropped   map[string]int64 // by cause; those that never happened are absent
}

// Stats returns the counts so far.
func (x *Exchange) Stats() Stats {
	stats := Stats{Published: x.ledger.published.Load(), Received: x.ledger.received.Load(), Dropped: map[string]int64{}}
	for cause := range causeCount {
		if n := x.ledger.drops[cause].count.Load(); n > 0 {
			stats.Dropped[cause.String()] = n
		}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	stats.Pooled = x.pool.Len()
	return stats
}

// Warnings returns what has gone wrong lately that the user can put right.
func (x *Exchange) Warnings() []report.Warning {
	l := x.ledger
	var warnings []report.Warning
	add := func(code string, n notice) {
		if n.message != "" && l.now().Sub(n.at) < warningLife {
			warnings = append(warnings, report.Warning{Code: code, Message: n.message})
		}
	}
	for cause := range causeCount {
		if l.worthAWarning(cause) {
			add(cause.String(), notice{causes[cause].warning, time.Unix(l.drops[cause].last.Load(), 0)})
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	add("groups_disk", l.disk)
	add("author_clock", l.clock)
	return warnings
}

func (l *ledger) worthAWarning(cause Cause) bool {
	count := l.drops[cause].count.Load()
	if cause == notAllowed { // an allow-list is meant to refuse some, but not all
		return count >= manyRefused && l.received.Load() == 0
	}
	return count > 0
}

// tellWarnings passes on those that are not among the old, and returns all.
func (x *Exchange) tellWarnings(old []report.Warning) []report.Warning {
	warnings := x.Warnings()
	for _, w := range warnings {
		if x.config.OnWarning != nil && !slices.ContainsFunc(old, func(o report.Warning) bool { return o.Code == w.Code }) {
			x.config.OnWarning(w)
		}
	}
	return warnings
}

// Teachers returns the authors most recently trained on, those with most groups first.
func (x *Exchange) Teachers() []report.Teacher {
	x.ledger.mu.Lock()
	defer x.ledger.mu.Unlock()
	teachers := make([]report.Teacher, 0, x.ledger.teachers.Len())
	for _, teacher := range x.ledger.teachers.Values() {
		teachers = append(teachers, *teacher)
	}
	slices.SortFunc(teachers, func(a, b report.Teacher) int {
		return cmp.Or(cmp.Compare(b.Groups, a.Groups), strings.Compare(a.ID, b.ID))
	})
	return teachers
}

// Recent returns the last few groups that the node made or trained on, newest first.
func (x *Exchange) Recent() []report.Group {
	x.ledger.mu.Lock()
	recent := slices.Clone(x.ledger.recent)
	x.ledger.mu.Unlock()

	groups := make([]report.Group, 0, len(recent))
	for _, g := range slices.Backward(recent) {
		shown := report.Group{
			Round: g.round, Author: g.author.String(), Foreign: g.foreign, Task: g.question.Source.String(),
			Question: clip(g.question.Text(), maxShown), Answer: clip(g.question.Answer, maxShown),
		}
		for _, c := range g.completions {
			shown.Completions = append(shown.Completions, report.Completion{Text: clip(c.Text, maxShown), Ended: c.Ended, Reward: c.Reward})
		}
		groups = append(groups, shown)
	}
	return groups
}

// clip cuts text to about n bytes. It keeps both ends, as answers come last.
func clip(text string, n int) string {
	if len(text) <= n {
		return text
	}
	return strings.ToValidUTF8(text[:n/2], "") + " … " + strings.ToValidUTF8(text[len(text)-n/2:], "")
}
