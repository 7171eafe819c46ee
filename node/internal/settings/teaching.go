package settings

import (
	"cmp"
	"time"
)

// checkRole keeps teachers and training nodes out of each other's homes, since a home remembers one run.
func (r Record) checkRole(given Config) error {
	switch {
	case !r.Exists() || r.Settings.Teaches == given.Teaches:
		return nil
	case given.Teaches:
		return Invalidf("%s belongs to a node that trains: give the teacher another --home. "+
			"To teach with what that node has learnt, `starling export` it, and give the folder as --model", given.Home)
	}
	return Invalidf("%s belongs to a teacher: give the node another --home, and --join the teacher's swarm. "+
		"Or `starling solutions export` what the teacher has found, and give that file as --data", given.Home)
}

// teachersModel returns the model that a teacher's home remembers, unless it was that of another server, or of none.
func (r Record) teachersModel(given Config, served bool) string {
	if was := r.Settings.Endpoint; served != (was != "") || cmp.Or(given.Endpoint, was) != was {
		return ""
	}
	return r.Settings.Model.Name
}

// FillTeaching is Fill for a teacher, which has no use for most of training's defaults.
func (r Record) FillTeaching(c Config) Config {
	filled := r.Fill(c)
	c.Questions, c.MaxTokens, c.Temperature = filled.Questions, filled.MaxTokens, filled.Temperature
	// One more question teaches more than one more solution, but a pupil does better if it has a choice of two.
	// Under the user's own reward it learns from the differences within a group, which takes a whole one.
	completions, parallel := 2, 32
	if c.OwnReward() || c.Env != "" {
		completions = filled.Completions
	}
	if c.Endpoint != "" {
		parallel, c.EndpointTimeout = 4, cmp.Or(c.EndpointTimeout, 5*time.Minute)
	}
	c.Completions, c.Parallel = cmp.Or(c.Completions, completions), cmp.Or(c.Parallel, parallel)
	return c
}

// Asks reports whether the teacher may ask its model anything.
func (t Teaching) Asks() bool { return valueOr(t.MaxRequests, 1) > 0 }

// RequestLimit is MaxRequests for a teacher that Asks, with 0 for no limit.
func (t Teaching) RequestLimit() int { return valueOr(t.MaxRequests, 0) }
