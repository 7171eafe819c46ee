// Package library keeps a node's solutions, by question and in order of arrival, within a bound.
// It judges nothing: the exchange verifies each entry, and says which are worth a place.
//
// New entries wait in memory, where readers see them at once, until Flush writes them to a bbolt file.
// A library with no folder has only that memory, and forgets its oldest entries when it is full.
package library

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"starling/identity"
)

const (
	// DefaultSize and MinSize are of the disk that a library may take.
	DefaultSize = 1 << 30
	MinSize     = 4 << 20

	maxMemory  = 256 << 20 // of a library with no folder
	maxBacklog = 8 << 20   // of the entries that wait for the disk
	maxBlock   = 260 << 10 // an entry's largest size
	maxPage    = 256       // entries that are read at a time
)

// ErrBacklog is Add's answer while the disk is too far behind.
var ErrBacklog = errors.New("too many solutions are waiting for the disk")

// A Library is safe for concurrent use. Only Flush and Close wait for a write.
type Library struct {
	config Config
	room   int64 // for unsaved
	due    chan struct{}

	flushing     sync.Mutex
	repairFailed time.Time

	mu         sync.RWMutex
	disk       *disk    // nil without a folder
	unsaved    []*Entry // oldest first
	unsavedFor map[string][]*Entry
	bytes      int64  // of unsaved
	saved      uint64 // the number up to which entries are read from the disk
	last       uint64 // no entry has had a higher number
	counts     Counts
	memo       memo
	grown      chan struct{} // closed by the next Add; nil while nobody waits
}

// Config says where a library is, and how large it may grow.
type Config struct {
	Folder *os.Root // which must stay open; if nil, the library is in memory
	// Size is in bytes. Zero keeps the size that the library was last given, which at first is DefaultSize.
	Size int64
	Key  *identity.Key // the home's
	// OnRepair is called by Open or Flush when a damaged file has been replaced.
	OnRepair func(Repair)
}

// InMemory returns an empty library that has no folder.
func InMemory(size int64) *Library {
	return &Library{
		room: min(cmp.Or(size, maxMemory), maxMemory), due: make(chan struct{}, 1),
		unsavedFor: map[string][]*Entry{}, memo: memo{}.clone(),
	}
}

// Open opens a library, and makes or repairs it if need be. Only one process at a time can have it open.
func Open(c Config) (*Library, error) {
	l := InMemory(c.Size)
	if c.Folder == nil {
		return l, nil
	}
	d, err := openDisk(c, FileName)
	if info, unknown := c.Folder.Stat(FileName); err == nil && unknown == nil && d.resized && info.Size() > d.head.Size {
		d, err = shrink(c, d)
	}
	if errors.Is(err, errDamaged) {
		var r Repair
		if d, r, err = repair(c); err == nil {
			c.OnRepair(r)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Join(c.Folder.Name(), FileName), err)
	}
	if d.head.Writes == 0 {
		syncFolder(c.Folder)
	}
	l.config, l.room = c, backlogOf(d.head.Size)
	l.config.Size = d.head.Size
	l.use(d)
	l.memo = d.head.clone()
	// Peers and checkpoints remember how far they have read. Numbers go on from the clock,
	// so that none is used again after a crash, or in a library that replaces a lost one.
	l.last = max(d.head.Last, uint64(time.Now().UnixMicro()))
	return l, nil
}

// backlogOf returns how many bytes may wait for the disk. A write copies about twice as many.
func backlogOf(size int64) int64 { return min(size/32, maxBacklog) + maxBlock }

// use puts on top of a file the entries that it does not have.
func (l *Library) use(d *disk) {
	l.disk, l.saved, l.counts = d, d.head.Last, d.head.Counts
	for len(l.unsaved) > 0 && l.unsaved[0].Number <= l.saved {
		l.forgetOldest()
	}
	for _, e := range l.unsaved {
		l.counts.count(e, l.of(e.Ref)[0] == e, 1)
	}
}

// SwarmNumber returns the number that stands for a swarm's ID in entries. The empty ID, of a lone node, has one too.
func (l *Library) SwarmNumber(id string) uint32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, known := l.memo.Swarms[id]; !known {
		l.memo.Swarms[id] = uint32(l.last) + uint32(len(l.memo.Swarms)) // by the clock, lest a repair has lost the list
	}
	return l.memo.Swarms[id]
}

// Enter records the swarm that the node is in. If it is the last one under a new ID, that ID takes over its number.
func (l *Library) Enter(id string, renamed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, known := l.memo.Swarms[id]; renamed && !known {
		l.memo.Swarms[id] = l.memo.Swarms[l.memo.Swarm]
		delete(l.memo.Swarms, l.memo.Swarm)
	}
	l.memo.Swarm = id
}

// Entered returns the ID that Enter was last given, in this run or an earlier one.
func (l *Library) Entered() (id string, known bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.memo.Swarm, len(l.memo.Swarms) > 0
}

