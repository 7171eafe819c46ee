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

// A Slowdown is how often a rate has been halved because it did harm.
type Slowdown struct {
	Rate     float64 `json:"rate"`
	Halvings int     `json:"halvings"`
}

// SlowedRate is the rate after any halvings. One that the user has changed since then counts as given.
func (l *Learner) SlowedRate() float64 {
	if l.Slowdown.Rate != l.Rate {
		return l.Rate
	}
	return math.Ldexp(l.Rate, -l.Slowdown.Halvings)
}

// SlowDown halves the rate.
func (l *Learner) SlowDown() {
	if l.Slowdown.Rate != l.Rate {
		l.Slowdown = Slowdown{Rate: l.Rate}
	}
	l.Slowdown.Halvings++
}
