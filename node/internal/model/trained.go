package model

import (
	"fmt"
	"log/slog"

	"starling/node/internal/home"
	"starling/node/internal/settings"
	"starling/node/internal/stored"
)

// choose returns the checkpoint that a source means.
func choose(dir home.Dir, s Source, log *slog.Logger) (stored.Run, error) {
	if s.Best && s.Newest {
		return stored.Run{}, settings.Invalidf("--best and --newest name different checkpoints: give one of them")
	}
	found, err := readTrained(dir, s.Best, log)
	harm := found.State.HeldOut.Harm()
	if err != nil || s.Best || s.Newest || harm.Text == "" {
		return found, err
	}
	found.Close()
	best, err := readTrained(dir, true, log)
	if err != nil {
		return best, fmt.Errorf("%s, and the best checkpoint cannot be read: %w; --newest takes the newest all the same", harm.Text, err)
	}
	log.Warn(fmt.Sprintf("%s, so this is the best checkpoint, of round %d; --newest takes that of round %d", harm.Text, best.State.Round, found.State.Round), "home", dir)
	return best, nil
}

// readTrained returns a home's run, with its newest or its best checkpoint if it has one.
func readTrained(dir home.Dir, best bool, log *slog.Logger) (found stored.Run, err error) {
	if dir.None() {
		return found, settings.Invalidf("no model was named: give --model or --home")
	}
	read := stored.Newest
	if best {
		read = stored.Best
	}
	switch found, err = read(dir, log); {
	case err != nil:
	case !found.Record.Exists():
		found.Close()
		err = fmt.Errorf("no node has trained in %s: run `starling node` there first, or give --model", dir)
	case found.Record.Settings.Teaches:
		err = fmt.Errorf("%s is a teacher's home, where nothing is trained: give a pupil's --home, or --model", dir)
	case best && found.State.Round+found.State.Imitated == 0:
		log.Warn("no checkpoint has beaten the starting model yet, so that is the best", "home", dir)
	case found.Damage != nil:
		log.Warn(fmt.Sprintf("%v; using the checkpoint of round %d", found.Damage, found.State.Round))
	case found.Checkpoint == nil:
		log.Warn("there is no checkpoint yet, so this is the starting model", "home", dir)
	}
	return found, err
}
