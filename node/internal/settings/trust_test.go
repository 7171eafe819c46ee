package settings

import (
	"testing"

	"starling/identity"
)

func TestWhoIsTrusted(t *testing.T) {
	friend, key := identity.Generate().ID(), identity.GenerateSwarmKey()
	for name, c := range map[string]struct {
		swarm   Swarm
		rule    string
		all     bool
		authors int
	}{
		"an open swarm":           {},
		"a private one":           {swarm: Swarm{Key: key}, all: true},
		"an allow-list":           {swarm: Swarm{Allow: []identity.ID{friend}}, rule: "solved", authors: 1},
		"nobody, despite the key": {swarm: Swarm{Key: key, Trust: []string{"none"}}},
		"one member":              {swarm: Swarm{Key: key, Trust: []string{friend.String()}}, authors: 1},
		"all":                     {swarm: Swarm{Trust: []string{"all"}}, all: true},
		"a rule confers none":     {rule: "sapo"},
	} {
		s := Config{Swarm: &c.swarm, Training: Training{Rule: c.rule}}
		if all, authors := s.Trusted(); all != c.all || len(authors) != c.authors || s.checkTrust() != nil {
			t.Errorf("%s: all %v, authors %v, %v", name, all, authors, s.checkTrust())
		}
	}
	for _, wrong := range [][]string{{"everyone"}, {"none", "all"}, {"none", friend.String()}} {
		if (&Swarm{Trust: wrong}).checkTrust() == nil {
			t.Errorf("--trust %v was accepted", wrong)
		}
	}
}
