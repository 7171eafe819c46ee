package health

import (
	"slices"
	"strings"

	"starling/swarm"
)

// Window is how many rounds in a row it takes to raise a warning about rounds.
const Window = 20

// Training tells from a node's rounds and evaluations when learning has gone wrong.
type Training struct {
	*Monitor
	silent, clipped int // rounds in a row
}

// Round is what the warnings need to know of one.
type Round struct {
	Silent  bool    // no own group's rewards varied, and no foreign one was trained on
	Reward  float64 // the mean
	Clipped float64 // the share of completions that were cut off
}

// Round judges a finished round.
func (t *Training) Round(r Round) {
	const nothing = "nothing has been learnt for %d rounds, because "
	t.silent = streak(t.silent, r.Silent)
	switch {
	case t.silent < Window:
		t.Clear(NoSignal)
	case r.Reward <= 0:
		t.Raise(NoSignal, nothing+"the model finds no right answer: choose easier levels with --tasks, or add --supervised-steps", t.silent)
	case r.Reward >= 1:
		t.Raise(NoSignal, nothing+"the model gets every answer right: choose harder levels with --tasks", t.silent)
	default:
		t.Raise(NoSignal, nothing+"all answers to a question earn the same: raise --temperature or --completions", t.silent)
	}
	t.clipped = streak(t.clipped, r.Clipped > 0.5)
	if t.clipped >= Window {
		t.Raise(Truncated, "most completions are cut off at the token limit, before they can give their answer: raise --max-tokens")
	} else {
		t.Clear(Truncated)
	}
}

func streak(length int, continues bool) int {
	if continues {
		return length + 1
	}
	return 0
}

// symptoms are the warnings that a collapse causes. Their usual advice does not mend it.
var symptoms = []Code{NoSignal, Truncated}

// InDoubt reports whether one more round like the last would raise a symptom. Only
// an evaluation can tell whether the model has collapsed, and so which advice is right.
func (t *Training) InDoubt() bool { return t.silent == Window-1 || t.clipped == Window-1 }

// advise puts the remedy for a collapse, while one stands, in place of a symptom's own.
func (m *Monitor) advise(w swarm.Warning) swarm.Warning {
	if _, collapsed := m.standing[key{code: Collapsed}]; collapsed && slices.Contains(symptoms, Code(w.Code)) {
		cause, _, _ := strings.Cut(w.Message, ": ")
		w.Message = cause + ": the model has collapsed, so lower --lr"
	}
	return w
}

// Skips judges the share of finished completions that the user's reward has skipped.
// Many skips are most often a null written in place of a 0.
func (t *Training) Skips(share float64) {
	if share > 0.2 {
		t.Note(RewardSkipping, "the reward skips %.0f%% of the answers, with null, None or no verdict, and they count neither in "+
			"training nor in held-out accuracy: give a wrong answer a low reward, such as 0, in place of null", 100*share)
	}
}

// CutOffs judges the shares of held-out answers that were cut off: the starting model's, and the latest.
func (t *Training) CutOffs(start, now float64, maxTokens int, thinks bool) {
	if start <= 0.5 || now <= 0.5 {
		t.Clear(CutOff)
		return
	}
	remedy := "raise --max-tokens"
	if thinks {
		remedy += ", or give --thinking off"
	}
	t.Raise(CutOff, "%.0f%% of the held-out answers are cut off at the limit of %d tokens, "+
		"so the model may only learn to be brief: %s", 100*now, maxTokens, remedy)
}
