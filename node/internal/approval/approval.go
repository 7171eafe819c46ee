// Package approval remembers what this user has agreed to, outside any home.
//
// A home may be a copy of a stranger's. Its reward would run with the user's rights, its judge and environment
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
	"strings"

	"starling/rollouts/tasks"
)

// An Approval is one thing that a user may have agreed to. The zero value needs no agreement.
type Approval struct{ place, text string }

// Sharing is the approval to send these files and environments to this audience.
func Sharing(audience string, sources []string) Approval {
	return Approval{audience, fmt.Sprintf("share %q", sources)}
}

// Sending is the approval to put the questions of these files and environments, in this swarm, to an endpoint.
func Sending(endpoint, swarm string, sources []string) Approval {
	return Approval{endpoint, fmt.Sprintf("send %q of %s", sources, swarm)}
}

// Start is the approval to repeat a start, as a home has written it down.
func Start(text []byte) Approval { return Approval{"start", string(text)} }

// A risk is a flag of the questions whose value is run, or reached over the network.
type risk struct {
	flag, what string
	Approval
}

func risks(q tasks.Config) []risk {
	return []risk{
		{"reward-command", "reward command", Approval{RewardDir(q), q.RewardCommand}},
		{"reward", "reward function", Approval{RewardDir(q), strings.Join(q.Reward, " and ")}},
		{"judge", "judge", Approval{"judge", q.Judge}},
		{"env", "environment", Approval{text: q.Env}},
		{"env-reset", "environment's arguments", Approval{"reset", q.EnvReset}},
	}
}

// Approve notes that this user gave the questions' own reward and environment, if they have any.
func Approve(q tasks.Config) (err error) {
	for _, r := range risks(q) {
		err = errors.Join(err, r.Give())
	}
	return err
}

// Check refuses a home's own reward or environment unless this user gives it now, or has before.
func Check(q, given tasks.Config, home string) error {
	for i, r := range risks(q) {
		if risks(given)[i].text != "" || r.Given() {
			continue
		}
		where := ""
		if filepath.IsAbs(r.place) {
			where = fmt.Sprintf(", from the folder where it runs, %q", r.place)
		}
		return fmt.Errorf("%s names the %s %q, which you have not given here before: if you trust it, give it once with --%s%s",
			home, r.what, r.text, r.flag, where)
	}
	return nil
}

// Without returns a home's questions with only the reward and the environment that this user gives now.
func Without(q, given tasks.Config) tasks.Config {
	q.RewardCommand, q.RewardGroups, q.Reward = given.RewardCommand, given.RewardGroups, given.Reward
	q.Judge, q.JudgeModel, q.JudgePrompt = given.Judge, given.JudgeModel, given.JudgePrompt
	q.Env, q.EnvReset, q.EnvUnchecked = given.Env, given.EnvReset, given.EnvUnchecked
	return q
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

// RewardDir returns the folder in which the questions' reward command or functions run.
func RewardDir(q tasks.Config) string {
	dir, err := filepath.Abs(cmp.Or(q.RewardDir, "."))
	if err != nil {
		return q.RewardDir
	}
	return dir
}
