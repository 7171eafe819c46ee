package swarm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/libp2p/go-libp2p/core/peer"
)

const (
	bookVersion     = 1
	rememberedPeers = 64
	saveEvery       = 10 * time.Second
	// A chosen neighbour that fell silent is dialled for this long.
	mourningPeriod = 24 * time.Hour
)

// An addressBook holds where peers were last seen.
type addressBook struct {
	mu      sync.Mutex
	port    int
	peers   *simplelru.LRU[peer.ID, peer.AddrInfo]
	missing *simplelru.LRU[peer.ID, lostPeer]
	// other is the file of another swarm. It is kept until this one has a peer, so
	// that a start with a mistyped name or without the key loses nothing.
	other bookFile
}

type lostPeer struct {
	peer.AddrInfo
	since time.Time
}

// bookFile is an addressBook on disk.
type bookFile struct {
	Version int             `json:"version"`
	Swarm   string          `json:"swarm"`
	Port    int             `json:"port,omitempty"`
	Peers   []peer.AddrInfo `json:"peers"`
}

func newAddressBook() *addressBook {
	return &addressBook{peers: newLRU[peer.ID, peer.AddrInfo](rememberedPeers), missing: newLRU[peer.ID, lostPeer](degree)}
}

// note lets peers that dialled in fill only half of the book: anyone can do that under
// a hundred keys, and most who do are behind NAT.
func (b *addressBook) note(info peer.AddrInfo, dialled bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(info.Addrs) > 0 && (dialled || b.peers.Contains(info.ID) || b.peers.Len() < rememberedPeers/2) {
		b.peers.Add(info.ID, info)
	}
}

func (b *addressBook) remembered(n int) []peer.AddrInfo {
	b.mu.Lock()
	defer b.mu.Unlock()
	return sample(b.peers.Values(), n)
}

func (b *addressBook) lose(info peer.AddrInfo) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.missing.Add(info.ID, lostPeer{info, time.Now()})
}

func (b *addressBook) found(p peer.ID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.missing.Remove(p)
}

// lost returns the lost peers to dial now: all that were lost in the last few
// minutes, and one of the rest.
func (b *addressBook) lost() (due []peer.AddrInfo) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var old []peer.AddrInfo
	for _, p := range b.missing.Values() {
		switch age := time.Since(p.since); {
		case age < rotationPeriod:
			due = append(due, p.AddrInfo)
		case age < mourningPeriod:
			old = append(old, p.AddrInfo)
		}
	}
	return append(due, sample(old, 1)...)
}

func (b *addressBook) lastPort() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.port
}

func (b *addressBook) setPort(port int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.port = port
}

// load reads a file, before the book is in use.
func (b *addressBook) load(path, swarmID string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var file bookFile
	if err := json.Unmarshal(data, &file); err != nil {
		return err
	}
	if file.Version != bookVersion {
		return fmt.Errorf("its format is version %d, not %d", file.Version, bookVersion)
	}
	b.setPort(file.Port)
	if file.Swarm != swarmID {
		b.other = file
		return nil
	}
	for _, info := range file.Peers {
		b.note(info, true)
	}
	return nil
}

func (b *addressBook) encode(swarmID string) []byte {
	b.mu.Lock()
	file := bookFile{Version: bookVersion, Swarm: swarmID, Port: b.port, Peers: b.peers.Values()}
	b.mu.Unlock()
	if len(file.Peers) == 0 && len(b.other.Peers) > 0 {
		file.Swarm, file.Peers = b.other.Swarm, b.other.Peers
	}
	data, _ := json.MarshalIndent(file, "", "  ") // addresses always encode
	return slices.Concat(data, []byte("\n"))
}

// loadAddressBook carries on without a file that it cannot read: it is a cache.
func (s *Swarm) loadAddressBook() {
	s.book = newAddressBook()
	if s.config.PeersFile == "" {
		return
	}
	if err := s.book.load(s.config.PeersFile, s.id); err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.log.Warn("starting without the remembered peers", "file", s.config.PeersFile, "error", err)
	}
}

// saveLoop writes the book when it has changed, and once more at Close.
func (s *Swarm) saveLoop() {
	var saved []byte
	for open := s.config.PeersFile != ""; open; {
		open = s.sleep(saveEvery, s.saveNow)
		data := s.book.encode(s.id)
		if bytes.Equal(data, saved) {
			continue
		}
		if err := replaceFile(s.config.PeersFile, data); err != nil {
			s.warnings.set("peers-file", Warning{"peers-file", fmt.Sprintf("peers will not be remembered after a restart: %v", err)})
			continue
		}
		saved = data
		s.warnings.clear("peers-file")
	}
}

func replaceFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
