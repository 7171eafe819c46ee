package group

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"starling/rollouts/tasks"
	"starling/rollouts/tasks/ref"
)

// ListedSeed returns the seed that [tasks.Set.Draw] takes for a position in a swarm's list of a source's questions.
// All members draw from that list, so one member's solution is to a question that the others come to as well.
// Nobody chooses what is on it.
func ListedSeed(swarm string, source tasks.Source, position uint32) uint64 {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %d %d", swarm, source.Task, source.Level, position))
	if source.IsData() { // members may give one file different names
		digest = sha256.Sum256(fmt.Appendf(nil, "%q %d", swarm, position))
	}
	// The position stays readable in a built-in question's reference.
	return binary.BigEndian.Uint64(digest[:])<<32 | uint64(position)
}

// ListedAt returns the position of a generated question in a swarm's list, if it is on that list.
func ListedAt(swarm, reference string) (position uint32, listed bool) {
	const maxSkips = 8 // a draw skips a tenth of its problems, so hardly ever this many in a row
	r, err := ref.ParseGenerated(reference)
	for skips := 0; err == nil && skips <= maxSkips; skips, r.Seed = skips+1, r.Seed-ref.SeedStep {
		if ListedSeed(swarm, tasks.Source{Task: r.Task, Level: r.Level}, uint32(r.Seed)) == r.Seed {
			return uint32(r.Seed), true
		}
	}
	return 0, false
}
