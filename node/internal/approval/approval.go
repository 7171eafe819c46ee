// Package approval remembers what this user has agreed to, outside any home.
//
// A home may be a copy of a stranger's. Its reward command would run with the user's rights, its environment
// would be reached from the user's network, and its swarm would be sent the user's files. So each of those
// that a user gives leaves an empty file in their configuration folder, and a home counts only with that file.
package approval

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"starling/rollouts/tasks"
)

// An Approval is one thing that a user may have agreed to. The zero value needs no agreement.
type Approval struct{ place, text string }

// Sharing is the approval to send these files and environments to this audience.
func Sharing(audience string, sources []string) Approval {
	return Approval{audience, fmt.Sprintf("share %q", sources)}
}

// Start is the approval to repeat a start, as a home has written it down.
func Start(text []byte) Approval { return Approval{"start", string(text)} }

func command(q tasks.Config) Approval     { return Approval{RewardDir(q), q.RewardCommand} }
func environment(q tasks.Config) Approval { return Approval{text: q.Env} }

// Approve notes that this user gave the questions' reward command and environment, if they have any.
func Approve(q tasks.Config) error { return errors.Join(command(q).Give(), environment(q).Give()) }

// Check refuses a home's reward command or environment unless this user gives it now, or has before.
func Check(q, given tasks.Config, home string) error {
	if given.RewardCommand == "" && !command(q).Given() {
		return fmt.Errorf("%s names the reward command %q, which you have not given here before: if you trust it, "+
			"give it once with --reward-command, from the folder where it runs, %q", home, q.RewardCommand, RewardDir(q))
	}
	if given.Env == "" && !environment(q).Given() {
		return fmt.Errorf("%s names the environment %q, which you have not given here before: if you trust it, give it once with --env", home, q.Env)
	}
	return nil
}

// Give notes that this user agrees.
func (a Approval) Give() error {
	if a.Given() {
		return nil
	}
	path, err := a.path()
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(path, nil, 0o600)
}

// Given reports whether this user has agreed.
func (a Approval) Given() bool {
	path, err := a.path()
	if err == nil {
		_, err = os.Stat(path)
	}
	return a.text == "" || err == nil
}

func (a Approval) path() (string, error) {
	dir, err := os.UserConfigDir()
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", a.place, a.text))
	return filepath.Join(dir, "starling", "commands", fmt.Sprintf("%x", sum)), err
}

// RewardDir returns the folder in which the questions' reward command runs.
func RewardDir(q tasks.Config) string {
	dir, err := filepath.Abs(cmp.Or(q.RewardDir, "."))
	if err != nil {
		return q.RewardDir
	}
	return dir
}
