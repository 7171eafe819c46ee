package library

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"reflect"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// A batch is written whole or not at all.
type batch struct {
	entries []*Entry
	memo    memo
	again   bool // write the head, even if nothing has changed
}

func (d *disk) write(b batch) error {
	if d.damaged.Load() {
		return errDamaged
	}
	if len(b.entries) == 0 && !d.resized && !b.again && reflect.DeepEqual(b.memo, d.head.memo) {
		return nil
	}
	w := writer{head: d.head, mark: d.mark}
	err := guarded(func() error {
		return d.db.Update(func(tx *bolt.Tx) error {
			// A write copies each page that it changes, which may be most of the index, so room is left for that.
			excess := tx.Size() - int64(d.db.Stats().FreeAlloc) - (w.Size*13/16 - 2*backlogOf(w.Size))
			d.full.Store(excess > -w.Size/8)
			return w.write(tx, b, excess)
		})
	})
	if errors.Is(err, errDamaged) {
		d.damaged.Store(true)
	}
	if err != nil {
		return err
	}
	d.head, d.resized = w.head, false
	d.crowded.Store(w.crowded)
	return nil
}

// A writer is one transaction.
type writer struct {
	head
	mark                      mark
	entries, questions, ranks *bolt.Bucket
	crowded                   bool // see Library.Crowded
}

// write adds a batch, and drops about as many bytes as the file would then have too many.
func (w *writer) write(tx *bolt.Tx, b batch, excess int64) error {
	for _, name := range buckets {
		if _, err := tx.CreateBucketIfNotExists(name); err != nil {
			return err
		}
	}
	w.entries, w.questions, w.ranks = tx.Bucket(entriesBucket), tx.Bucket(questionsBucket), tx.Bucket(ranksBucket)
	w.entries.FillPercent = 1 // it is only ever added to at its end
	for _, e := range b.entries {
		if err := w.add(e); err != nil {
			return err
		}
		excess += e.size()
	}
	if err := w.slideWindow(w.Size / 8); err != nil {
		return err
	}
	if err := w.drop(excess); err != nil {
		return err
	}
	w.Writes, w.memo = w.Writes+1, b.memo
	encoded, err := json.Marshal(w.head)
	return errors.Join(err, tx.Bucket(headBucket).Put(headBucket, seal(w.mark, encoded)))
}

func (w *writer) add(e *Entry) error {
	others := w.questions.Get([]byte(e.Ref))
	w.Counts.count(e, len(others) == 0, 1)
	w.Last, w.WindowBytes = e.Number, w.WindowBytes+e.size()
	return errors.Join(w.entries.Put(key(e.Number), e.encode(w.mark)), w.questions.Put([]byte(e.Ref), slices.Concat(others, key(e.Number))))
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
	w.crowded = excess > 0 || len(victims) > 0 && victims[len(victims)-1].Rank <= 1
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
	w.Counts.count(e, len(others) == 0, -1)
	err := errors.Join(w.entries.Delete(key(e.Number)), w.ranks.Delete(key(e.Rank, e.Number)))
	if len(others) == 0 {
		return errors.Join(err, w.questions.Delete([]byte(e.Ref)))
	}
	return errors.Join(err, w.questions.Put([]byte(e.Ref), others))
}
