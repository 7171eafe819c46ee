package exchange

import (
	"context"
	"errors"

	"starling/node/internal/group"
	"starling/node/internal/health"
	"starling/node/internal/library"
	"starling/rollouts"
)

// The library's notes, beside the bookmarks.
const (
	migratedNote = "migrated" // is there once it has taken the solutions among the stored groups
	swarmNote    = "swarm"    // "=" and the ID of the swarm that the node was last in
)

// openLibrary falls back on memory if the folder cannot be used, so that a full disk stops no restart.
func (x *Exchange) openLibrary() (err error) {
	c := library.Config{Folder: x.config.LibraryDir, Size: x.config.MaxLibrary, Key: x.config.Key, OnRepair: x.noteRepair}
	if x.library, err = library.Open(c); errors.Is(err, library.ErrVersion) {
		return err
	} else if err != nil {
		x.health.Raise(health.LibraryDisk, "The library cannot be opened: %v. Until the next start, solutions are kept in memory alone; "+
			"free some space, or check the folder's permissions.", err)
		x.library, x.unopened = library.InMemory(c.Size), err
	}
	swarm := x.config.Swarm
	if last := x.library.Note(swarmNote); x.config.Visiting && len(last) > 0 {
		swarm = string(last[1:])
	}
	x.enter(swarm, "") // what the node found alone goes to its next swarm, and to no later one
	x.bookmarks = openBookmarks(x.library, x.checker)
	x.bookmarks.changed = x.bookmarks.changed && !x.config.Visiting
	return nil
}

// enter moves the node to a swarm, which takes over the solutions of a former one if it is new.
func (x *Exchange) enter(swarm, former string) {
	x.checker.swarm.Store(&swarm)
	x.library.Enter(swarm, former)
	if note := "=" + swarm; string(x.library.Note(swarmNote)) != note {
		x.library.SetNote(swarmNote, []byte(note))
	}
}

// Ready returns once the library has taken in the stored groups. It fails if the library could not be opened.
func (x *Exchange) Ready(ctx context.Context) error {
	select {
	case <-x.migrated:
		return x.unopened
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (x *Exchange) noteRepair(r library.Repair) {
	x.health.Raise(health.LibraryDamaged, "%s", r)
	if x.bookmarks != nil { // neighbours may have what was lost
		x.bookmarks.startAgain()
	}
}

func (x *Exchange) saveLibrary() {
	x.bookmarks.save(x.library)
	if err := x.library.Flush(); err != nil {
		x.health.Note(health.LibraryDisk, "New solutions cannot be saved: %v. Training goes on, and the library keeps what it had; "+
			"free some space, or check the folder's permissions.", err)
	}
	if x.library.Crowded() {
		x.health.Note(health.LibraryFull, "The library is full of this node's own and trusted solutions, so new ones are kept only for a while. "+
			"To keep them all, raise --max-library.")
	}
}

// unmigrated reports whether there are groups that were stored before the home had this library.
func (x *Exchange) unmigrated() bool {
	if x.archive.store == nil || x.config.LibraryDir == nil || x.library.Note(migratedNote) != nil {
		return false
	}
	size, err := x.archive.store.Size()
	if size == 0 && err == nil {
		x.library.SetNote(migratedNote, []byte{1})
	}
	return size > 0
}

// migrate puts the solutions among the stored groups in the library. If it is cut short, the next start does it again.
func (x *Exchange) migrate(ctx context.Context) {
	for signed, err := range x.archive.store.Groups("") {
		if err == nil { // `starling rollouts list` tells of damaged ones
			x.insist(ctx, func() group.Cause { return x.keepStored(ctx, signed) })
		}
		if ctx.Err() != nil {
			return
		}
	}
	x.library.SetNote(migratedNote, []byte{1})
}

func (x *Exchange) keepStored(ctx context.Context, signed *rollouts.Signed) group.Cause {
	own := signed.Author == x.config.Key.ID()
	if !own && x.authors.listed(signed.Author) != none || summarize(signed.Question.Ref, signed.Completions).Right == 0 {
		return unwanted
	}
	e, cause := x.checkedEntry(ctx, signed)
	if cause != none {
		return cause
	}
	if q, unknown := x.verifier().rebuild(signed.Question); own && unknown == none {
		var err error
		if e, err = x.ownEntry(signed.Group, &group.Group{Question: q}, e.Right); err != nil {
			return ownUnsent
		}
	}
	// A group from another swarm stays in this home. So does an own episode of the user's environment, which nobody audited.
	e.Withheld = signed.Swarm != "" && signed.Swarm != *x.checker.swarm.Load() || own && signed.Episodes && e.Private
	return x.place(e)
}
