package model

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"starling/node/internal/home"
	"starling/node/internal/learner"
	"starling/node/internal/settings"
)

// trained is a home's checkpoint, with what a model needs of the state that was saved in it.
type trained struct {
	learner.State
	Run settings.Record `json:"run"`

	checkpoint *home.Checkpoint // nil if there is none yet
}

// choose returns the checkpoint that a source means.
func choose(dir home.Dir, s Source, log *slog.Logger) (trained, error) {
	if s.Best && s.Newest {
		return trained{}, settings.Invalidf("--best and --newest name different checkpoints: give one of them")
	}
	found, err := readTrained(dir, s.Best, log)
	harm := found.HeldOut.Harm()
	if err != nil || s.Best || s.Newest || harm.Text == "" {
		return found, err
	}
	found.close()
	best, err := readTrained(dir, true, log)
	if err != nil {
		return best, fmt.Errorf("%s, and the best checkpoint cannot be read: %w; --newest takes the newest all the same", harm.Text, err)
	}
	log.Warn(fmt.Sprintf("%s, so this is the best checkpoint, of round %d; --newest takes that of round %d", harm.Text, best.Round, found.Round), "home", dir)
	return best, nil
}

// readTrained returns a home's run, with its newest or its best checkpoint if it has one.
func readTrained(dir home.Dir, best bool, log *slog.Logger) (found trained, err error) {
	if dir.None() {
		return found, settings.Invalidf("no model was named: give --model or --home")
	}
	var record settings.Record
	if err := dir.ReadRecord(&record); err != nil {
		return found, err
	}
	var damage []error
	if !best {
		found.checkpoint, damage, err = dir.Shelf().Newest(&found)
		var ahead trained
		if ahead.checkpoint = dir.Shelf().NewerBest(found.Round, &ahead); ahead.checkpoint != nil {
			found.close()
			found = ahead
		}
	} else if found.checkpoint, err = dir.OpenCheckpoint(dir.Shelf().Best(), &found); errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if record.Exists() { // if home.json is lost, the checkpoint's copy serves
		found.Run = record
	}
	found.Run.MoveTo(dir.String())
	switch {
	case err != nil:
	case !found.Run.Exists():
		found.close()
		err = fmt.Errorf("no node has trained in %s: run `starling node` there first, or give --model", dir)
	case best && found.Round+found.Imitated == 0:
		log.Warn("no checkpoint has beaten the starting model yet, so that is the best", "home", dir)
	case len(damage) > 0:
		log.Warn(fmt.Sprintf("%v; using the checkpoint of round %d", damage[0], found.Round))
	case found.checkpoint == nil:
		log.Warn("there is no checkpoint yet, so this is the starting model", "home", dir)
	}
	return found, err
}

func (t trained) close() {
	if t.checkpoint != nil {
		t.checkpoint.Close()
	}
}