// Add adds an entry if fits agrees. That is shown the question's entries, and must not call the library.
func (l *Library) Add(e *Entry, fits func(held []*Entry) bool) (added bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := l.of(e.Ref)
	if !fits(held) {
		return false, nil
	}
	if l.disk != nil && l.bytes+e.size() > l.room {
		return false, ErrBacklog
	}
	e.Number, e.First = l.last+1, len(held) == 0 && e.Origin == Sampled
	l.append(e, len(held) == 0)
	return true, nil
}

func (l *Library) append(e *Entry, alone bool) {
	l.unsaved, l.unsavedFor[e.Ref] = append(l.unsaved, e), append(l.unsavedFor[e.Ref], e)
	l.last, l.bytes = e.Number, l.bytes+e.size()
	l.counts.count(e, alone, 1)
	for l.disk == nil && l.bytes > l.room {
		oldest := l.unsaved[0]
		l.forgetOldest()
		l.counts.count(oldest, len(l.unsavedFor[oldest.Ref]) == 0, -1)
	}
	if l.disk != nil && l.bytes > l.room/4 {
		select {
		case l.due <- struct{}{}:
		default:
		}
	}
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
}

func (l *Library) forgetOldest() {
	e := l.unsaved[0]
	l.unsaved[0], l.unsaved, l.bytes = nil, l.unsaved[1:], l.bytes-e.size()
	if l.unsavedFor[e.Ref] = l.unsavedFor[e.Ref][1:]; len(l.unsavedFor[e.Ref]) == 0 {
		delete(l.unsavedFor, e.Ref)
	}
}

// Last returns a number that no entry is above, and that every later entry will be above.
func (l *Library) Last() uint64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.last
}

// Grown returns a channel that is closed when the next entry is added.
func (l *Library) Grown() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.grown == nil {
		l.grown = make(chan struct{})
	}
	return l.grown
}

// Counts says what the library holds.
func (l *Library) Counts() Counts {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.counts
}

// Full reports whether the library is near its size, so that a new entry soon costs another its place.
func (l *Library) Full() bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.disk == nil {
		return l.bytes > l.room*3/4
	}
	return l.disk.full.Load()
}

// Crowded reports whether the last write had to drop entries of rank 1, or found none to drop.
func (l *Library) Crowded() bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.disk != nil && l.disk.crowded.Load()
}

// Damaged reports whether reading has met damage. Nothing more is read from the file until Flush has repaired it.
func (l *Library) Damaged() bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.disk != nil && l.disk.damaged.Load()
}

// Due is signalled when so much waits that Flush should be called early.
func (l *Library) Due() <-chan struct{} { return l.due }

// Flush returns when all that was added before it is on the disk. If it fails, those entries stay in memory for the next.
func (l *Library) Flush() error { return l.flush(false) }

// Settle is Flush for entries that the user is told are safe. When the newer of its two roots
// is damaged, bbolt goes back to the older in silence, so this gives the entries to both.
func (l *Library) Settle() error { return cmp.Or(l.flush(false), l.flush(true)) }

func (l *Library) flush(again bool) error {
	l.flushing.Lock()
	defer l.flushing.Unlock()
	if l.disk == nil {
		return nil
	}
	err := l.write(again)
	l.disk.release()
	if errors.Is(err, errDamaged) && time.Since(l.repairFailed) > time.Minute {
		if err = l.repair(); err == nil {
			err = l.write(again)
		}
	}
	return err
}

func (l *Library) repair() error {
	d, r, err := repair(l.config)
	if err != nil {
		l.repairFailed = time.Now()
		return err
	}
	defer l.config.OnRepair(r)
	l.mu.Lock()
	defer l.mu.Unlock()
	go func(old *disk) { _ = guarded(old.close) }(l.disk) // after a panic, bbolt may never let go of its locks
	l.use(d)
	clear(l.memo.Notes)
	return nil
}

func (l *Library) write(again bool) error {
	l.mu.RLock()
	b := batch{slices.Clone(l.unsaved), l.memo.clone(), again}
	l.mu.RUnlock()
	if err := l.disk.write(b); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.use(l.disk)
	return nil
}

// Close writes what is left, and closes the file.
func (l *Library) Close() error {
	err := l.Flush()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.disk == nil || l.disk.damaged.Load() {
		return err
	}
	return errors.Join(err, l.disk.close())
}

// Dump returns the entries of a library that has no folder. They are the library's own, so they must not be changed.
func (l *Library) Dump() []*Entry { return slices.Collect(l.After(0)) }

// Restore fills an empty library that has no folder with what Dump returned.
func (l *Library) Restore(entries []*Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range entries {
		l.append(e, len(l.unsavedFor[e.Ref]) == 0)
	}
}

// Note returns what SetNote was last given under a name, or nil.
func (l *Library) Note(name string) []byte {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.memo.Notes[name]
}

// SetNote keeps a few bytes with the entries. They never reach the disk before the entries that were added earlier.
// A repair forgets all notes, since the entries that they tell of may be lost.
func (l *Library) SetNote(name string, value []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.memo.Notes[name] = value
}
