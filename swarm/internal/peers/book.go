package peers

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/google/renameio/v2"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/libp2p/go-libp2p/core/peer"

	"starling/swarm/internal/work"
)

// BookFile is the name of a Book in its folder.
const BookFile = "peers.json"

const (
	bookVersion     = 1
	rememberedPeers = 64
	publicContacts  = 32
	saveEvery       = 10 * time.Second
	// A chosen neighbour that fell silent is dialled often at first, and then seldom.
	redialOftenFor = 5 * time.Minute
	redialFor      = 24 * time.Hour
)

// A Book holds where peers were last seen, and keeps that in a file.
type Book struct {
	Port    int // that the node listens on; not to be changed once SaveLoop runs
	Warning atomic.Pointer[Warning]
	// Peers of the public networks, through which the next run can enter them.
	IPFS       Contacts[peer.AddrInfo]
	BitTorrent Contacts[netip.AddrPort]

	folder  *os.Root // nil keeps nothing
	swarm   string
	private string // the swarm's name, if it has a key
	peers   *lru.Cache[peer.ID, peer.AddrInfo]
	missing *lru.Cache[peer.ID, lostPeer]
	// other is the file of another swarm. It is kept until this one has a peer, so
	// that a start with a mistyped name or without the key loses nothing.
	other   bookFile
	saveNow work.Signal
}

type lostPeer struct {
	peer.AddrInfo
	since time.Time
}

// Contacts are some peers of a public network.
type Contacts[T any] struct{ list atomic.Pointer[[]T] }

// Set keeps a sample of those that answered last. If none did, the earlier ones stay.
func (c *Contacts[T]) Set(list []T) {
	if len(list) > 0 {
		c.list.Store(new(work.Sample(list, publicContacts)))
	}
}

func (c *Contacts[T]) Get() []T { return *cmp.Or(c.list.Load(), new([]T)) }

// bookFile only ever gains fields, so that every release reads it.
type bookFile struct {
	Version int             `json:"version"`
	Swarm   string          `json:"swarm"`
	Private string          `json:"private,omitempty"`
	Port    int             `json:"port,omitempty"`
	Peers   []peer.AddrInfo `json:"peers"`

	IPFS       []peer.AddrInfo  `json:"ipfs,omitempty"`
	BitTorrent []netip.AddrPort `json:"bittorrent,omitempty"`
}

// OpenBook reads the file in a folder, if there is one. With an error it still returns a book: the file is a cache.
// private is the swarm's name if it has a key. Its ID changes with that key, but its members stay where they are.
func OpenBook(folder *os.Root, swarm, private string) (*Book, error) {
	b := &Book{
		folder: folder, swarm: swarm, private: private, saveNow: make(work.Signal, 1),
		peers:   work.NewCache[peer.ID, peer.AddrInfo](rememberedPeers),
		missing: work.NewCache[peer.ID, lostPeer](Degree),
	}
	if folder == nil {
		return b, nil
	}
	var file bookFile
	data, err := folder.ReadFile(BookFile)
	if err == nil {
		err = json.Unmarshal(data, &file)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return b, nil
	case err != nil:
		return b, err
	case file.Version != bookVersion:
		return b, fmt.Errorf("its format is version %d, not %d", file.Version, bookVersion)
	case file.Swarm != swarm && (private == "" || file.Private != private):
		b.other, file.Peers = file, nil
	}
	b.Port = file.Port
	b.IPFS.Set(file.IPFS)
	b.BitTorrent.Set(file.BitTorrent)
	for _, info := range file.Peers {
		b.note(info, true)
	}
	return b, nil
}

// note lets peers that dialled in fill only half of the book: anyone can do that under
// a hundred keys, and most who do are behind NAT.
func (b *Book) note(info peer.AddrInfo, dialled bool) {
	if len(info.Addrs) > 0 && (dialled || b.peers.Contains(info.ID) || b.peers.Len() < rememberedPeers/2) {
		b.peers.Add(info.ID, info)
	}
}

// Remembered draws up to n peers.
func (b *Book) Remembered(n int) []peer.AddrInfo { return work.Sample(b.peers.Values(), n) }

// Found says that p is no longer lost.
func (b *Book) Found(p peer.ID) { b.missing.Remove(p) }

// Lost returns the lost peers to dial now: all that were lost in the last few minutes, and one of the rest.
func (b *Book) Lost() (due []peer.AddrInfo) {
	var old []peer.AddrInfo
	for _, p := range b.missing.Values() {
		switch age := time.Since(p.since); {
		case age < redialOftenFor:
			due = append(due, p.AddrInfo)
		case age < redialFor:
			old = append(old, p.AddrInfo)
		}
	}
	return append(due, work.Sample(old, 1)...)
}

// SaveLoop writes the book when it has changed, and once more when the group closes.
func (b *Book) SaveLoop(group *work.Group) {
	var saved []byte
	for open := b.folder != nil; open; {
		open = group.Sleep(saveEvery, b.saveNow)
		file := bookFile{Version: bookVersion, Swarm: b.swarm, Private: b.private, Port: b.Port, Peers: b.peers.Values()}
		file.IPFS, file.BitTorrent = b.IPFS.Get(), b.BitTorrent.Get()
		if len(file.Peers) == 0 && len(b.other.Peers) > 0 {
			file.Swarm, file.Private, file.Peers = b.other.Swarm, b.other.Private, b.other.Peers
		}
		data, _ := json.MarshalIndent(file, "", "  ") // addresses always encode
		if bytes.Equal(data, saved) {
			continue
		}
		if err := renameio.WriteFile(BookFile, append(data, '\n'), 0o600, renameio.WithRoot(b.folder)); err != nil {
			b.Warning.Store(Warnf("peers-file", "peers will not be remembered after a restart: %s: %v", filepath.Join(b.folder.Name(), BookFile), errors.Unwrap(err)))
			continue
		}
		saved = data
		b.Warning.Store(nil)
	}
}
