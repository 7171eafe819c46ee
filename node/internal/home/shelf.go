package home

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const (
	checkpointsFolder = "checkpoints"
	checkpointName    = checkpointsFolder + "/round-%09d.ckpt"
	checkpointsKept   = 2 // the newest, and one to fall back on
)

// A Shelf is a home's checkpoints. It names them as [Dir.OpenCheckpoint] takes them, from the top of the home.
type Shelf struct{ home Dir }

// Shelf returns the home's checkpoints.
func (d Dir) Shelf() Shelf { return Shelf{d} }

func (s Shelf) checkpoint(round int) string { return fmt.Sprintf(checkpointName, round) }

// Best is the checkpoint with the highest held-out accuracy. It has no optimizer.
func (s Shelf) Best() string { return "checkpoints/best.ckpt" }

// formerBestsKept bounds the disk that changes of exam can take.
const formerBestsKept = 3

// Bests lists the checkpoints that have been the best on some exam: Best first, if it exists.
func (s Shelf) Bests() []string {
	return append(s.home.Glob("checkpoints/best.ckpt"), s.home.Glob("checkpoints/best-*.ckpt")...)
}

// KeepBest copies a best checkpoint to where no other exam's will replace it. The copy is
// named after its weights, so that the same ones, kept again, crowd out no others.
func (s Shelf) KeepBest(best *Checkpoint) error {
	sum := sha256.New()
	if _, err := io.Copy(sum, best.Tensors()); err != nil {
		return err
	}
	return s.home.Replace(fmt.Sprintf("checkpoints/best-%.6x.ckpt", sum.Sum(nil)), func(w io.Writer) error {
		_, err := io.Copy(w, io.NewSectionReader(best.file, 0, math.MaxInt64))
		return err
	})
}

// PruneBests deletes all but the latest of KeepBest's copies, and returns their paths.
func (s Shelf) PruneBests() (deleted []string) {
	former := s.home.Glob("checkpoints/best-*.ckpt")
	slices.SortFunc(former, func(a, b string) int { return s.modified(b).Compare(s.modified(a)) })
	for _, name := range former[min(formerBestsKept, len(former)):] {
		_ = s.home.Remove(name)
		deleted = append(deleted, s.home.join(name))
	}
	return deleted
}

func (s Shelf) modified(name string) (at time.Time) {
	if info, err := s.home.stat(name); err == nil {
		at = info.ModTime()
	}
	return at
}

// Base is the checkpoint of starting weights that cannot be fetched again.
func (s Shelf) Base() string { return "checkpoints/base.ckpt" }

// rounds lists the rounds that have a checkpoint, newest first.
func (s Shelf) rounds() ([]int, error) {
	var entries []fs.DirEntry
	err := s.home.within(checkpointName, false, func(folder *os.Root, _ string) (err error) {
		entries, err = fs.ReadDir(folder.FS(), ".")
		return err
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var rounds []int
	for _, entry := range entries {
		var round int
		if _, err := fmt.Sscanf(entry.Name(), "round-%d", &round); err == nil && entry.Name() == filepath.Base(s.checkpoint(round)) {
			rounds = append(rounds, round)
		}
	}
	slices.Sort(rounds)
	slices.Reverse(rounds)
	return rounds, nil
}

// Save writes the checkpoint of a round. Only once it is whole are older ones deleted.
func (s Shelf) Save(round int, state any, tensors func(io.Writer) error) error {
	if err := s.home.WriteCheckpoint(s.checkpoint(round), state, tensors); err != nil {
		return s.SaveError(err)
	}
	rounds, err := s.rounds()
	for _, old := range rounds[min(checkpointsKept, len(rounds)):] {
		err = errors.Join(err, s.home.Remove(s.checkpoint(old)))
	}
	return err
}

// SaveError words a failure to write a checkpoint.
func (s Shelf) SaveError(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("the disk is full, so no checkpoint was saved in %s: free some space; earlier checkpoints are intact", s.home)
	}
	if _, missing := s.home.stat(lockFile); s.home.locked != nil && errors.Is(missing, fs.ErrNotExist) && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s was deleted or moved to another disk, so no checkpoint can be saved: "+
			"stop the node, and start it where its home is now", s.home)
	}
	return fmt.Errorf("no checkpoint was saved in %s (%w); earlier checkpoints are intact", s.home, err)
}

// Newest opens the newest whole checkpoint, and says what is wrong with any newer
// ones. It returns nil if the home has none at all.
func (s Shelf) Newest(state any) (newest *Checkpoint, damage []error, err error) {
	rounds, err := s.rounds()
	if err != nil {
		return nil, nil, err
	}
	for _, round := range rounds {
		newest, err = s.home.OpenCheckpoint(s.checkpoint(round), state)
		if errors.Is(err, fs.ErrNotExist) {
			if now, _ := s.rounds(); !slices.Equal(now, rounds) {
				return s.Newest(state) // a running node has moved on
			}
		}
		if !errors.Is(err, ErrDamaged) {
			return newest, damage, err
		}
		damage = append(damage, err)
	}
	if len(damage) > 0 {
		return nil, nil, fmt.Errorf("%w, and no whole checkpoint is left: restore one from a backup, or move %s away to start again", damage[0], s.home.join(checkpointsFolder))
	}
	return nil, nil, nil
}

// NewerBest opens the best checkpoint if it is whole and well ahead of round, as after a crash between two saves.
// One that is a single round ahead is passed over: that round costs less than the optimizer, which the best lacks.
func (s Shelf) NewerBest(round int, state any) *Checkpoint {
	file, err := s.home.OpenFile(s.Best(), os.O_RDONLY)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	var h header
	var claimed struct{ Round int } // read first, since checking the whole file takes long
	if binary.Read(file, binary.LittleEndian, &h) != nil ||
		json.NewDecoder(io.LimitReader(file, int64(h.StateBytes))).Decode(&claimed) != nil || claimed.Round <= round+1 {
		return nil
	}
	best, _ := s.home.OpenCheckpoint(s.Best(), state) // whoever needs the best itself reports any damage
	return best
}

// SetAside renames the checkpoints after round, which Newest found damaged, so
// that they cannot crowd out whole ones. One is kept for inspection.
func (s Shelf) SetAside(round int) error {
	rounds, err := s.rounds()
	for _, later := range rounds {
		if later > round {
			err = errors.Join(err, s.home.within(s.checkpoint(later), false, func(folder *os.Root, base string) error {
				return folder.Rename(base, "damaged.ckpt")
			}))
		}
	}
	return err
}
