package exchange

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"starling/node/internal/group"
	"starling/rollouts"
	"starling/rollouts/tasks"
	"starling/swarm"
)

// rowsFile writes the rows numbered first to last.
func rowsFile(t *testing.T, first, last int) []string {
	text := "question,answer\n"
	for n := first; n <= last; n++ {
		text += fmt.Sprintf("What is %d doubled?,%d\n", n, 2*n)
	}
	path := filepath.Join(t.TempDir(), "rows.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return []string{path}
}

// rowGroup has node 1, in a private swarm, publish completions of one of its rows.
func rowGroup(t *testing.T, config tasks.Config, completions func(tasks.Question) []rollouts.Completion) (swarm.Block, tasks.Question) {
	set := openTasks(t, config)
	author := newRig(t, func(c *Config) { c.Key, c.Tasks, c.Private = key(1), set, true })
	q := must(set.Draw(set.Sources()[0], 1))
	author.Publish(1, &group.Group{Question: q, Completions: completions(q)})
	return author.published[0], q
}

func TestAUsersDataIsPublishedOnlyWithAKeyOrOnRequest(t *testing.T) {
	set := openTasks(t, tasks.Config{Data: rowsFile(t, 1, 40)})
	q := must(set.Draw(set.Sources()[0], 1))
	for _, c := range []struct{ private, share, want bool }{{false, false, false}, {true, false, true}, {false, true, true}} {
		r := newRig(t, func(config *Config) { config.Tasks, config.Private, config.ShareData = set, c.private, c.share })
		r.Publish(1, &group.Group{Question: q, Completions: oneRight(q)})
		if (len(r.published) > 0) != c.want || r.warns("own_data_withheld") == c.want {
			t.Errorf("%+v: published %d, warned %v", c, len(r.published), r.health.Warnings())
		}
	}
}

func TestNodesShareTheRowsThatBothHold(t *testing.T) {
	block, _ := rowGroup(t, tasks.Config{Data: rowsFile(t, 1, 40)}, oneRight)
	withRows := func(first, last int) *rig {
		return newRig(t, func(c *Config) { c.Tasks = openTasks(t, tasks.Config{Data: rowsFile(t, first, last)}) })
	}
	withRows(1, 80).expect(block, none)

	other, noData := withRows(41, 80), newRig(t, nil)
	other.expect(block, absentData)
	if noData.Want(block.Tag) || !noData.warns("absent_data") || !other.warns("absent_data") {
		t.Errorf("nodes without the row warn %v and %v", noData.health.Warnings(), other.health.Warnings())
	}
}

func TestAStrangerCannotConfirmAGuessedRow(t *testing.T) {
	config := tasks.Config{Data: rowsFile(t, 1, 40)}
	block, _ := rowGroup(t, config, oneRight)
	for share, want := range map[bool]swarm.Verdict{false: swarm.Ignore, true: swarm.Accept} {
		r := newRig(t, func(c *Config) { c.Tasks, c.ShareData = openTasks(t, config), share })
		if verdict := r.expect(block, none); verdict != want || r.Pooled() != 1 {
			t.Errorf("sharing %v: verdict %v, want %v; %+v", share, verdict, want, r.Stats())
		}
	}
}

func TestRowsOfEvalDataAreNeverTrainedOn(t *testing.T) {
	rows := rowsFile(t, 1, 40)
	block, _ := rowGroup(t, tasks.Config{Data: rows}, oneRight)
	r := newRig(t, func(c *Config) {
		c.Tasks = openTasks(t, tasks.Config{Tasks: []string{"add"}, EvalData: rows})
		c.Private, c.PeerQuestions = true, true
	})
	r.expect(block, heldOut)
}

func TestAPrivateSwarmMayOptInToPeersQuestions(t *testing.T) {
	block, q := rowGroup(t, tasks.Config{Data: rowsFile(t, 1, 40)}, oneRight)
	newRig(t, func(c *Config) { c.PeerQuestions = true }).expect(block, absentData) // with no key
	r := newRig(t, func(c *Config) { c.Private, c.PeerQuestions = true, true })

	forged := must(rollouts.Decode(block.Data)).Group
	forged.Question.Answer = "wrong"
	r.expect(from(2, forged), forgedQuestion)

	if r.expect(block, none); !r.Want(block.Tag) {
		t.Error("the row's announcement is not wanted")
	}
	if got := r.Take(1, r.rng); len(got) != 1 || got[0].Question.Text() != q.Text() {
		t.Errorf("the round got %+v, want the question %q", got, q.Text())
	}
}

// judged returns a set whose reward command goes by words in the completion, and its log of requests.
func judged(t *testing.T) (config tasks.Config, log string) {
	log = filepath.Join(t.TempDir(), "seen")
	command := `while read -r line; do printf '%s\n' "$line" >>'` + log + `'; case $line in
		*crash*) exit 1;; *unsure*) echo null;; *good*) echo 0.75;; *) echo 0.25;; esac; done`
	return tasks.Config{Data: rowsFile(t, 1, 40), RewardCommand: command}, log
}

// claiming returns completions that claim the rewards 1, 2, 3…
func claiming(texts ...string) func(tasks.Question) []rollouts.Completion {
	return func(tasks.Question) (completions []rollouts.Completion) {
		for i, text := range texts {
			completions = append(completions, rollouts.Completion{Text: text, Ended: true, Reward: float64(i + 1)})
		}
		return completions
	}
}

func TestARewardCommandSeesPeersTextOnlyWithAKeyOrOnRequest(t *testing.T) {
	for _, c := range []struct {
		private, asked bool
		want           group.Cause
	}{{false, false, commandWithheld}, {true, false, none}, {false, true, none}} {
		config, log := judged(t)
		block, _ := rowGroup(t, config, claiming("good", "a stranger's text"))
		r := newRig(t, func(x *Config) { x.Tasks, x.Private, x.RewardPeers = openTasks(t, config), c.private, c.asked })
		r.expect(block, c.want)
		if seen, _ := os.ReadFile(log); strings.Contains(string(seen), "stranger") != (c.want == none) {
			t.Errorf("%+v: the command saw %q", c, seen)
		}
	}
}

func TestAPeersGroupIsRankedAsAWhole(t *testing.T) {
	config := tasks.Config{
		Data: rowsFile(t, 1, 40), RewardGroups: true,
		RewardCommand: `while read -r line; do case $line in *first*second*) echo '[0, 1]';; *) exit 1;; esac; done`,
	}
	for private, want := range map[bool]group.Cause{false: commandWithheld, true: none} {
		block, _ := rowGroup(t, config, claiming("first", "second"))
		newRig(t, func(c *Config) { c.Tasks, c.Private = openTasks(t, config), private }).expect(block, want)
	}
}

func TestAFailedOrSkippedRewardIsNeverZero(t *testing.T) {
	config, _ := judged(t)
	r := newRig(t, func(c *Config) { c.Tasks, c.Private = openTasks(t, config), true })
	deliver := func(want group.Cause, texts ...string) {
		t.Helper()
		block, _ := rowGroup(t, config, claiming(texts...))
		r.expect(block, want)
	}
	deliver(unwanted, "good", "unsure")
	deliver(none, "good", "unsure", "poor")
	deliver(rewardFailed, "good", "crash")

	late, cancel := context.WithCancel(t.Context())
	cancel()
	block, _ := rowGroup(t, config, claiming("good", "late"))
	if r.Check(late, block) != swarm.Ignore || r.Stats().Dropped["timed_out"] != 1 {
		t.Errorf("a check that ran out of time: %+v", r.Stats())
	}

	groups := r.Take(4, r.rng)
	if len(groups) != 1 || fmt.Sprint(groups[0].Completions) != "[{good true 0.75 0} {poor true 0.25 0}]" {
		t.Errorf("the round got %d groups: %+v", len(groups), groups)
	}
}
