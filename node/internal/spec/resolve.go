package spec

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

// A Start is what is asked of a home when a node opens in it.
type Start struct {
	Given  Spec
	Forget []string // flags that go back to their defaults, unless they are given
	Rejoin bool     // the remembered swarm counts; if not, the given one is the whole of it
	Home   string

	Invited bool // the swarm comes from an invitation
}

// Resolve returns the run to go on with: the record's, as the start changes it.
func (r Record) Resolve(start Start, roundsDone int) (s Spec, err error) {
	if err := start.Given.checkValues(); err != nil {
		return s, err
	}
	if r.Settings.Rounds <= roundsDone { // a limit that was reached has done its job
		r.Settings.Rounds = 0
	}
	if s, err = r.inherited(start); err != nil {
		return s, err
	}
	if s.Swarm != nil && start.Rejoin && !s.leadsToSwarm() {
		s.Swarm = nil
	}
	if err := s.Complete(); err != nil {
		return s, err
	}
	keyless := s.Swarm != nil && s.Key == nil && start.Rejoin && !slices.Contains(start.Forget, "swarm-key")
	if keyless && r.PrivateSwarm != "" && (r.Settings.Swarm != nil || s.Swarm.Name == r.PrivateSwarm) {
		return s, fmt.Errorf("%s was in the private swarm %q, and does not know where its key is: "+
			"give --swarm-key or --alone, or --forget swarm-key for an open swarm", start.Home, r.PrivateSwarm)
	}
	if r.changesAudience(s.Swarm, start.Invited) {
		if s, err = r.enter(start); err != nil {
			return s, err
		}
	}
	if s.Model.Name, err = r.modelName(start.Given.Model, start.Home); err != nil {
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
	s, err := r.inherited(Start{Given: Spec{Questions: given, GoQuestions: given.HasHooks(), GoRule: r.Settings.GoRule}, Home: home})
	return s.Questions, err
}

func (r Record) inherited(start Start) (Spec, error) {
	given, past, forget := start.Given, r.Settings, start.forgotten()
	if given.RewardCommand != "" {
		given.RewardDir = approval.RewardDir(given.Questions)
	}
	if !start.Rejoin {
		past.Swarm = nil
	}
	s := given
	if given.Swarm != nil {
		s.Swarm = new(*given.Swarm) // what is inherited must not come to look as if it had been given
	}
	if err := s.inherit(past, forget); err != nil {
		return s, err
	}
	if len(s.Data)+len(s.EvalData)+len(s.ValidData) == 0 { // with the files go the flags for reading them
		s.Prompt, s.Answer, s.Verifier, s.Decimal = given.Prompt, given.Answer, given.Verifier, given.Decimal
		s.RewardCommand = given.RewardCommand
	}
	switch {
	case s.GoQuestions != given.GoQuestions || s.GoRule != given.GoRule:
		return s, fmt.Errorf("%s was trained with a task, reward or rule written in Go: open it with that program, "+
			"or go on without them with `starling node --forget go-hooks`", start.Home)
	case s.RewardCommand == "":
		s.RewardDir = ""
	case given.RewardCommand == "":
		s.RewardDir = approval.RewardDir(s.Questions) // the first release did not record it
	}
	return s, approval.Check(s.Questions, given.Questions, start.Home)
}

// forgotten adds to Forget the settings that what is given has made void.
func (start Start) forgotten() []string {
	forget, given := slices.Clone(start.Forget), start.Given
	for flag, void := range map[string]bool{
		"verifier":       given.RewardCommand != "" || given.Rewarder != nil,
		"reward-command": given.Verifier != "" || given.Rewarder != nil,
		"rule":           given.OwnRule != nil,
		"go-rule":        given.Rule != "" || slices.Contains(forget, "go-hooks"),
		"go-questions":   slices.Contains(forget, "go-hooks"),
		"swarm-key":      given.Swarm != nil && given.Key != nil,
	} {
		if void {
			forget = append(forget, flag)
		}
	}
	return forget
}

// leadsToSwarm tells the settings that put a node in a swarm from those that only tune its part there.
func (s *Swarm) leadsToSwarm() bool {
	addresses := len(s.Join) + len(s.Listen) + len(s.Advertise) + len(s.Bootstrap)
	return s.Name != "" || s.Key != nil || s.KeyFile != "" || addresses > 0 || s.Public || s.LAN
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
func (r Record) modelName(m Model, home string) (string, error) {
	own := r.Settings.Model.Name
	name := cmp.Or(m.Name, own)
	if name == "" {
		name = ProfileFor(m).Model
	}
	if info, err := os.Stat(name); err == nil && info.IsDir() && name != engine.Starter {
		name = absolute(name)
	}
	starterDiffers := (name == engine.Starter) != (own == engine.Starter)
	if r.Exists() && name != own && (starterDiffers || !filepath.IsAbs(name) && !filepath.IsAbs(own)) {
		return "", r.OtherModel(name, home)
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
