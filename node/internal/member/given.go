package member

import (
	"encoding/json"
	"errors"
	"io/fs"
	"sync/atomic"
	"time"
)

const (
	// givenFile is apart from the checkpoints, since peers also fetch from a node that is paused or has none.
	givenFile     = "given.json"
	givenInterval = 10 * time.Second // the most that a crash loses
)

// given carries the count of the node's own groups that peers have fetched over restarts and changes of key.
type given struct {
	earlier atomic.Int64 // before the current connection to the swarm
	saved   int64
	savedAt time.Time
}

type givenRecord struct {
	Groups int64 `json:"groups"`
}

// Given counts the node's own groups that at least one peer has fetched, in every run of its home.
func (m *Membership) Given() int64 {
	return m.given.earlier.Load() + int64(m.Status().Traffic.Fetched)
}

func (m *Membership) loadGiven() {
	if m.Home.None() {
		return
	}
	var record givenRecord
	data, err := m.Home.ReadFile(givenFile)
	if err == nil {
		err = json.Unmarshal(data, &record)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		m.Log.Warn("the count of groups given to peers starts again from 0", "file", givenFile, "error", err)
	}
	m.given.saved = max(record.Groups, 0)
	m.given.earlier.Store(m.given.saved)
}

// saveGiven writes the count if it has changed. After a failure, the next call tries again.
func (m *Membership) saveGiven() {
	groups := m.Given()
	if m.Home.None() || groups == m.given.saved {
		return
	}
	data, _ := json.Marshal(givenRecord{groups}) // a number always encodes
	if err := m.Home.WriteFile(givenFile, data); err != nil {
		m.Log.Debug("cannot save the count of groups given to peers", "error", err) // a full disk has its own warning
		return
	}
	m.given.saved, m.given.savedAt = groups, time.Now()
}
