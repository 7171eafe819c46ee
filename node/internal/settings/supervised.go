package settings

import (
	"math"
	"slices"

	"starling/rollouts/tasks"
)

// ImitatesWhole reports whether the run has supervised steps on whole worked solutions.
func (c Config) ImitatesWhole() bool { return c.SupervisedSteps > 0 && c.Imitate != "answer" }

// roundsFlag is --rounds. Its 0 sets SupervisedOnly, since Rounds of 0 means no limit.
func roundsFlag(c *Config) Value {
	v := Int(&c.Rounds, 0, math.MaxInt)
	setRounds := v.set
	v.set = func(text string) error {
		err := setRounds(text)
		c.SupervisedOnly = err == nil && c.Rounds == 0
		return err
	}
	return v
}

// AfterSteps brings a record up to date with the supervised steps that its run has taken.
func (r *Record) AfterSteps(taken int) {
	r.keepImitation(taken)
	if taken >= r.Settings.SupervisedSteps { // like any limit that was reached, --rounds 0 has done its job
		r.Settings.SupervisedOnly = false
	}
}

// CheckUse refuses a run that has no use for one of its files, or no questions for its rounds.
func (c Config) CheckUse(set *tasks.Set) error {
	files := set.Files()
	i := slices.IndexFunc(files, func(f tasks.File) bool { return f.Unjudged && slices.Contains(set.AllSources(), f.Source) })
	switch {
	case i < 0:
		return nil
	case !c.Worked:
		return Invalidf("%s: its rows have no final answer to judge, as when they end with a tool call: "+
			"imitate them with --supervised-steps N --imitate whole --rounds 0, or judge with --reward", files[i].Path)
	case len(set.Sources()) == 0 && !c.SupervisedOnly:
		return Invalidf("%s: no verifier can judge its replies, so rounds have no questions: give --rounds 0 for supervised steps alone, "+
			"add --tasks or --env, judge with --reward or --judge, or match the replies word for word with --verifier text", files[i].Path)
	}
	return nil
}
