package rollouts

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

const (
	repeatWindow = 1 << 16
	repeatMagic  = "starling replay "
	repeatHeader = repeatMagic + "1\n"
	keySize      = len(RepeatKey{})
)

// A RepeatKey tells repeats apart from new groups. A CID cannot: anyone can
// sign the same text again.
type RepeatKey [8]byte

// RepeatKey hashes the question's reference and the completions' texts, in any order.
func (g *Group) RepeatKey() RepeatKey {
	texts := make([]string, 0, 1+len(g.Completions))
	texts = append(texts, validText(g.Question.Ref))
	for _, c := range g.Completions {
		texts = append(texts, validText(c.Text))
	}
	slices.Sort(texts[1:])
	var data []byte
	for _, text := range texts {
		data = append(binary.AppendUvarint(data, uint64(len(text))), text...)
	}
	sum := sha256.Sum256(data)
	return RepeatKey(sum[:len(RepeatKey{})])
}

// The files of a RepeatSet's two generations.
const repeatFile, formerRepeatFile = "replay", "replay.old"

// A RepeatSet remembers the last 65,536 keys added to it, and at most twice as
// many, across restarts. It is safe for concurrent use.
//
// Keys fill one generation, an append-only file. When that is full it is
// renamed over the generation before it, which is thereby forgotten.
type RepeatSet struct {
	folder *os.Root // nil if the set lives in memory alone

	mu                sync.Mutex // never held while writing
	current, previous map[RepeatKey]struct{}
	unsaved           []RepeatKey

	disk  sync.Mutex
	saved int // keys in the file
}

// OpenRepeatSet reads the set kept in a folder, which must stay open while the set is used.
// With a nil folder the set lives in memory alone.
func OpenRepeatSet(folder *os.Root) (*RepeatSet, error) {
	// Both generations get their full size now, so that memory does not grow later.
	s := &RepeatSet{
		folder:   folder,
		current:  make(map[RepeatKey]struct{}, repeatWindow),
		previous: make(map[RepeatKey]struct{}, repeatWindow),
	}
	if folder == nil {
		return s, nil
	}
	if _, err := readKeys(folder, formerRepeatFile, s.previous); err != nil {
		return nil, err
	}
	var err error
	if s.saved, err = readKeys(folder, repeatFile, s.current); err != nil {
		return nil, err
	}
	return s, nil
}

// readKeys adds a file's keys to set and returns their number. What a crash
// left unfinished, be it the last key or the header, is passed over.
func readKeys(folder *os.Root, name string, set map[RepeatKey]struct{}) (int, error) {
	data, err := folder.ReadFile(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	keys, ok := bytes.CutPrefix(data, []byte(repeatHeader))
	if !ok {
		if len(data) >= len(repeatHeader) && bytes.HasPrefix(data, []byte(repeatMagic)) {
			return 0, fmt.Errorf("%s was written by a later version of Starling: upgrade, or delete the file", filepath.Join(folder.Name(), name))
		}
		return 0, nil
	}
	n := len(keys) / keySize
	for key := range slices.Chunk(keys[:n*keySize], keySize) {
		set[RepeatKey(key)] = struct{}{}
	}
	return n, nil
}

// Has reports whether key is remembered. It never waits for the disk.
func (s *RepeatSet) Has(key RepeatKey) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, current := s.current[key]
	_, previous := s.previous[key]
	return current || previous
}

// Mark remembers the keys without waiting for the disk. The next Save writes them.
func (s *RepeatSet) Mark(keys ...RepeatKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		if _, ok := s.current[key]; ok {
			continue
		}
		if len(s.current) >= repeatWindow {
			s.current, s.previous = s.previous, s.current
			clear(s.current)
		}
		s.current[key] = struct{}{}
		if s.folder != nil && len(s.unsaved) < 2*repeatWindow { // a dead disk must not fill the memory
			s.unsaved = append(s.unsaved, key)
		}
	}
}

// Save returns when the keys marked so far are written. If writing
// fails they are still remembered, and the next call tries again.
func (s *RepeatSet) Save() error {
	s.disk.Lock()
	defer s.disk.Unlock()
	s.mu.Lock()
	unsaved := s.unsaved
	s.mu.Unlock()
	for len(unsaved) > 0 {
		written, err := s.write(unsaved)
		if err != nil {
			return err
		}
		unsaved = unsaved[written:]
		s.mu.Lock()
		s.unsaved = s.unsaved[written:]
		s.mu.Unlock()
	}
	return nil
}

// write appends as many of the keys as fit in one generation, and returns their number.
func (s *RepeatSet) write(keys []RepeatKey) (int, error) {
	if s.saved >= repeatWindow {
		if err := s.folder.Rename(repeatFile, formerRepeatFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return 0, err
		}
		s.saved = 0
	}
	keys = keys[:min(len(keys), repeatWindow-s.saved)]
	data := make([]byte, 0, len(keys)*keySize)
	for _, key := range keys {
		data = append(data, key[:]...)
	}
	file, err := s.folder.OpenFile(repeatFile, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return 0, err
	}
	// Writing at offsets covers a torn key, and mends a lost header.
	_, headerErr := file.WriteAt([]byte(repeatHeader), 0)
	_, keysErr := file.WriteAt(data, int64(len(repeatHeader)+s.saved*keySize))
	if err := errors.Join(headerErr, keysErr, file.Close()); err != nil {
		return 0, err
	}
	s.saved += len(keys)
	return len(keys), nil
}
