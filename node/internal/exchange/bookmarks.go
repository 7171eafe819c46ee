package exchange

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"starling/identity"
	"starling/node/internal/library"
	"starling/swarm"
)

const (
	bookmarksNote = "bookmarks"
	maxBookmarks  = 256
)

// bookmarks remember, across restarts, how far each neighbour's library has been read.
type bookmarks struct {
	settings string // under which they hold

	mu      sync.Mutex
	edition uint64 // random, so that it tells neighbours nothing of the settings
	read    *simplelru.LRU[identity.ID, swarm.Bookmark]
	changed bool
}

type savedBookmarks struct {
	Settings string          `json:"settings"`
	Edition  uint64          `json:"edition"`
	Read     []savedBookmark `json:"read"` // the least recent first
}

type savedBookmark struct {
	Neighbour identity.ID `json:"neighbour"`
	swarm.Bookmark
}

// openBookmarks starts a new edition if any setting has changed that decides what the library takes or serves.
func openBookmarks(l *library.Library, c *checker) *bookmarks {
	digest := sha256.New()
	_, _ = fmt.Fprint(digest, tagVersion, c.Swarm, c.sources, c.Grader, c.MaxLibrary,
		c.Allow, c.Block, c.Trust, c.Policy, c.PeerQuestions, c.RewardPeers)
	if c.Tasks != nil {
		for _, file := range c.Tasks.Files() {
			_, _ = fmt.Fprint(digest, file.Path, file.Rows, file.Prompt, file.Answer, file.Verifier)
		}
		for _, source := range c.Tasks.Sources() {
			q, _ := c.Tasks.Draw(source, 0) // a failure shows in the first round
			least, stated := q.RightAt()
			_, _ = fmt.Fprint(digest, least, stated)
		}
	}
	b := &bookmarks{settings: fmt.Sprintf("%x", digest.Sum(nil))}
	b.read, _ = simplelru.NewLRU[identity.ID, swarm.Bookmark](maxBookmarks, nil) // fails only for a size below 1
	var saved savedBookmarks
	if json.Unmarshal(l.Note(bookmarksNote), &saved) != nil || saved.Settings != b.settings {
		b.startAgain()
		return b
	}
	b.edition = saved.Edition
	for _, s := range saved.Read {
		b.read.Add(s.Neighbour, s.Bookmark)
	}
	return b
}

func (b *bookmarks) startAgain() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.edition, b.changed = rand.Uint64(), true
	b.read.Purge()
}

func (b *bookmarks) Edition() uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.edition
}

func (b *bookmarks) Bookmark(neighbour identity.ID) swarm.Bookmark {
	b.mu.Lock()
	defer b.mu.Unlock()
	mark, _ := b.read.Get(neighbour)
	return mark
}

func (b *bookmarks) SetBookmark(neighbour identity.ID, mark swarm.Bookmark) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if old, _ := b.read.Get(neighbour); old != mark {
		b.read.Add(neighbour, mark)
		b.changed = true
	}
}

// save hands the bookmarks to the library, which writes them no sooner than the solutions that they cover.
func (b *bookmarks) save(l *library.Library) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.changed {
		return
	}
	saved := savedBookmarks{Settings: b.settings, Edition: b.edition}
	for _, neighbour := range b.read.Keys() {
		mark, _ := b.read.Peek(neighbour)
		saved.Read = append(saved.Read, savedBookmark{neighbour, mark})
	}
	encoded, _ := json.Marshal(saved) // strings and numbers always encode
	l.SetNote(bookmarksNote, encoded)
	b.changed = false
}
