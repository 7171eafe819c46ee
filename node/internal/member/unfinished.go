package member

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"starling/engine"
	"starling/node/internal/approval"
	"starling/node/internal/home"
	"starling/node/internal/settings"
)

// Joining by invitation may download for hours before there is a run for the home to remember. So the
// start itself is kept in the home until it has succeeded, and a restart that names no swarm repeats it.
const (
	unfinishedFile    = "joining.json"
	unfinishedVersion = 1
)

type unfinishedJoin struct {
	Version int             `json:"version"`
	Given   settings.Config `json:"given"` // with the invitation among its addresses
	Forget  []string        `json:"forget,omitempty"`
}

// resumeJoin returns c completed by the start that was interrupted in its home, if there was one.
func resumeJoin(c settings.Config) (_ settings.Config, resumed bool, err error) {
	if !c.Rejoin || c.Swarm != nil && (c.Swarm.Name != "" || len(c.Join) > 0) {
		return c, false, nil
	}
	text, err := home.At(c.Home).ReadFile(unfinishedFile)
	if errors.Is(err, fs.ErrNotExist) {
		return c, false, nil
	}
	var first unfinishedJoin
	// Its flags will count as this user's, so it must be this user's.
	if err != nil || !approval.Start(text).Given() || json.Unmarshal(text, &first) != nil || first.Version != unfinishedVersion {
		return c, false, fmt.Errorf("%s was joining a swarm, but not on this account or with this version: "+
			"give --join INVITE again, or --alone", c.Home)
	}
	first.Given.Forget = first.Forget
	return c.Repeating(first.Given), true, nil
}

// Begin notes in the home that it is joining, until End. The Arrival may be nil.
func (a *Arrival) Begin(h Host) error {
	if a == nil || h.Home.None() {
		return nil
	}
	if a.resumed {
		h.Log.Info("resuming the join that was interrupted; another --join, or --alone, gives it up")
	}
	given := a.given.Stored()
	if settings.RunsProgram(given.Questions) {
		given.RewardDir = approval.RewardDir(given.Questions)
	}
	if info, err := os.Stat(given.Model.Name); err == nil && info.IsDir() && given.Model.Name != engine.Starter {
		given.Model.Name, _ = filepath.Abs(given.Model.Name)
	}
	text, err := json.Marshal(unfinishedJoin{unfinishedVersion, given, given.Forget})
	if err != nil {
		return err
	}
	if err := approval.Start(text).Give(); err != nil {
		h.Log.Warn("if this join is interrupted, it will need its invitation again", "error", err)
	}
	return h.Home.WriteFile(unfinishedFile, text)
}

// End forgets any join that was begun in a home.
func End(dir home.Dir) {
	_ = dir.Remove(unfinishedFile) // most homes have none
}
