package rule

import (
	"maps"
	"math/rand/v2"

	"starling/node/internal/group"
	"starling/rollouts/tasks"
)

const (
	// groupsSaved is how many own groups one peer's solution stands in for. Most groups have no
	// solution, so a node samples less and still learns from more.
	groupsSaved = 2
	// fewestTries is the least share of the list's unsolved questions that a member tries. If every member tried them all,
	// the swarm would spend most of its search on the few that nobody can solve.
	fewestTries = 1.0 / 3
	// lanes is how many interleaved parts a swarm's list has. A node reads each in order, and picks the lane at
	// random. So by chance each member is ahead in some lanes, where it searches, and behind in others, where it is helped.
	lanes = 64
)

// Size says how many groups a round has.
type Size struct {
	Local, External int // the node's own at least, and its peers' at most
	Extra           int // further own groups when no foreign one comes, and fewer as more do
	Completions     int // in each group
}

// Room returns how many more of its peers' groups the round can take.
func (r *Round) Room() int { return r.External - len(r.Foreign) }

// Questions returns how many questions the node samples itself, once so many of its peers' groups have
// proved fit to train on. That divides the work: the more its peers supply, the less it does.
func (r *Round) Questions(foreign int) int {
	if r.Local == 0 || r.External == 0 {
		return r.Local
	}
	if r.Extra < r.External { // the round can take more than it would give up
		foreign *= groupsSaved
	}
	return r.Local + max(r.Extra-foreign, 0)
}

// Wants reports whether an announced group is worth having whole, to learn from the contrast
// within it. It may be called from any goroutine.
func (r *Round) Wants(s group.Summary) bool {
	return r.External > 0 && (!r.Imitates() || r.OwnReward) && (s.Varied || r.weigh != nil && s.Useful())
}

// A Bookmark says how far a node has read. It goes into checkpoints, and what it holds is never changed, only replaced.
type Bookmark struct {
	Taught uint64                   `json:"taught,omitempty"` // in the library's trusted solutions
	Swarm  string                   `json:"swarm,omitempty"`  // whose list Lanes is of
	Lanes  map[string][lanes]uint32 `json:"lanes,omitempty"`  // by source: the questions read in each lane
}

// listed reports whether the node draws from its swarm's list, and not at random.
func (r *Round) listed() bool { return r.Swarm != "" && r.Imitates() }

// Tries reports whether the node samples an unsolved question that it has drawn, or leaves it to other members.
// It tries as many as it usually gets right. Otherwise the questions that a stranger chose to solve, which are
// never passed over, would outweigh those that the node could have solved itself.
func (r *Round) Tries(source tasks.Source, random *rand.Rand) bool {
	return !r.listed() || random.Float64() < max(fewestTries, r.Record.Of(source).Reward)
}

// Next returns the seed of a source's next question, and moves the bookmark past it.
func (r *Round) Next(source tasks.Source, random *rand.Rand) (seed uint64) {
	if !r.listed() {
		return random.Uint64()
	}
	r.Seek(source, 1, random, func(listed uint64) bool {
		seed = listed
		return true
	})
	return seed
}

// Seek offers the seeds of a lane's next questions, at most so many, until one is taken. The bookmark
// moves past that one. If none is taken it stays, since their solutions may yet come.
func (r *Round) Seek(source tasks.Source, most uint32, random *rand.Rand, take func(seed uint64) bool) (taken bool) {
	if r.Bookmark.Swarm != r.Swarm {
		r.Bookmark.Swarm, r.Bookmark.Lanes = r.Swarm, nil
	}
	read, lane := r.Bookmark.Lanes[source.String()], random.Uint32N(lanes)
	for range most {
		position := read[lane]*lanes + lane
		if read[lane]++; take(group.ListedSeed(r.Swarm, source, position)) {
			moved := map[string][lanes]uint32{}
			maps.Copy(moved, r.Bookmark.Lanes)
			moved[source.String()], r.Bookmark.Lanes = read, moved
			return true
		}
	}
	return false
}
