package member

import (
	"sync/atomic"
	"time"
)

const (
	// givenFile is apart from the checkpoints, since peers also fetch from a node that is paused or has none.
	givenFile     = "given.json"
	givenInterval = 10 * time.Second // the most that a crash loses
)

// given carries the count of what the node has given over restarts and changes of key.
type given struct {
	earlier atomic.Int64 // before the current connection to the swarm
	saved   int64
	savedAt time.Time
}

type givenRecord struct {
	Fetches int64 `json:"fetches"`
}

// Given counts the times that a peer has fetched a group or a solution which this node wrote, in every run of its home.
func (m *Membership) Given() int64 {
	return m.given.earlier.Load() + int64(m.Status().Traffic.Delivered)
}

func (m *Membership) loadGiven() {
	var record givenRecord
	if err := m.Home.ReadJSON(givenFile, &record); err != nil {
		m.Log.Warn("the count of what was given to peers starts again from 0", "file", givenFile, "error", err)
	}
	m.given.saved = max(record.Fetches, 0)
	m.given.earlier.Store(m.given.saved)
}

// saveGiven writes the count if it has changed. After a failure, the next call tries again.
func (m *Membership) saveGiven() {
	fetches := m.Given()
	if fetches == m.given.saved {
		return
	}
	if err := m.Home.WriteJSON(givenFile, givenRecord{fetches}); err != nil {
		m.Log.Debug("cannot save the count of what was given to peers", "error", err) // a full disk has its own warning
		return
	}
	m.given.saved, m.given.savedAt = fetches, time.Now()
}
