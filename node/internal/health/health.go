// Package health holds a node's warnings: those about training, the trade in groups and the
// swarm alike. Raising one never waits for a log or a disk, so the network's paths may do it.
package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"starling/swarm"
)

// A Code names a kind of warning. Programs may rely on its text.
type Code string

// The node's own codes. The swarm's come from its status, and the exchange also
// warns under the names of its causes.
const (
	NoSignal          Code = "no-signal"
	Truncated         Code = "truncated"
	Collapsed         Code = "collapsed"
	NotFinite         Code = "not-finite"
	SkippedQuestions  Code = "skipped-questions"
	RewardFailing     Code = "reward-failing"
	RewardSkipping    Code = "reward-skipping"
	CutOff            Code = "cut-off"
	NoHeldOut         Code = "no-heldout"
	Starved           Code = "starved"
	CheckpointFailed  Code = "checkpoint-failed"
	CheckpointDamaged Code = "checkpoint-damaged"
	MetricsFailed     Code = "metrics-failed"
	WentBack          Code = "went-back"
	PeersHarm         Code = "peers-harm"
	NewIdentity       Code = "new-identity"
	Unconfirmed       Code = "sharing-unconfirmed"
	DataChanged       Code = "data-changed"
	KeyChange         Code = "key-change"
	EndpointFailing   Code = "endpoint-failing"
	GroupsDisk        Code = "groups_disk"
	LibraryDisk       Code = "library-disk"
	LibraryFull       Code = "library-full"
	LibraryDamaged    Code = "library-damaged"
	AuthorClock       Code = "author_clock"
)

// Life is how long a warning about an incident outlasts the incident.
const Life = 10 * time.Minute

// timeToJoin is long enough for a node that is joining to find its first peer. Until then, having none is no news.
const timeToJoin = 15 * time.Second

// An entry is a warning that has begun.
type entry struct {
	swarm.Warning
	grace          time.Duration // how long it must stand before it is news
	began, expires time.Time     // expires is zero if it stands until cleared
}

func warnf(code Code, format string, args ...any) swarm.Warning {
	return swarm.Warning{Code: string(code), Message: fmt.Sprintf(format, args...)}
}

// A key tells warnings apart. Only the swarm's have a subject, since several may share a code.
type key struct {
	code    Code
	subject string
}

// A Monitor holds the warnings that stand. Its zero value has none, and is safe for concurrent use.
type Monitor struct {
	Now func() time.Time // nil means time.Now

	mu               sync.Mutex
	now              time.Time // as of the update in progress
	standing, untold map[key]entry
}

// Raise begins a warning, or rewords it. It stands until Clear.
func (m *Monitor) Raise(code Code, format string, args ...any) {
	m.update(func() { m.put(key{code: code}, entry{Warning: warnf(code, format, args...)}) })
}

// Note warns of an incident, for as long as another follows within [Life].
func (m *Monitor) Note(code Code, format string, args ...any) {
	m.update(func() {
		m.put(key{code: code}, entry{Warning: warnf(code, format, args...), expires: m.now.Add(Life)})
	})
}

// Check raises a warning for err, or clears it if err is nil.
func (m *Monitor) Check(code Code, err error) {
	if err == nil {
		m.Clear(code)
	} else {
		m.Raise(code, "%v", err)
	}
}

// Clear ends a warning, if it stands.
func (m *Monitor) Clear(code Code) { m.update(func() { delete(m.standing, key{code: code}) }) }

// SetSwarm replaces the swarm's warnings.
func (m *Monitor) SetSwarm(warnings []swarm.Warning) {
	m.update(func() {
		maps.DeleteFunc(m.standing, func(k key, _ entry) bool {
			return k.subject != "" && !slices.ContainsFunc(warnings, func(w swarm.Warning) bool { return w.Message == k.subject })
		})
		for _, w := range warnings {
			e := entry{Warning: w}
			if w.Code == "no-peers" {
				e.grace = timeToJoin
			}
			m.put(key{Code(w.Code), w.Message}, e)
		}
	})
}

// Warnings lists those that stand, in order of code.
func (m *Monitor) Warnings() (warnings []swarm.Warning) {
	m.update(func() {
		for _, w := range m.standing {
			warnings = append(warnings, m.advise(w.Warning))
		}
	})
	slices.SortFunc(warnings, byCode)
	return warnings
}

// News returns each warning once, when it has begun and outlasted its grace.
func (m *Monitor) News() (news []swarm.Warning) {
	m.update(func() {
		for k, w := range m.untold {
			if _, stands := m.standing[k]; !stands && w.grace > 0 {
				delete(m.untold, k)
			} else if m.now.Sub(w.began) >= w.grace {
				news = append(news, m.advise(w.Warning))
				delete(m.untold, k)
			}
		}
	})
	return slices.SortedFunc(slices.Values(news), byCode)
}

// update runs change under the lock, once the expired warnings have gone.
func (m *Monitor) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.standing == nil {
		m.standing, m.untold = map[key]entry{}, map[key]entry{}
	}
	m.now = time.Now()
	if m.Now != nil {
		m.now = m.Now()
	}
	maps.DeleteFunc(m.standing, func(_ key, w entry) bool { return !w.expires.IsZero() && !m.now.Before(w.expires) })
	change()
}

func (m *Monitor) put(k key, w entry) {
	if _, stands := m.standing[k]; !stands {
		w.began = m.now
		m.untold[k] = w
	}
	m.standing[k] = w
}

func byCode(a, b swarm.Warning) int {
	return cmp.Or(cmp.Compare(a.Code, b.Code), cmp.Compare(a.Message, b.Message))
}
