package exchange

import (
	"testing"

	"starling/rollouts"
	"starling/rollouts/tasks"
)

// withWording returns a right answer, a wrong one, and the answer in a format with a claimed reward.
func withWording(before, after string, reward float64) func(tasks.Question) []rollouts.Completion {
	return func(q tasks.Question) []rollouts.Completion {
		return append(oneRight(q), rollouts.Completion{Text: before + q.Answer + after, Ended: true, Reward: reward})
	}
}

func TestAnOlderPeerIsIgnoredAndAskedToUpgrade(t *testing.T) {
	config := tasks.Config{Data: rowsFile(t, 1, 40)}
	block, _ := rowGroup(t, config, oneRight)
	const lastReleased = 2 // that release advises an upgrade when it sees any later tag
	if block.Tag[0] <= lastReleased {
		t.Errorf("the last release would grade a group whose tag has version %d", block.Tag[0])
	}
	r := newRig(t, func(c *Config) { c.Tasks = openTasks(t, config) })
	if block.Tag[0] = lastReleased; r.Want(block.Tag) || !r.warns("old_version") {
		t.Errorf("the group is wanted, or nothing is said: %v", r.health.Warnings())
	}
}

func TestAnHonestDifferenceInGradingIsNoLie(t *testing.T) {
	rows := rowsFile(t, 1, 40)
	numbers, math := tasks.Config{Data: rows}, tasks.Config{Data: rows, Verifier: "math"}
	for name, c := range map[string]struct {
		receiver    tasks.Config
		completions func(tasks.Question) []rollouts.Completion
		ours        float64
	}{
		"only math pays":       {numbers, withWording(`\boxed{0 + `, "}", 1), 0},
		"only number does not": {math, withWording(`\boxed{0 + `, "}", 0), 1},
	} {
		t.Run(name, func(t *testing.T) {
			block, _ := rowGroup(t, numbers, c.completions)
			r := newRig(t, func(config *Config) { config.Tasks = openTasks(t, c.receiver) })
			r.expect(block, none)
			if groups := r.Take(1, r.rng); len(groups) != 1 || groups[0].Completions[2].Reward != c.ours {
				t.Errorf("the round got %+v, want this node's own reward of %v", groups, c.ours)
			}
		})
	}
}
