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
}

// Next returns the graders once the run has these questions.
func (g Graders) Next(q Questions) Graders {
	script := q.RewardDir // all that tells two commands of the same words apart, if they name no script
	if text, err := os.ReadFile(rewardScript(q)); err == nil {
		script = string(text)
	}
	now := fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", q.Verifier, q.RewardCommand, script)))
	return Graders{cmp.Or(g.First, now), now}
}

// rewardScript returns the last program file that the reward command names, or "". Any other file may be one that it writes.
func rewardScript(q Questions) string {
	for _, word := range slices.Backward(strings.Fields(q.RewardCommand)) {
		path := strings.Trim(word, `"'`)
		if !filepath.IsAbs(path) {
			path = filepath.Join(q.RewardDir, path)
		}
		info, err := os.Stat(path)
		if err == nil && info.Mode().IsRegular() && (info.Mode()&0o111 != 0 || slices.Contains([]string{".py", ".sh", ".js"}, filepath.Ext(path))) {
			return path
		}
	}
	return ""
}
