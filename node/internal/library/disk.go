package library

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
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
	notesBucket     = []byte("notes")     // name → value
	headBucket      = []byte("head")      // "head" → a head, as JSON
)

// A head describes the whole file.
type head struct {
	Version int               `json:"version"`
	Last    uint64            `json:"last"` // the newest entry's number
	Counts  Counts            `json:"counts"`
	Swarms  map[string]uint32 `json:"swarms"`
	// The window is the newest entries, which stay whatever their rank. So a full library still passes on what is new.
	WindowAfter uint64 `json:"window_after"`
	WindowBytes int64  `json:"window_bytes"`
}

// A disk is the bbolt file. Any goroutine may read it, and one at a time may write.
type disk struct {
	db   *bolt.DB
	size int64
	head head // the writer's
}

// ErrVersion says that a later release wrote the library.
var ErrVersion = errors.New("upgrade starling")

func openDisk(folder *os.Root, size int64) (*disk, error) {
	d := &disk{size: size, head: head{Version: version}}
	err := guarded(func() (err error) {
		d.db, err = bolt.Open(FileName, 0o600, &bolt.Options{
			OpenFile: folder.OpenFile, Timeout: time.Second, FreelistType: bolt.FreelistMapType,
			InitialMmapSize: int(min(2*size, 64<<30)), // so that readers never wait for the file to be mapped again
		})
		if err != nil {
			return err
		}
		d.db.AllocSize = int(min(size/64, 256<<10))
		return d.db.View(func(tx *bolt.Tx) error {
			if b := tx.Bucket(headBucket); b != nil && json.Unmarshal(b.Get(headBucket), &d.head) != nil {
				return errDamaged
			}
			return nil
		})
	})
	if err == nil && d.head.Version > version {
		err = fmt.Errorf("it has format version %d and this program reads up to %d: %w", d.head.Version, version, ErrVersion)
	}
	if err != nil {
		if d.db != nil {
			_ = d.close()
		}
		return nil, fmt.Errorf("%s: %w", filepath.Join(folder.Name(), FileName), err)
	}
	return d, nil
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

// read calls use unless the file is still empty.
func (d *disk) read(use func(*bolt.Tx) error) {
	_ = guarded(func() error {
		return d.db.View(func(tx *bolt.Tx) error {
			if tx.Bucket(headBucket) == nil {
				return nil
			}
			return use(tx)
		})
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

func (d *disk) note(name string) (value []byte) {
	d.read(func(tx *bolt.Tx) error {
		value = bytes.Clone(tx.Bucket(notesBucket).Get([]byte(name)))
		return nil
	})
	return value
}

// A batch is written whole or not at all.
type batch struct {
	entries []*Entry
	notes   map[string][]byte
	swarms  map[string]uint32
}

// write returns the change in the counts from the entries that had to make room.
func (d *disk) write(b batch) (dropped Counts, err error) {
	if len(b.entries) == 0 && len(b.notes) == 0 && (d.head.Last == 0 || maps.Equal(b.swarms, d.head.Swarms)) {
		return Counts{}, nil
	}
	w := writer{head: d.head}
	err = guarded(func() error {
		return d.db.Update(func(tx *bolt.Tx) error {
			// An eighth of the size is left for the pages that a write copies.
			excess := tx.Size() - int64(d.db.Stats().FreeAlloc) - d.size*7/8
			return w.write(tx, b, d.size/8, excess)
		})
	})
	if err != nil {
		return Counts{}, err
	}
	d.head = w.head
	return w.dropped, nil
}

// A writer is one transaction.
type writer struct {
	head
	entries, questions, ranks, notes *bolt.Bucket
	dropped                          Counts
}

// write adds a batch, and drops about as many bytes as the file would then have too many.
func (w *writer) write(tx *bolt.Tx, b batch, window, excess int64) error {
	for _, name := range [][]byte{entriesBucket, questionsBucket, ranksBucket, notesBucket, headBucket} {
		if _, err := tx.CreateBucketIfNotExists(name); err != nil {
			return err
		}
	}
	w.entries, w.questions, w.ranks, w.notes = tx.Bucket(entriesBucket), tx.Bucket(questionsBucket), tx.Bucket(ranksBucket), tx.Bucket(notesBucket)
	w.entries.FillPercent = 1 // it is only ever added to at its end
	for _, e := range b.entries {
		if err := w.add(e); err != nil {
			return err
		}
		excess += e.size()
	}
	for name, value := range b.notes {
		if err := w.notes.Put([]byte(name), value); err != nil {
			return err
		}
	}
	if err := w.slideWindow(window); err != nil {
		return err
	}
	if err := w.drop(excess); err != nil {
		return err
	}
	w.Swarms, w.Counts = b.swarms, w.Counts.plus(w.dropped)
	encoded, err := json.Marshal(w.head)
	return errors.Join(err, tx.Bucket(headBucket).Put(headBucket, encoded))
}

func (w *writer) add(e *Entry) error {
	others := w.questions.Get([]byte(e.Ref))
	w.Counts.count(e, len(others) == 0, 1)
	w.Last, w.WindowBytes = e.Number, w.WindowBytes+e.size()
	return errors.Join(w.entries.Put(key(e.Number), e.encode()), w.questions.Put([]byte(e.Ref), slices.Concat(others, key(e.Number))))
}

// slideWindow ranks the oldest entries of the window, until that is within its size.
func (w *writer) slideWindow(size int64) error {
	c := w.entries.Cursor()
	for _, v := c.Seek(key(w.WindowAfter + 1)); v != nil && w.WindowBytes > size; _, v = c.Next() {
		e, err := decodeEntry(v)
		if err != nil {
			return err
		}
		w.WindowAfter, w.WindowBytes = e.Number, w.WindowBytes-e.size()
		if err := w.ranks.Put(key(e.Rank, e.Number), nil); err != nil {
			return err
		}
	}
	return nil
}

// drop deletes so many bytes of entries, from the highest rank down. It leaves those of rank zero.
func (w *writer) drop(excess int64) error {
	var victims []*Entry
	c := w.ranks.Cursor()
	for k, _ := c.Last(); k != nil && excess > 0 && binary.BigEndian.Uint64(k) > 0; k, _ = c.Prev() {
		e, err := decodeEntry(w.entries.Get(k[8:]))
		if err != nil {
			return err
		}
		victims, excess = append(victims, e), excess-e.size()
	}
	for _, e := range victims {
		if err := w.remove(e); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) remove(e *Entry) error {
	var others []byte
	for number := range slices.Chunk(w.questions.Get([]byte(e.Ref)), 8) {
		if !bytes.Equal(number, key(e.Number)) {
			others = append(others, number...)
		}
	}
	w.dropped.count(e, len(others) == 0, -1)
	err := errors.Join(w.entries.Delete(key(e.Number)), w.ranks.Delete(key(e.Rank, e.Number)))
	if len(others) == 0 {
		return errors.Join(err, w.questions.Delete([]byte(e.Ref)))
	}
	return errors.Join(err, w.questions.Put([]byte(e.Ref), others))
}
