// Package health tells from a node's rounds and evaluations when training has gone
// wrong, and says what to change. It keeps no clock and does no I/O.
package health

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"starling/node/internal/report"
)

// The codes of the warnings. Programs may rely on them.
const (
	NoSignal          = "no-signal"
	Truncated         = "truncated"
	Collapsed         = "collapsed"
	NotFinite         = "not-finite"
	SkippedQuestions  = "skipped-questions"
	RewardFailing     = "reward-failing"
	NoHeldOut         = "no-heldout"
	Starved           = "starved"
	CheckpointFailed  = "checkpoint-failed"
	CheckpointDamaged = "checkpoint-damaged"
	MetricsFailed     = "metrics-failed"
)

// Window is how many rounds in a row it takes to raise a warning about rounds,
// or to clear one about a single round.
const Window = 20

// A Monitor holds the warnings that stand. Its zero value has none.
type Monitor struct {
	OnRaise func(report.Warning) // called when a warning begins; may be nil

	messages        map[string]string
	expires         map[string]int // rounds left
	silent, clipped int            // rounds in a row
}

// Raise begins a warning, or rewords it. It stands until Clear.
func (m *Monitor) Raise(code, format string, args ...any) {
	if m.messages == nil {
		m.messages, m.expires = map[string]string{}, map[string]int{}
	}
	_, stands := m.messages[code]
	m.messages[code] = fmt.Sprintf(format, args...)
	if !stands && m.OnRaise != nil {
		m.OnRaise(report.Warning{Code: code, Message: m.messages[code]})
	}
}

// Note is Raise for an incident. It stands until Window rounds pass without another.
func (m *Monitor) Note(code, format string, args ...any) {
	m.Raise(code, format, args...)
	m.expires[code] = Window
}

// Clear ends a warning, if it stands.
func (m *Monitor) Clear(code string) {
	delete(m.messages, code)
	delete(m.expires, code)
}

// Warnings lists those that stand, in order of code.
func (m *Monitor) Warnings() []report.Warning {
	warnings := []report.Warning{}
	for _, code := range slices.Sorted(maps.Keys(m.messages)) {
		warnings = append(warnings, report.Warning{Code: code, Message: m.messages[code]})
	}
	return warnings
}

// Round judges a finished round.
func (m *Monitor) Round(r report.Round) {
	for code := range m.expires {
		if m.expires[code]--; m.expires[code] == 0 {
			m.Clear(code)
		}
	}
	m.silent = streak(m.silent, r.TrainedTokens == 0 && r.FracRewardZeroStd == 1)
	switch {
	case m.silent < Window:
		m.Clear(NoSignal)
	case r.Reward <= 0:
		m.Raise(NoSignal, "nothing has been learnt for %d rounds, because the model finds no right answer: choose easier levels with --tasks, or add --supervised-steps", m.silent)
	case r.Reward >= 1:
		m.Raise(NoSignal, "nothing has been learnt for %d rounds, because the model gets every answer right: choose harder levels with --tasks", m.silent)
	default:
		m.Raise(NoSignal, "nothing has been learnt for %d rounds, because all answers to a question earn the same: raise --temperature or --completions", m.silent)
	}
	if m.clipped = streak(m.clipped, r.ClippedRatio > 0.5); m.clipped >= Window {
		m.Raise(Truncated, "most completions are cut off at the token limit and earn nothing: raise --max-tokens")
	} else {
		m.Clear(Truncated)
	}
}

func streak(length int, continues bool) int {
	if continues {
		return length + 1
	}
	return 0
}

// Evaluation judges the accuracy on so many questions against the best so far. A
// collapse is a fall of a third, and of two standard errors at their largest.
func (m *Monitor) Evaluation(now, best float64, questions int) {
	if fall := best - now; fall >= best/3 && fall >= 1/math.Sqrt(float64(questions)) {
		m.Raise(Collapsed, "held-out accuracy has fallen from %.1f%% to %.1f%%: lower --lr; to go back, `starling export --best` and start a new home with that folder as --model", 100*best, 100*now)
	} else {
		m.Clear(Collapsed)
	}
}
