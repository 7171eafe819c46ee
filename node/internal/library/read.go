package library

import (
	"iter"
	"math"
	"slices"
	"sort"
)

// Of returns a question's entries, oldest first.
func (l *Library) Of(ref string) []*Entry {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.of(ref)
}

func (l *Library) of(ref string) (entries []*Entry) {
	if l.disk != nil {
		entries = l.disk.of(ref, l.saved)
	}
	return append(entries, l.unsavedFor[ref]...)
}

// After yields the entries whose numbers are above a number, in order. No lock is held while one is yielded.
func (l *Library) After(number uint64) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for after, size := number, 1; ; size = min(4*size, maxPage) {
			page := l.page(after, size)
			for _, e := range page {
				if after = e.Number; !yield(e) {
					return
				}
			}
			if len(page) == 0 {
				return
			}
		}
	}
}

func (l *Library) page(after uint64, size int) []*Entry {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if after < l.saved {
		if page := l.disk.page(after, l.saved, size); len(page) > 0 || l.disk.damaged.Load() {
			return page
		}
	}
	from := l.unsavedAbove(after)
	return slices.Clone(l.unsaved[from:min(from+size, len(l.unsaved))])
}

// Whole yields every entry that the library has now, oldest first. Any damage is repaired before the first.
func (l *Library) Whole() iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		for range l.After(0) { //nolint:revive // reading is what finds damage
		}
		if l.Damaged() {
			_ = l.Flush() // a failure shows below
		}
		last := l.Last()
		for e := range l.After(0) {
			if e.Number > last || !yield(e, nil) {
				return
			}
		}
		if l.Damaged() {
			yield(nil, errDamaged)
		}
	}
}

// Newest yields the entries from the newest back.
func (l *Library) Newest() iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		for before, repaired := uint64(math.MaxUint64), false; ; {
			e := l.before(before)
			switch {
			case l.Damaged() && !repaired:
				repaired = true
				_ = l.Flush() // a failure shows in the next turn
			case l.Damaged():
				yield(nil, errDamaged)
				return
			case e == nil || !yield(e, nil):
				return
			default:
				before = e.Number
			}
		}
	}
}

// before returns the newest entry whose number is below a number, or nil.
func (l *Library) before(number uint64) *Entry {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if at := l.unsavedAbove(number - 1); at > 0 {
		return l.unsaved[at-1]
	}
	if l.disk == nil {
		return nil
	}
	return l.disk.before(min(number, l.saved+1))
}

// unsavedAbove returns the index of the first unsaved entry whose number is above a number.
func (l *Library) unsavedAbove(number uint64) int {
	return sort.Search(len(l.unsaved), func(i int) bool { return l.unsaved[i].Number > number })
}
