package settings

import (
	"cmp"
	"slices"
	"strings"

	"starling/identity"
)

// WasIn reports whether the home was last in this very swarm: of this name, and with the same key or none.
func (r Record) WasIn(name string, key *identity.SwarmKey) bool {
	before := r.Settings.Swarm
	switch {
	case before == nil || before.Name != name:
		return false
	case key == nil:
		return r.PrivateSwarm == ""
	case key.Fingerprint() == r.KeyFingerprint:
		return true
	}
	current, err := identity.LoadSwarmKey(before.KeyFile) // the swarm may have changed its key since
	return err == nil && current.Fingerprint() == key.Fingerprint()
}

// changesAudience reports whether a start would show the home's run to people who have not been shown it.
// From training alone, an open swarm that the user names is no such change: it is sent no rows without --share-data.
// But every group shows the --system instruction.
func (r Record) changesAudience(s *Swarm, invited bool) bool {
	if s == nil || r.WasIn(s.Name, s.Key) {
		return false
	}
	return r.Settings.Swarm != nil || s.Key != nil || invited || r.Settings.System != ""
}

// enter returns the run in a swarm that is new to the home. That swarm gets nothing that was granted to the
// last one. The user's own files and programs are not simply dropped, since the run would become another.
func (r Record) enter(given Config) (Config, error) {
	dropped := All(&Config{Swarm: &Swarm{}}).With(OneSwarm).Names()
	if before := r.Settings.Swarm; before != nil && TrustsNobody(before.Trust) {
		dropped = slices.DeleteFunc(dropped, func(flag string) bool { return flag == "trust" })
	}
	given.Forget = slices.Concat(given.Forget, dropped)
	s, err := r.inherited(given)
	if err != nil {
		return s, err
	}
	s.Swarm = cmp.Or(s.Swarm, &Swarm{})
	if err := s.Complete(); err != nil {
		return s, err
	}
	asked := QuestionRows(&given.Questions).Given().Names()
	unasked := QuestionRows(&s.Questions).With(OwnWork).Given().where(func(row Setting) bool { return !slices.Contains(asked, row.Name) })
	if flags := slices.Sorted(slices.Values(unasked.Names())); len(flags) > 0 {
		return s, Invalidf("%s has your own files or instructions, which the swarm %q has not been shown: "+
			"give --%s again, or add --forget %s", given.Home, s.Swarm.Name, strings.Join(flags, " and --"), strings.Join(flags, ","))
	}
	return s, nil
}

// Repeating returns the start that first was, as c changes it.
func (c Config) Repeating(first Config) Config {
	c.inherit(first, forgotten(c)...)
	c.Forget = slices.Concat(c.Forget, first.Forget)
	return c
}
