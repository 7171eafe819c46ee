package exchange

import (
	"sync"
	"time"
)

// intakeWindow is the least time over which the intake is averaged.
const intakeWindow = 250 * time.Millisecond

// intake measures how many groups a second the learner asks for. Rounds last
// from milliseconds to minutes, so no fixed budget would suit.
type intake struct {
	mu    sync.Mutex
	rate  float64   // groups a second, over the last whole window
	since time.Time // the start of this window
	asked int       // in this window
}

// record notes a round's request. It returns the rate, and whether that is new.
func (a *intake) record(now time.Time, asked int) (rate float64, changed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.since.IsZero() {
		a.since = now
		return 0, false
	}
	a.asked += asked
	elapsed := now.Sub(a.since)
	if elapsed < intakeWindow {
		return a.rate, false
	}
	a.rate, a.since, a.asked = float64(a.asked)/elapsed.Seconds(), now, 0
	return a.rate, true
}

// decay lowers the rate if the next round, which will ask for so many groups, is overdue.
func (a *intake) decay(now time.Time, next int) (rate float64, changed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if most := float64(a.asked+next) / now.Sub(a.since).Seconds(); most < a.rate {
		a.rate, changed = most, true
	}
	return a.rate, changed
}
