package library

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

const (
	damagedName    = FileName + ".damaged"
	unfinishedName = FileName + ".unfinished"
)

// A Repair says what became of a damaged library.
type Repair struct {
	Copy      string // the path of the damaged file
	Recovered int64  // solutions
	Lost      int64  // -1 if the file no longer says how many it had
}

func (r Repair) String() string {
	lost := fmt.Sprintf("%d were lost", r.Lost)
	if r.Lost < 0 {
		lost = "any others were lost"
	}
	return fmt.Sprintf("The library was damaged, and has been rebuilt: %d solutions were recovered, and %s. "+
		"In a swarm, those that members still have will come back; import your own files again. %s can be deleted.", r.Recovered, lost, r.Copy)
}

// repair replaces a damaged file with one that has all of its entries that are still whole. It finds them
// by their marks, since the pages that led to them may be gone.
func repair(c Config) (*disk, Repair, error) {
	file, err := c.Folder.Open(FileName)
	if err != nil {
		return nil, Repair{}, err
	}
	defer func() { _ = file.Close() }() // only read
	info, err := file.Stat()
	if err != nil {
		return nil, Repair{}, err
	}
	var data []byte
	if info.Size() > 0 {
		if data, err = syscall.Mmap(int(file.Fd()), 0, int(info.Size()), syscall.PROT_READ, syscall.MAP_SHARED); err != nil {
			return nil, Repair{}, err
		}
		defer func() { _ = syscall.Munmap(data) }()
	}
	_ = c.Folder.Remove(damagedName)
	_ = c.Folder.Link(FileName, damagedName) // not every file system has links, and the copy is only a precaution
	var d *disk
	var old head
	if err := guarded(func() (err error) {
		var entries iter.Seq[*Entry]
		if old, entries = salvage(data, markOf(c.Key)); old.Version > version {
			return laterVersion(old.Version)
		}
		c.Size, old.Notes = cmp.Or(c.Size, old.Size, max(DefaultSize, info.Size())), nil
		d, err = rewrite(c, old.memo, entries)
		return err
	}); err != nil {
		return nil, Repair{}, fmt.Errorf("it is damaged, and could not be rebuilt: %w", err)
	}
	r := Repair{Copy: filepath.Join(c.Folder.Name(), damagedName), Recovered: d.head.Counts.Solutions, Lost: -1}
	if old.Version != 0 && old.Last >= d.head.Last && old.Counts.Solutions >= r.Recovered {
		r.Lost = old.Counts.Solutions - r.Recovered
	}
	return d, r, nil
}

// salvage returns the newest head in a file's bytes, and its entries in order. A file holds old copies of both.
func salvage(data []byte, m mark) (newest head, entries iter.Seq[*Entry]) {
	type place struct {
		number uint64
		start  int
	}
	var places []place
	for start := 0; ; start++ {
		skip := bytes.Index(data[start:], m[:])
		if skip < 0 {
			break
		}
		start += skip
		var h head
		if e, err := decodeEntry(data[start:]); err == nil {
			places = append(places, place{e.Number, start})
		} else if json.Unmarshal(unseal(data[start:]), &h) == nil && h.Writes >= newest.Writes {
			newest = h
		}
	}
	slices.SortFunc(places, func(a, b place) int { return cmp.Compare(a.number, b.number) })
	places = slices.CompactFunc(places, func(a, b place) bool { return a.number == b.number })
	return newest, func(yield func(*Entry) bool) {
		for _, p := range places {
			if e, err := decodeEntry(data[p.start:]); err == nil && !yield(e) {
				return
			}
		}
	}
}

// shrink replaces a file that is over its size, since bbolt never gives space back.
func shrink(c Config, old *disk) (*disk, error) {
	defer func() { _ = old.close() }()
	source := &Library{disk: old, saved: old.head.Last}
	return rewrite(c, old.head.memo, func(yield func(*Entry) bool) {
		if source.After(0)(yield); old.damaged.Load() {
			panic(errDamaged) // for rewrite to catch, so that the file stays
		}
	})
}

// rewrite replaces the library's file, all or nothing, with a new one that has these entries.
func rewrite(c Config, m memo, entries iter.Seq[*Entry]) (*disk, error) {
	if err := c.Folder.Remove(unfinishedName); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	d, err := openDisk(c, unfinishedName)
	if err != nil {
		return nil, err
	}
	err = guarded(func() error {
		b, bytes := batch{memo: m}, int64(0)
		for e := range entries {
			if b.entries, bytes = append(b.entries, e), bytes+e.size(); bytes >= backlogOf(c.Size) {
				if err := d.write(b); err != nil {
					return err
				}
				b.entries, bytes = nil, 0
			}
		}
		if err := d.write(b); err != nil {
			return err
		}
		return c.Folder.Rename(unfinishedName, FileName)
	})
	if err != nil {
		return nil, errors.Join(err, d.close(), c.Folder.Remove(unfinishedName))
	}
	syncFolder(c.Folder)
	return d, nil
}

// syncFolder makes a file's name last. Some file systems refuse, and need no such help.
func syncFolder(folder *os.Root) {
	if entries, err := folder.Open("."); err == nil {
		_, _ = entries.Sync(), entries.Close()
	}
}
