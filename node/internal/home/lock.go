package home

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/gofrs/flock"
)

const lockFile = "lock"

// locked is a home that this process has taken.
type locked struct {
	lock  *flock.Flock
	root  *os.Root
	links map[string]*os.Root // folders that the user keeps elsewhere, such as checkpoints on a larger disk
}

// Lock creates the home if need be and takes it for this node. The Dir that it returns stands for that
// very folder, wherever it is moved. The system drops the lock when the process ends, however it ends.
func (d Dir) Lock(ctx context.Context) (Dir, error) {
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		return Dir{}, fmt.Errorf("cannot create the home: %w; choose another with --home", err)
	}
	root, err := os.OpenRoot(d.path)
	if err != nil {
		return Dir{}, fmt.Errorf("cannot open the home: %w; choose another with --home", err)
	}
	d.locked = &locked{lock: flock.New(d.join(lockFile)), root: root, links: map[string]*os.Root{}}
	if err := d.take(ctx); err != nil {
		return Dir{}, errors.Join(err, d.Unlock())
	}
	for _, name := range d.Glob("*") {
		if info, err := root.Lstat(name); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			if folder, err := os.OpenRoot(d.join(name)); err == nil {
				d.locked.links[name] = folder
			}
		}
	}
	d.removeUnfinished()
	return d, nil
}

func (d Dir) take(ctx context.Context) error {
	// Locked holds the lock for an instant, so one refusal proves nothing.
	patience, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	switch _, err := d.locked.lock.TryLockContext(patience, 20*time.Millisecond); {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("another node is running in %s: stop it, or give this one its own --home", d)
	case err != nil:
		return fmt.Errorf("cannot lock the home: %w; choose another with --home", err)
	}
	taken, _ := d.locked.lock.Stat()
	if own, _ := d.stat(lockFile); !os.SameFile(taken, own) {
		return fmt.Errorf("%s was moved while the node started: start it again", d)
	}
	return nil
}

// Unlock gives up a home that Lock returned.
func (d Dir) Unlock() error {
	for _, folder := range d.locked.links {
		_ = folder.Close()
	}
	return errors.Join(d.locked.root.Close(), d.locked.lock.Close())
}

// Locked reports whether a node is running in the home.
func (d Dir) Locked() bool {
	lock := flock.New(d.join(lockFile), flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	_ = lock.Close()
	return err == nil && !free
}
