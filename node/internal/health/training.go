package health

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
		t.Raise(Truncated, "most completions are cut off at the token limit and earn nothing: raise --max-tokens")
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
