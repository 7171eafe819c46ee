package home

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

// Every file of a home is reached through the methods here, by its name within the home. For a locked home they
// start from the open folder, and not from its path, which may by now lead to another run or to nothing.
// Where there is no home, no file exists, and what is written is dropped.

// Folder opens a folder of the home, such as "groups" or ".", and creates it if need be. Close it after use.
func (d Dir) Folder(name string) (*os.Root, error) { return d.openFolder(name, true) }

func (d Dir) openFolder(name string, create bool) (*os.Root, error) {
	if d.None() {
		return nil, fs.ErrNotExist
	}
	if d.locked == nil {
		if create {
			_ = os.MkdirAll(d.join(name), 0o700) // if this fails, so does opening
		}
		return os.OpenRoot(d.join(name))
	}
	root := d.locked.root
	if top, rest, _ := strings.Cut(name, "/"); d.locked.links[top] != nil {
		root, name = d.locked.links[top], filepath.Join(".", rest)
	}
	if create {
		if err := root.MkdirAll(name, 0o700); err != nil {
			return nil, err
		}
	}
	return root.OpenRoot(name)
}

// within calls do with the folder that a file is in, and the file's last name.
func (d Dir) within(name string, create bool, do func(folder *os.Root, base string) error) error {
	folder, err := d.openFolder(filepath.Dir(name), create)
	if err == nil {
		defer func() { _ = folder.Close() }()
		err = do(folder, filepath.Base(name))
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		failed.Path = d.join(name) // which the user can find
	}
	return err
}

// OpenFile is os.OpenFile for a file that only its owner may read.
func (d Dir) OpenFile(name string, flag int) (file *os.File, err error) {
	err = d.within(name, flag&os.O_CREATE != 0, func(folder *os.Root, base string) error {
		file, err = folder.OpenFile(base, flag, 0o600)
		return err
	})
	return file, err
}

// ReadFile returns what a file holds.
func (d Dir) ReadFile(name string) (data []byte, err error) {
	err = d.within(name, false, func(folder *os.Root, base string) error {
		data, err = folder.ReadFile(base)
		return err
	})
	return data, err
}

// Remove deletes a file.
func (d Dir) Remove(name string) error { return d.within(name, false, (*os.Root).Remove) }

func (d Dir) stat(name string) (info fs.FileInfo, err error) {
	err = d.within(name, false, func(folder *os.Root, base string) error {
		info, err = folder.Stat(base)
		return err
	})
	return info, err
}

// WriteFile is Replace for bytes that are at hand.
func (d Dir) WriteFile(name string, data []byte) error {
	return d.Replace(name, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// ReadJSON decodes a file into value. A file that is missing leaves value as it is.
func (d Dir) ReadJSON(name string, value any) error {
	data, err := d.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return cmp.Or(err, json.Unmarshal(data, value))
}

// WriteJSON is Replace for one line of JSON.
func (d Dir) WriteJSON(name string, value any) error {
	return d.Replace(name, func(w io.Writer) error { return json.NewEncoder(w).Encode(value) })
}

// Replace gives a file what write writes, all or nothing, even across a power cut.
func (d Dir) Replace(name string, write func(io.Writer) error) error {
	return d.replaceFile(name, func(file *os.File) error {
		buffer := bufio.NewWriterSize(file, 256<<10)
		if err := write(buffer); err != nil {
			return err
		}
		return buffer.Flush()
	})
}

func (d Dir) replaceFile(name string, write func(*os.File) error) error {
	if d.None() {
		return nil
	}
	return d.within(name, true, func(folder *os.Root, base string) error {
		file, err := renameio.NewPendingFile(base, renameio.WithRoot(folder), renameio.WithPermissions(0o600))
		if err != nil {
			return err
		}
		defer func() { _ = file.Cleanup() }()
		if err := write(file.File); err != nil {
			return err
		}
		if err := file.CloseAtomicallyReplace(); err != nil {
			return err
		}
		// The rename must be durable before an older checkpoint is deleted. Some file systems refuse to sync a folder.
		if entries, err := folder.Open("."); err == nil {
			_, _ = entries.Sync(), entries.Close()
		}
		return nil
	})
}

// Glob lists the names of the files that match a pattern, which may have wildcards only in its last part.
func (d Dir) Glob(pattern string) (names []string) {
	_ = d.within(pattern, false, func(folder *os.Root, base string) (err error) { // a folder that is missing has no files
		names, err = fs.Glob(folder.FS(), base)
		return err
	})
	for i, name := range names {
		names[i] = filepath.Join(filepath.Dir(pattern), name)
	}
	return names
}

// removeUnfinished clears away what a killed node was writing.
func (d Dir) removeUnfinished() {
	for _, pattern := range []string{".*.json*[0-9]", "*.unfinished", "checkpoints/.*.ckpt*[0-9]", "checkpoints/*.unfinished", "shared/.*[0-9]"} {
		for _, name := range d.Glob(pattern) {
			_ = d.Remove(name)
		}
	}
}
