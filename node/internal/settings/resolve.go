package settings

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"starling/engine"
	"starling/identity"
	"starling/node/internal/approval"
	"starling/swarm"
)

// Resolve returns the run to go on with: the record's, as what is given changes it. Invited says that the swarm comes from an invitation.
func (r Record) Resolve(given Config, invited bool, roundsDone int) (s Config, err error) {
	if err := given.checkValues(); err != nil {
		return s, err
	}
	if err := r.Defaults.checkValues(); err != nil {
		return s, fmt.Errorf("the defaults in the home.json of %s are damaged: %w", given.Home, err)
	}
	if err := r.checkRole(given); err != nil {
		return s, err
	}
	if r.Settings.Rounds <= roundsDone { // a limit that was reached has done its job
		r.Settings.Rounds = 0
	}
	if s, err = r.inherited(given); err != nil {
		return s, err
	}
	if s.Swarm != nil && given.Rejoin && !s.leadsToSwarm() {
		s.Swarm = nil
	}
	if err := s.Complete(); err != nil {
		return s, err
	}
	keyless := s.Swarm != nil && s.Key == nil && given.Rejoin && !slices.Contains(given.Forget, "swarm-key")
	if keyless && r.PrivateSwarm != "" && (r.Settings.Swarm != nil || s.Swarm.Name == r.PrivateSwarm) {
		return s, fmt.Errorf("%s was in the private swarm %q, and does not know where its key is: "+
			"give --swarm-key or --alone, or --forget swarm-key for an open swarm", given.Home, r.PrivateSwarm)
	}
	if r.changesAudience(s.Swarm, invited) {
		if s, err = r.enter(given); err != nil {
			return s, err
		}
	}
	if s.Model.Name, err = r.modelName(given, s.Endpoint != ""); err != nil {
		return s, err
	}
	if s.Seed == nil {
		s.Seed = new(rand.Uint64())
	}
	return s, s.Validate()
}

// Questions returns the record's questions, as those given change them. With an error,
// they are not to be used as they are.
func (r Record) Questions(given Questions, home string) (Questions, error) {
	r.Settings.goRule = false // the rule plays no part in the questions
	s, err := r.inherited(Config{Questions: given, Home: home})
	return s.Questions, err
}

func (r Record) inherited(given Config) (Config, error) {
	past := r.Settings
	given.goQuestions, given.goRule = given.HasHooks(), given.LearningRule != nil
	if RunsProgram(given.Questions) {
		given.RewardDir = approval.RewardDir(given.Questions)
	}
	if !given.Rejoin {
		past.Swarm = nil
	}
	s := given
	s.inherit(past, forgotten(given)...)
	s.Worked = s.ImitatesWhole()
	if len(s.Data)+len(s.EvalData)+len(s.ValidData) == 0 { // with the files go the flags for reading them
		s.Prompt, s.Answer, s.Verifier, s.Decimal = given.Prompt, given.Answer, given.Verifier, given.Decimal
		s.RewardCommand, s.Reward, s.Judge = given.RewardCommand, given.Reward, given.Judge
	}
	if !slices.Equal(s.Stored().Data, past.Data) { // other data is checked anew
		s.DataUnchecked = given.DataUnchecked
	}
	// The flags that only tune a reward or an environment go with it.
	if s.RewardCommand == "" {
		s.RewardGroups = given.RewardGroups
	}
	if s.Judge == "" {
		s.JudgeModel, s.JudgePrompt = given.JudgeModel, given.JudgePrompt
	}
	if s.Env == "" {
		s.EnvReset, s.EnvUnchecked = given.EnvReset, given.EnvUnchecked
	}
	if !sameReward(s.Questions, past.Questions) { // another may pay on another scale
		s.RightAt = given.RightAt
	}
	switch {
	case s.goQuestions != given.goQuestions || s.goRule != given.goRule:
		return s, fmt.Errorf("%s was trained with a task, reward or rule written in Go: open it with that program, "+
			"or go on without them with `starling node --forget go-hooks`", given.Home)
	case !RunsProgram(s.Questions):
		s.RewardDir = ""
	}
	return s, approval.Check(s.Questions, given.Questions, given.Home)
}

func sameReward(a, b Questions) bool {
	return a.RewardCommand == b.RewardCommand && slices.Equal(a.Reward, b.Reward) &&
		(a.Judge == "") == (b.Judge == "") && a.JudgePrompt == b.JudgePrompt && (a.Env == "") == (b.Env == "")
}

// RunsProgram reports whether the questions are scored by a program of the user's, which has a folder to run in.
func RunsProgram(q Questions) bool { return q.RewardCommand != "" || len(q.Reward) > 0 }

// forgotten adds to Forget the settings that what is given has made void.
func forgotten(given Config) []string {
	forget := slices.Clone(given.Forget)
	alone := given.Verifier != "" || given.RewardCommand != "" || given.Rewarder != nil // graders that are summed with no other
	for flag, void := range map[string]bool{
		"verifier":        given.OwnReward(),
		"reward-command":  given.Verifier != "" || given.OwnReward(),
		"reward":          alone,
		"judge":           alone,
		"rounds":          given.SupervisedOnly,
		"supervised-only": given.Rounds > 0 || slices.Contains(forget, "rounds"),
		"rule":            given.LearningRule != nil,
		"go-rule":         given.Rule != "" || slices.Contains(forget, "go-hooks"),
		"go-questions":    slices.Contains(forget, "go-hooks"),
		"swarm-key":       given.Swarm != nil && given.Key != nil,
	} {
		if void {
			forget = append(forget, flag)
		}
	}
	return forget
}

// leadsToSwarm tells the settings that put a node in a swarm from those that only tune its part there.
func (s *Swarm) leadsToSwarm() bool {
	return s.Key != nil || len(SwarmRows(s).With(Joins).Given()) > 0
}

// Complete gives a swarm its name and its key. It does nothing for a lone node.
func (s *Swarm) Complete() (err error) {
	if s == nil {
		return nil
	}
	s.Name = cmp.Or(s.Name, swarm.DefaultName)
	if s.Key == nil && s.KeyFile != "" {
		s.Key, err = identity.LoadSwarmKey(s.KeyFile)
	}
	return err
}

// modelName refuses another model than the home's by name where it can, to spare a
// download. A folder may have been moved or copied, so that is left to its fingerprint.
func (r Record) modelName(given Config, served bool) (string, error) {
	m, own := given.Model, r.Settings.Model.Name
	if given.Teaches {
		own = r.teachersModel(given, served)
	}
	if served { // if it has no name, the server is asked
		return cmp.Or(m.Name, own), nil
	}
	name := cmp.Or(m.Name, own)
	if name == "" {
		name = defaultModel(m)
	}
	if info, err := os.Stat(name); err == nil && info.IsDir() && name != engine.Starter {
		name = absolute(name)
	}
	starterDiffers := (name == engine.Starter) != (own == engine.Starter)
	if r.Exists() && !given.Teaches && name != own && (starterDiffers || !filepath.IsAbs(name) && !filepath.IsAbs(own)) {
		return "", r.OtherModel(name, given.Home)
	}
	return name, nil
}

// OtherModel is the error for a model that the home was not trained from.
func (r Record) OtherModel(name, home string) error {
	if name == r.Settings.Model.Name {
		return fmt.Errorf("the weights of %s are no longer those that %s was trained from: "+
			"give --model a folder with the original ones, or use another --home", name, home)
	}
	return fmt.Errorf("%s belongs to the model %s, not %s: leave out --model, or use another --home", home, r.Settings.Model.Name, name)
}
