package group

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"starling/rollouts/tasks"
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
