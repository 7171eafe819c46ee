package library

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	// FileName is the library's file in its folder.
	FileName = "solutions.db"
	version  = 1
)

// The file's buckets. Numbers and ranks are eight bytes, big-endian, so that they sort.
var (
	entriesBucket   = []byte("entries")   // number → entry
	questionsBucket = []byte("questions") // reference → the numbers of its entries
	ranksBucket     = []byte("ranks")     // rank and number → nothing; only of entries that have left the window
	headBucket      = []byte("head")      // "head" → a head, as JSON

	buckets = [][]byte{entriesBucket, questionsBucket, ranksBucket, headBucket}
)

// A head describes the whole file.
type head struct {
	Version int    `json:"version"`
	Writes  uint64 `json:"writes"` // which tells the newest head from its old copies
	Size    int64  `json:"size"`   // the most disk that the file may take
	Last    uint64 `json:"last"`   // the newest entry's number
	Counts  Counts `json:"counts"`
	memo
	// The window is the newest entries, which stay whatever their rank. So a full library still passes on what is new.
	WindowAfter uint64 `json:"window_after"`
	WindowBytes int64  `json:"window_bytes"`
}

// A memo is what a library remembers beside its entries.
type memo struct {
	Swarm  string            `json:"swarm"`  // the ID of the last one entered
	Swarms map[string]uint32 `json:"swarms"` // by ID; see Entry.Swarm
	Notes  map[string][]byte `json:"notes"`
}

// clone returns a copy whose maps are not nil.
func (m memo) clone() memo {
	return memo{m.Swarm, maps.Collect(maps.All(m.Swarms)), maps.Collect(maps.All(m.Notes))}
}

// A disk is the bbolt file. Any goroutine may read it, and one at a time may write.
type disk struct {
	db      *bolt.DB
	mark    mark
	head    head // the writer's
	resized bool // the head has a size that is not yet written

	damaged, full, crowded atomic.Bool
}

// ErrVersion says that a later release wrote the library.
var ErrVersion = errors.New("upgrade starling")

func laterVersion(found int) error {
	return fmt.Errorf("it has format version %d and this program reads up to %d: %w", found, version, ErrVersion)
}

func openDisk(c Config, name string) (*disk, error) {
	d := &disk{mark: markOf(c.Key), head: head{Version: version, Size: DefaultSize}}
	var file *os.File
	err := guarded(func() (err error) {
		d.db, err = bolt.Open(name, 0o600, &bolt.Options{
			Timeout: time.Second, FreelistType: bolt.FreelistMapType,
			InitialMmapSize: int(min(2*max(c.Size, DefaultSize), 64<<30)), // so that readers never wait for the file to be mapped again
			OpenFile: func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
				file, err = c.Folder.OpenFile(name, flag, mode)
				return file, err
			},
		})
		if err != nil {
			return err
		}
		return d.db.View(d.readHead)
	})
	_, systems := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil && d.head.Version > version:
		err = laterVersion(d.head.Version)
	case err != nil && !systems && !errors.Is(err, bolterrors.ErrTimeout): // bbolt has many words for a file that it cannot read
		err = errors.Join(errDamaged, err)
	}
	if err != nil {
		if d.db != nil {
			_ = d.close()
		} else if file != nil { // which a panic leaves open and locked
			_, _ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN), file.Close()
		}
		return nil, err
	}
	d.resized = c.Size != 0 && c.Size != d.head.Size
	d.head.Size = cmp.Or(c.Size, d.head.Size)
	d.db.AllocSize = int(min(d.head.Size/64, 256<<10))
	return d, nil
}

// readHead leaves the head as it is if the file is new.
func (d *disk) readHead(tx *bolt.Tx) error {
	if first, _ := tx.Cursor().First(); first == nil {
		return nil
	}
	for _, name := range buckets {
		if tx.Bucket(name) == nil {
			return errDamaged
		}
	}
	return json.Unmarshal(unseal(tx.Bucket(headBucket).Get(headBucket)), &d.head)
}

// guarded turns what bbolt does on a damaged page, which is to panic or to read outside its file, into an error.
func guarded(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %.200v", errDamaged, cause)
		}
	}()
	return use()
}

func (d *disk) close() error { return d.db.Close() }

// read calls use unless the file is still empty, or is known to be damaged.
func (d *disk) read(use func(*bolt.Tx) error) {
	if d.damaged.Load() {
		return
	}
	err := guarded(func() error {
		return d.db.View(func(tx *bolt.Tx) error {
			if tx.Bucket(headBucket) == nil {
				return nil
			}
			return use(tx)
		})
	})
	if errors.Is(err, errDamaged) {
		d.damaged.Store(true)
	}
}

// release lets go of the pages that have been read. They stay in the system's cache, but would otherwise
// count as the node's memory, and in time the whole file would.
func (d *disk) release() {
	const worthwhile = 16 << 20
	d.read(func(tx *bolt.Tx) error { // in which the mapping cannot move
		if tx.Size() > worthwhile {
			_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, d.db.Info().Data, uintptr(tx.Size()), syscall.MADV_DONTNEED)
		}
		return nil
	})
}

func key(numbers ...uint64) (k []byte) {
	for _, n := range numbers {
		k = binary.BigEndian.AppendUint64(k, n)
	}
	return k
}

// of returns a question's entries, up to the number last.
func (d *disk) of(ref string, last uint64) (entries []*Entry) {
	d.read(func(tx *bolt.Tx) error {
		for number := range slices.Chunk(tx.Bucket(questionsBucket).Get([]byte(ref)), 8) {
			e, err := decodeEntry(tx.Bucket(entriesBucket).Get(number))
			if err != nil || e.Ref != ref {
				return errDamaged
			}
			if e.Number <= last {
				entries = append(entries, e)
			}
		}
		return nil
	})
	return entries
}

// page returns the first few entries whose numbers are above after, up to last.
func (d *disk) page(after, last uint64, size int) (entries []*Entry) {
	const maxBytes = 1 << 20
	d.read(func(tx *bolt.Tx) error {
		c, total := tx.Bucket(entriesBucket).Cursor(), 0
		for k, v := c.Seek(key(after + 1)); k != nil && len(entries) < size && total < maxBytes; k, v = c.Next() {
			e, err := decodeEntry(v)
			if err != nil || e.Number <= after {
				return errDamaged
			}
			if e.Number > last {
				break
			}
			entries, after, total = append(entries, e), e.Number, total+len(v)
		}
		return nil
	})
	return entries
}

// before returns the newest entry whose number is below a number, or nil.
func (d *disk) before(number uint64) (e *Entry) {
	d.read(func(tx *bolt.Tx) (err error) {
		c := tx.Bucket(entriesBucket).Cursor()
		back := c.Prev
		if later, _ := c.Seek(key(number)); later == nil {
			back = c.Last
		}
		k, v := back()
		if k == nil {
			return nil
		}
		if e, err = decodeEntry(v); err != nil || e.Number >= number {
			return errDamaged
		}
		return nil
	})
	return e
}
