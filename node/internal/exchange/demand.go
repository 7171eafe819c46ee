package exchange

import "time"

const (
	demandWindow = 250 * time.Millisecond // the least time over which demand is averaged
	firstDemand  = 4                      // groups that a round is taken to need, until one asks
)

// demand measures how many groups a second the round asks for. Rounds last
// from milliseconds to minutes, so no fixed budget would suit.
type demand struct {
	rate  float64   // groups a second, over the last whole window
	since time.Time // the start of this window
	asked int       // in this window
	last  int       // by the last round
}

// record notes a round's request. It returns the rate, and whether that is new.
func (d *demand) record(now time.Time, asked int) (rate float64, changed bool) {
	d.last = asked
	if d.since.IsZero() {
		d.since = now
		return 0, false
	}
	d.asked += asked
	elapsed := now.Sub(d.since)
	if elapsed < demandWindow {
		return d.rate, false
	}
	d.rate, d.since, d.asked = float64(d.asked)/elapsed.Seconds(), now, 0
	return d.rate, true
}

// decay lowers the rate if the next round is overdue, as in a pause.
func (d *demand) decay(now time.Time) (rate float64, changed bool) {
	if most := float64(d.asked+d.last) / now.Sub(d.since).Seconds(); most < d.rate {
		d.rate, changed = most, true
	}
	return d.rate, changed
}

// reviewDemand speaks for a round that is not calling Take. Either groups are
// waiting for it, and fewer will do, or it may be waiting for them.
func (x *Exchange) reviewDemand() {
	now := x.config.Now()
	x.mu.Lock()
	x.ledger.add(expired, x.pool.Expire(now))
	transport, missing := x.transport, x.demand.last-x.pool.Len()
	rate, changed := 0.0, false
	if missing <= 0 {
		rate, changed = x.demand.decay(now)
	}
	x.mu.Unlock()

	if missing > 0 {
		transport.CatchUp(missing)
	} else if changed {
		transport.SetAppetite(rate)
	}
}
