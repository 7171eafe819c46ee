package settings

import (
	"slices"

	"starling/identity"
)

// The words that --trust takes beside IDs.
const (
	trustAll  = "all"
	trustNone = "none"
)

func (s *Swarm) checkTrust() error {
	for _, who := range s.Trust {
		if who == trustAll || who == trustNone {
			if len(s.Trust) > 1 {
				return Invalidf("--trust %s goes with no other --trust: give it alone, or give only IDs", who)
			}
		} else if _, err := identity.ParseID(who); err != nil {
			return Invalidf("--trust %q is not all, none or a node's ID, as `starling key show` prints it", who)
		}
	}
	return nil
}

// Trusted says whose own words a node in a swarm may imitate. Without --trust, that is every
// member of a private swarm, and else the authors in --allow.
func (s Config) Trusted() (all bool, authors []identity.ID) {
	if len(s.Trust) == 0 {
		return s.Key != nil, s.Allow
	}
	return s.Trust[0] == trustAll, s.TrustedIDs()
}

// TrustedIDs returns the authors that --trust names.
func (s *Swarm) TrustedIDs() (authors []identity.ID) {
	for _, who := range s.Trust {
		if id, err := identity.ParseID(who); err == nil {
			authors = append(authors, id)
		}
	}
	return authors
}

// TrustsNobody reports whether a value of --trust is "none".
func TrustsNobody(trust []string) bool { return slices.Equal(trust, []string{trustNone}) }
