package rollouts

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/ipfs/go-cid"
)

const (
	// StoreSize is the most bytes that a Store keeps, unless told otherwise.
	StoreSize = 16 << 20
	// A store is trimmed a segment at a time: this fraction of its size.
	segmentsPerStore = 16
)

// A Store keeps the newest groups in a folder, within a fixed size.
//
// The folder holds numbered segments, each an ordinary CAR file that one Store
// appends to. So any number of processes can read and add at once, without a
// lock, and a crash costs no more than the last batch. A Store is safe for
// concurrent use.
type Store struct {
	Dir string // made at the first write
	// Root, if set, is Dir held open. The store then follows that folder if it is moved.
	Root    *os.Root
	MaxSize int64 // bytes; zero means StoreSize

	mu      sync.Mutex
	segment string // the file being filled, if any
	filled  int64  // its size
}

// Add writes a batch of groups, then deletes the oldest ones until the store
// is within its size. It does not look for groups that are already there.
func (s *Store) Add(groups ...*Signed) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Root == nil {
		if err := os.MkdirAll(s.Dir, 0o700); err != nil {
			return err
		}
	}
	folder, err := s.open()
	if err != nil {
		return err
	}
	defer func() { _ = folder.Close() }()
	limit := cmp.Or(s.MaxSize, StoreSize)
	for len(groups) > 0 {
		if s.segment == "" || s.filled >= limit/segmentsPerStore {
			if err := s.startSegment(folder, groups[0]); err != nil {
				return err
			}
		}
		data, n := appendSection(nil, groups[0]), 1
		for ; n < len(groups) && s.filled+int64(len(data)) < limit/segmentsPerStore; n++ {
			data = appendSection(data, groups[n])
		}
		switch err := appendToFile(folder, s.segment, data); {
		case errors.Is(err, fs.ErrNotExist): // another process has trimmed it away
			s.segment = ""
		case err != nil:
			s.segment = "" // nothing may follow a torn block
			return err
		default:
			s.filled, groups = s.filled+int64(len(data)), groups[n:]
		}
	}
	return s.trim(folder, limit)
}

func (s *Store) open() (*os.Root, error) {
	if s.Root != nil {
		return s.Root.OpenRoot(".")
	}
	return os.OpenRoot(s.Dir)
}

// startSegment makes the next file. A CAR file needs a root: its first group.
func (s *Store) startSegment(folder *os.Root, first *Signed) error {
	segments, err := s.segments()
	if err != nil {
		return err
	}
	number := 0
	if len(segments) > 0 {
		number = segments[0].number
	}
	for {
		number++
		name := fmt.Sprintf(segmentName, number)
		file, err := folder.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if errors.Is(err, fs.ErrExist) {
			continue // another process was first
		} else if err != nil {
			return err
		}
		n, err := file.Write(carHeader([]*Signed{first}))
		if err := errors.Join(err, file.Close()); err != nil {
			return errors.Join(err, folder.Remove(name))
		}
		s.segment, s.filled = name, int64(n)
		return nil
	}
}

func appendToFile(folder *os.Root, name string, data []byte) error {
	file, err := folder.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

func (s *Store) trim(folder *os.Root, limit int64) error {
	segments, err := s.segments()
	if err != nil {
		return err
	}
	var total int64
	for _, seg := range segments {
		if total += seg.size; total > limit {
			if err := folder.Remove(seg.name); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

// Size returns the bytes that the store now takes.
func (s *Store) Size() (int64, error) {
	segments, err := s.segments()
	var total int64
	for _, seg := range segments {
		total += seg.size
	}
	return total, err
}

const segmentName = "%010d.car"

type segment struct {
	name   string
	number int
	size   int64
}

func (s *Store) files() fs.FS {
	if s.Root != nil {
		return s.Root.FS()
	}
	return os.DirFS(s.Dir)
}

// segments lists the store's own files, newest first.
func (s *Store) segments() ([]segment, error) {
	entries, err := fs.ReadDir(s.files(), ".")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var segments []segment
	for _, entry := range slices.Backward(entries) {
		var number int
		_, _ = fmt.Sscanf(entry.Name(), segmentName, &number) // a failure shows in the comparison
		if entry.Name() != fmt.Sprintf(segmentName, number) {
			continue
		}
		if info, err := fs.Stat(s.files(), entry.Name()); err == nil { // else it was trimmed just now
			segments = append(segments, segment{entry.Name(), number, info.Size()})
		}
	}
	return segments, nil
}

// Groups yields the stored groups whose CID starts with prefix, once each and
// newest first. A group that is damaged yields an error, and reading goes on.
func (s *Store) Groups(prefix string) iter.Seq2[*Signed, error] {
	return func(yield func(*Signed, error) bool) {
		segments, err := s.segments()
		if err != nil {
			yield(nil, err)
			return
		}
		seen := map[cid.Cid]bool{}
		for _, seg := range segments {
			blocks, err := s.readSegment(seg.name)
			if err != nil && !yield(nil, err) {
				return
			}
			for _, b := range slices.Backward(blocks) {
				if seen[b.cid] || !strings.HasPrefix(b.cid.String(), prefix) {
					continue
				}
				g, err := b.decode()
				if seen[b.cid] = err == nil; err != nil {
					err = fmt.Errorf("%s: %w", filepath.Join(s.Dir, seg.name), err)
				}
				if !yield(g, err) {
					return
				}
			}
		}
	}
}

// readSegment returns a segment's whole blocks. An unfinished end is no error:
// it is a write in progress, or one that a crash cut short.
func (s *Store) readSegment(name string) ([]carBlock, error) {
	data, err := fs.ReadFile(s.files(), name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var blocks []carBlock
	for b, err := range carBlocks(bytes.NewReader(data)) {
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			break
		} else if err != nil {
			return blocks, fmt.Errorf("%s: %w", filepath.Join(s.Dir, name), err)
		}
		blocks = append(blocks, b)
	}
	return blocks, nil
}
