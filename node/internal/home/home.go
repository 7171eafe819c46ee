// Package home keeps a node's folder: its lock, its record of the run, its
// checkpoints and its metrics. A crash at any moment leaves every file whole.
package home

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
)

const recordVersion = 3

// Dir is the path of a home. Reading one needs no lock.
type Dir string

// Key is the file of the node's private key.
func (d Dir) Key() string { return d.join("key") }

// Groups is the folder of stored groups.
func (d Dir) Groups() string { return d.join("groups") }

// Peers is the file of remembered peers.
func (d Dir) Peers() string { return d.join("peers.json") }

func (d Dir) join(names ...string) string {
	return filepath.Join(string(d), filepath.Join(names...))
}

// Lock creates the home if need be and takes it for this node. The system drops
// the lock when the process ends, however it ends.
func (d Dir) Lock(ctx context.Context) (io.Closer, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, fmt.Errorf("cannot create the home: %w; choose another with --home", err)
	}
	// Locked holds the lock for an instant, so one refusal proves nothing.
	patience, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	lock := flock.New(d.join("lock"))
	if _, err := lock.TryLockContext(patience, 20*time.Millisecond); err != nil {
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, context.DeadlineExceeded):
			return nil, fmt.Errorf("another node is running in %s: stop it, or give this one its own --home", d)
		}
		return nil, fmt.Errorf("cannot lock the home: %w; choose another with --home", err)
	}
	d.removeUnfinished()
	return lock, nil
}

// Locked reports whether a node is running in the home.
func (d Dir) Locked() bool {
	lock := flock.New(d.join("lock"), flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	_ = lock.Close()
	return err == nil && !free
}

// Used reports whether a node has trained in the home.
func (d Dir) Used() bool { return len(d.glob("home.json"))+len(d.glob("checkpoints")) > 0 }

// ReadRecord decodes home.json into record, if the home has one.
func (d Dir) ReadRecord(record any) error {
	path := d.join("home.json")
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	var file recordFile[json.RawMessage]
	if err = json.Unmarshal(data, &file); err == nil {
		if file.Version > recordVersion {
			return newerVersion(path, file.Version, recordVersion)
		}
		err = json.Unmarshal(file.Node, record)
	}
	if err != nil {
		return fmt.Errorf("%s is damaged (%w): mend it, or delete it and start the node again, which keeps the checkpoints", path, err)
	}
	return nil
}

// WriteRecord replaces home.json if it differs, so a full disk stops no restart.
func (d Dir) WriteRecord(record any) error {
	data, err := json.MarshalIndent(recordFile[any]{recordVersion, record}, "", "  ")
	if err != nil {
		return err
	}
	data = append(data, '\n')
	if old, _ := os.ReadFile(d.join("home.json")); bytes.Equal(old, data) {
		return nil
	}
	return renameio.WriteFile(d.join("home.json"), data, 0o600, renameio.WithTempDir(string(d)))
}

type recordFile[T any] struct {
	Version int `json:"version"`
	Node    T   `json:"node"`
}

func newerVersion(path string, found, known int) error {
	return fmt.Errorf("%s has format version %d and this program reads up to %d: upgrade starling", path, found, known)
}
