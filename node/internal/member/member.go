// Package member is a node's side of belonging to a swarm: taking an invitation and fetching its
// files, working out what the user has agreed to share, staying in the swarm, and inviting others.
package member

import (
	"log/slog"

	"starling/identity"
	"starling/node/internal/health"
	"starling/node/internal/home"
)

// A Host is the node that joins.
type Host struct {
	Home   home.Dir // locked, unless the node keeps nothing
	Key    *identity.Key
	Health *health.Monitor
	Log    *slog.Logger
}
