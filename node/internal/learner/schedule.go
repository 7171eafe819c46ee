package learner

import "math"

// A Schedule scales the learning rate by round. The zero value leaves it constant.
type Schedule struct {
	WarmUp int    // rounds over which it rises to the full rate
	Decay  string // "linear" or "cosine" brings it down to zero just after round Last
	Last   int
}

// Factor is the share of the rate that a round, counted from 1, is trained at.
func (s Schedule) Factor(round int) float64 {
	if round <= s.WarmUp {
		return float64(round) / float64(s.WarmUp)
	}
	done := min(float64(round-1-s.WarmUp)/float64(max(s.Last-s.WarmUp, 1)), 1)
	switch s.Decay {
	case "linear":
		return 1 - done
	case "cosine":
		return (1 + math.Cos(math.Pi*done)) / 2
	}
	return 1
}

// A Slowdown is the rate that the user gave for the last round, and how often it has been halved because it did harm.
type Slowdown struct {
	Rate     float64 `json:"rate"`
	Halvings int     `json:"halvings"`
}

// slowdown starts afresh if the user has changed the rate since the last round.
func (l *Learner) slowdown() Slowdown {
	if l.Slowdown.Rate != l.Rate {
		return Slowdown{Rate: l.Rate}
	}
	return l.Slowdown
}

// SlowedRate is the rate after any halvings.
func (l *Learner) SlowedRate() float64 { return math.Ldexp(l.Rate, -l.slowdown().Halvings) }

// SlowDown halves the rate of the last round. So it leaves alone a rate that the user has given since.
func (l *Learner) SlowDown() { l.Slowdown.Halvings++ }
