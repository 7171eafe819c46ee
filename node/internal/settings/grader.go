package settings

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Graders identify what judged a user's rows when the home began, and what does now. Rewards from two cannot be compared.
type Graders struct {
	First string `json:"first"`
	Now   string `json:"now"`

	// Revisions counts the times that the reward was found to pay otherwise, though its flags and script were the same.
	Revisions int `json:"revisions,omitzero"`
}

// Next returns the graders once the run has these questions.
func (g Graders) Next(q Questions) Graders {
	script := q.RewardDir // all that tells two commands of the same words apart, if they name no script
	if text, err := os.ReadFile(rewardScript(q)); err == nil {
		script = string(text)
	}
	terms := fmt.Appendf(nil, "%q %q %q", q.Verifier, q.RewardCommand, script)
	if len(q.Reward) > 0 || q.Judge != "" || q.RewardGroups { // homes hold the hashes of other graders without these terms
		terms = fmt.Appendf(terms, "%q %q %q %q %t", q.Reward, q.Judge, q.JudgeModel, q.JudgePrompt, q.RewardGroups)
	}
	for _, path := range q.RewardFiles() {
		text, _ := os.ReadFile(inRewardDir(q, path)) // if it is gone, the first call says so
		terms = fmt.Appendf(terms, "%q", text)
	}
	if g.Revisions > 0 {
		terms = fmt.Append(terms, " revision ", g.Revisions)
	}
	now := fmt.Sprintf("%.8x", sha256.Sum256(terms))
	return Graders{cmp.Or(g.First, now), now, g.Revisions}
}

func inRewardDir(q Questions, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(q.RewardDir, path)
}

// rewardScript returns the last program file that the reward command names, or "". Any other file may be one that it writes.
func rewardScript(q Questions) string {
	for _, word := range slices.Backward(strings.Fields(q.RewardCommand)) {
		path := inRewardDir(q, strings.Trim(word, `"'`))
		info, err := os.Stat(path)
		if err == nil && info.Mode().IsRegular() && (info.Mode()&0o111 != 0 || slices.Contains([]string{".py", ".sh", ".js"}, filepath.Ext(path))) {
			return path
		}
	}
	return ""
}
