package exchange

import (
	"context"
	"errors"

	"starling/node/internal/group"
	"starling/node/internal/health"
	"starling/node/internal/library"
	"starling/rollouts"
)

// migratedNote is in the library once it has taken the solutions among the stored groups.
const migratedNote = "migrated"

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
	if last, known := x.library.Entered(); x.config.Visiting && known {
		swarm = last
	}
	x.loneNumber = x.library.SwarmNumber("")
	x.enter(swarm, false)
	x.bookmarks = openBookmarks(x.library, x.checker)
	x.bookmarks.changed = x.bookmarks.changed && !x.config.Visiting
	return nil
}

// enter moves the node to a swarm, or gives the one that it is in a new ID.
func (x *Exchange) enter(swarm string, renamed bool) {
	x.library.Enter(swarm, renamed)
	x.checker.swarm.Store(&swarm)
	x.swarmNumber.Store(x.library.SwarmNumber(swarm))
}

// ofThisSwarm reports whether an entry counts as the present swarm's. No other may be offered to its members.
func (x *Exchange) ofThisSwarm(e *library.Entry) bool {
	return e.Swarm == x.swarmNumber.Load() || e.Swarm == x.loneNumber && x.config.Policy.Earlier()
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

// migrate puts the solutions among the stored groups in the library. The next start does it again if it is cut short, or after a repair.
func (x *Exchange) migrate(ctx context.Context) {
	defer close(x.migrated)
	if x.archive.store == nil || x.config.LibraryDir == nil || x.library.Note(migratedNote) != nil {
		return
	}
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
	// Another's group with no swarm came from `starling rollouts import`, and must not pass for what this node found alone.
	if !own && (signed.Swarm == "" || x.authors.listed(signed.Author) != none) || summarize(signed.Question.Ref, signed.Completions).Right == 0 {
		return unwanted
	}
	q, unknown := x.verifier().rebuild(signed.Question)
	if unknown == none && q.RunsCommand() { // the user would pay to have a whole store scored again
		return unwanted
	}
	e, cause := x.checkedEntry(ctx, signed)
	if cause != none {
		return cause
	}
	if own && unknown == none {
		var err error
		if e, err = x.ownEntry(signed.Group, &group.Group{Question: q}, e.Right); err != nil {
			return ownUnsent
		}
	}
	e.Swarm = x.library.SwarmNumber(signed.Swarm) // whichever the node is in by now
	return x.place(e)
}
