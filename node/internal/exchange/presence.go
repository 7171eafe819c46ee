package exchange

import (
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"starling/node/internal/group"
)

const (
	// silence is how long an author that is no neighbour may go unheard before it counts as gone.
	silence = 10 * time.Minute
	// parting is how far a neighbour's last group may be dated after it was last seen connected.
	parting = 2 * time.Second
	// maxQuestions bounds the tasks that are listed for one author.
	maxQuestions = 24
)

// Presence holds what has been seen of each peer lately. It is only for show: no decision depends on it.
type Presence struct {
	mu    sync.Mutex
	peers *simplelru.LRU[string, Sighting]
}

// A Sighting is what a peer's groups say of it, and when it was last seen.
type Sighting struct {
	Model     string
	Questions []string // sorted; shared, so never changed

	connected time.Time // when it was last a neighbour
	wrote     time.Time // its newest group
}

// Relayed reports whether the peer has written lately, and since it was last a neighbour. That
// goes by the dates on its groups, since its peers serve them long after it has gone.
func (s Sighting) Relayed(now time.Time) bool {
	return s.wrote.After(s.connected.Add(parting)) && now.Sub(s.wrote) < silence
}

func newPresence() *Presence {
	peers, _ := simplelru.NewLRU[string, Sighting](4*maxContributors, nil) // fails only for a size below 1
	return &Presence{peers: peers}
}

// Of returns the zero Sighting for a peer that has not been seen.
func (p *Presence) Of(id string) Sighting {
	p.mu.Lock()
	defer p.mu.Unlock()
	s, _ := p.peers.Peek(id)
	return s
}

// Connected records that a peer is a neighbour now.
func (p *Presence) Connected(id string, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s, _ := p.peers.Get(id)
	s.connected = now
	p.peers.Add(id, s)
}

// wrote records a group that an author has signed, whether or not it is of use here.
func (p *Presence) wrote(id, model string, summary group.Summary, dated, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s, _ := p.peers.Get(id)
	if dated.After(now) {
		dated = now
	}
	if dated.After(s.wrote) {
		s.wrote, s.Model = dated, model
	}
	name := "data"
	if source, builtIn := summary.Task(); builtIn {
		name = source.Task
	}
	if i, known := slices.BinarySearch(s.Questions, name); !known && len(s.Questions) < maxQuestions {
		s.Questions = slices.Insert(slices.Clone(s.Questions), i, name)
	}
	p.peers.Add(id, s)
}
