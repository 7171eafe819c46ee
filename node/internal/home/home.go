// Package home keeps a node's folder: its lock, its record of the run, its
// checkpoints and its metrics. A crash at any moment leaves every file whole.
package home

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
)

const recordVersion = 3

// A Dir is a home. Reading one needs no lock. Its zero value is no home, for a node that keeps nothing.
type Dir struct {
	path   string
	locked *locked // nil unless it came from Lock
}

// At returns the home at a path, which may be empty.
func At(path string) Dir { return Dir{path: path} }

// String is the path at which the home was found.
func (d Dir) String() string { return d.path }

// None reports whether there is no home.
func (d Dir) None() bool { return d.path == "" }

// GroupsFolder is the name, within a home, of the stored groups.
const GroupsFolder = "groups"

// LibraryFolder is the name, within a home, of its library of solutions.
const LibraryFolder = "library"

const recordName = "home.json"

// Key is the path of the node's private key.
func (d Dir) Key() string { return d.join("key") }

// Groups is the path of the stored groups.
func (d Dir) Groups() string { return d.join(GroupsFolder) }

func (d Dir) join(name string) string { return filepath.Join(d.path, name) }

// Used reports whether a node has trained in the home.
func (d Dir) Used() bool { return len(d.Glob(recordName))+len(d.Glob(checkpointsFolder)) > 0 }

// ReadRecord decodes home.json into record, if the home has one.
func (d Dir) ReadRecord(record any) error {
	path := d.join(recordName)
	data, err := d.ReadFile(recordName)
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
	if old, _ := d.ReadFile(recordName); bytes.Equal(old, data) {
		return nil
	}
	return d.WriteFile(recordName, data)
}

type recordFile[T any] struct {
	Version int `json:"version"`
	Node    T   `json:"node"`
}

func newerVersion(path string, found, known int) error {
	return fmt.Errorf("%s has format version %d and this program reads up to %d: upgrade starling", path, found, known)
}
