package daemon

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"starling/node/internal/member"
	"starling/node/internal/report"

	"starling/identity"
	"starling/node/internal/invite"
	"starling/rollouts/tasks"
	"starling/swarm"
)

// onSwarm configures a starter on loopback that goes on until it is stopped.
func onSwarm(t *testing.T, s SwarmConfig) Config {
	c := loneStarter(t.TempDir(), 0)
	s.Listen = []string{"/ip4/127.0.0.1/tcp/0"}
	c.Swarm, c.Rejoin, c.Training.MinRoundTime = &s, true, 50*time.Millisecond
	return c
}

func writeSums(t *testing.T) string {
	rows := "left,sum,note\n"
	for i := range 400 {
		rows += fmt.Sprintf("%d+%d=,%d,none\n", i/20, i%20, i/20+i%20)
	}
	path := filepath.Join(t.TempDir(), "my sums.csv")
	noError(t, os.WriteFile(path, []byte(rows), 0o600))
	return path
}

func TestInvitationIsAllThatAJoinerNeeds(t *testing.T) {
	t.Parallel()
	trusted := identity.Generate().ID().String()
	c := onSwarm(t, SwarmConfig{Name: "lab", About: "Sums", ShareData: true, Trust: []string{trusted}})
	c.Questions = tasks.Config{Data: []string{writeSums(t)}, Prompt: "left", Answer: "sum"}
	founder, stopFounder := startNode(t, c)

	// A seed keeps the file, and passes the invitation on.
	seed, err := OpenSeed(t.Context(), onSwarm(t, SwarmConfig{Join: []string{founder.Status().Invite}}))
	noError(t, err)
	t.Cleanup(func() { noError(t, seed.Close()) })
	stopFounder()

	first := onSwarm(t, SwarmConfig{Join: []string{seed.Status().Invite}})
	first.Model.Name = ""
	a, stop := startNode(t, first)
	b, _ := startNode(t, onSwarm(t, SwarmConfig{Join: []string{a.Status().Invite}}))
	awaitStatus(t, b, "a group on the data", func(s report.Status) bool { return s.GroupsReceived > 0 })
	settings := a.Status().Settings
	for flag, want := range map[string]any{"swarm": "lab", "about": "Sums", "model": "starter", "prompt": "left", "tasks": nil, "trust": []string{trusted}} {
		if fmt.Sprint(settings[flag]) != fmt.Sprint(want) {
			t.Errorf("the joiner's --%s is %v, want %v", flag, settings[flag], want)
		}
	}
	stop()

	// The home remembers it all. What it fetched is shared unasked, and the user's own files are not.
	again, stop := startNode(t, Config{Home: first.Home, Rejoin: true})
	if !again.sharing.Rows() || !slices.Equal(again.config.Data, a.config.Data) {
		t.Errorf("after a restart it runs %v", again.Status().Settings)
	}
	stop()

	// The home may move, and the same invitation again does not undo the user's choice of whom to trust.
	moved, friend := filepath.Join(t.TempDir(), "moved"), []string{identity.Generate().ID().String()}
	noError(t, os.Rename(first.Home, moved))
	again = openNode(t, Config{Home: moved, Rejoin: true, Swarm: &SwarmConfig{Trust: friend}})
	if noError(t, again.Close()); !again.sharing.Rows() || !strings.HasPrefix(again.config.Data[0], moved) {
		t.Errorf("after a move it reads %v", again.config.Data)
	}
	first.Home = moved
	again = openNode(t, first)
	if noError(t, again.Close()); !slices.Equal(again.config.Trust, friend) {
		t.Errorf("it trusts %v", again.config.Trust)
	}

	own := openNode(t, Config{Home: first.Home, Rejoin: true, Questions: tasks.Config{Data: []string{writeSums(t)}}})
	_, err = Open(t.Context(), onSwarm(t, SwarmConfig{Join: []string{own.Status().Invite}}))
	errorWith(t, err, "do not share")
}

func TestAnInvitationGetsNothingThatAnotherSwarmWasGiven(t *testing.T) {
	c := onSwarm(t, SwarmConfig{Name: "lab", ShareData: true, RewardPeers: true, Trust: []string{"all"}})
	c.Questions = tasks.Config{Data: []string{writeSums(t)}, Prompt: "left", RewardCommand: "while read -r _; do echo 1; done"}
	n := openNode(t, c)
	own := n.Status()
	noError(t, n.Close())
	join := func(name string, q invite.Questions) (*Node, error) {
		v := invite.Invitation{Name: name, Questions: q}
		v.SetAddresses(swarm.Status{Addresses: []string{"/ip4/127.0.0.1/tcp/1/p2p/" + identity.Generate().ID().String()}}, nil)
		return Open(t.Context(), Config{Home: c.Home, Rejoin: true, Swarm: &SwarmConfig{Join: []string{v.String()}}})
	}
	for says, q := range map[string]invite.Questions{
		"your own files":   {},
		"do not share":     {Data: []invite.File{{}}},
		"--reward-command": {Data: []invite.File{{Hub: "some/rows"}}, OwnReward: true},
	} {
		_, err := join("strangers", q)
		errorWith(t, err, says)
	}

	for _, name := range []string{"lab", "strangers"} {
		q := invite.Questions{}
		if name != "lab" {
			q.Tasks = []string{"sort"}
		}
		n, err := join(name, q)
		noError(t, err)
		for _, flag := range []string{"data", "reward_command", "share_data", "reward_peers", "trust"} {
			if got := n.Status().Settings[flag]; (fmt.Sprint(got) == fmt.Sprint(own.Settings[flag])) != (name == "lab") {
				t.Errorf("in %s, %s is %v", name, flag, got)
			}
		}
		noError(t, n.Close())
	}
}

func TestAnInvitationIsReadEvenWithoutItsKey(t *testing.T) {
	v := invite.Invitation{Name: "lab", Fingerprint: "0123456789abcdef", Questions: invite.Questions{
		Data: []invite.File{{Hub: "some/rows"}, {}}, System: "Be brief.", OwnReward: true,
	}}
	v.SetAddresses(swarm.Status{Addresses: []string{"/ip4/127.0.0.1/tcp/1/p2p/" + identity.Generate().ID().String()}}, nil)
	survey, err := member.SurveySwarm(t.Context(), SwarmConfig{Join: []string{v.String()}})
	errorWith(t, err, "private swarm")
	delete(survey.Invitation, "join")
	want := "map[data:[some/rows your own copy of a file] reward-command:[your own] swarm:[lab] " +
		"swarm-key:[your copy of the key with fingerprint 0123456789abcdef] system:[Be brief.]]"
	if got := fmt.Sprint(survey.Invitation); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAJoinerOnAHubDataSetIsToldToShareIt(t *testing.T) {
	v := invite.Invitation{Name: "birds", Questions: invite.Questions{Data: []invite.File{{Hub: "some/rows"}}}}
	v.SetAddresses(swarm.Status{Addresses: []string{"/ip4/127.0.0.1/tcp/1/p2p/" + identity.Generate().ID().String()}}, nil)
	for _, shares := range []bool{false, true} {
		var log strings.Builder
		c := onSwarm(t, SwarmConfig{Join: []string{v.String()}, ShareData: shares})
		c.Log = slog.New(slog.NewTextHandler(&log, nil))
		_, err := Open(t.Context(), c)
		if errorWith(t, err, "offline"); strings.Contains(log.String(), "add --share-data") == shares {
			t.Errorf("with --share-data=%t it logs %s", shares, &log)
		}
	}
}

func TestKeyChangeShutsOneMemberOutWithNoPause(t *testing.T) {
	t.Parallel()
	old, next := identity.GenerateSwarmKey(), identity.GenerateSwarmKey()
	keyFile := func(key *identity.SwarmKey) string {
		path := filepath.Join(t.TempDir(), "lab.key")
		noError(t, key.Save(path))
		return path
	}
	ours := keyFile(old)
	a, _ := startNode(t, onSwarm(t, SwarmConfig{KeyFile: ours}))
	invitation := []string{a.Status().Invite}
	for says, file := range map[string]string{"get the key with fingerprint " + old.Fingerprint(): "", "has " + next.Fingerprint(): keyFile(next)} {
		c := onSwarm(t, SwarmConfig{Join: invitation, KeyFile: file})
		c.Home = filepath.Join(c.Home, "new")
		_, err := Open(t.Context(), c)
		errorWith(t, err, says)
		if _, err := os.Stat(c.Home); err == nil {
			t.Error("a refusal left a home behind")
		}
	}
	stays := onSwarm(t, SwarmConfig{Join: invitation, KeyFile: ours})
	b, stopB := startNode(t, stays)
	out, _ := startNode(t, onSwarm(t, SwarmConfig{Join: invitation, KeyFile: keyFile(old)}))
	awaitStatus(t, out, "all to meet", func(s report.Status) bool { return s.Peers == 2 })

	noError(t, os.Rename(keyFile(next), ours))
	awaitStatus(t, out, "the member to be shut out", func(s report.Status) bool {
		return s.Peers == 0 && strings.Contains(warningText(s, "wrong-key"), "different")
	})
	for _, n := range []*Node{a, b} {
		awaitStatus(t, n, "the others to meet again", func(s report.Status) bool { return s.Peers == 1 })
		before := n.Status()
		awaitStatus(t, n, "groups under the new key", func(s report.Status) bool { return s.GroupsReceived > before.GroupsReceived && s.Round > before.Round })
	}
	stopB()
	b, _ = startNode(t, stays) // with the old invitation, as a service would
	awaitStatus(t, b, "a restart", func(s report.Status) bool { return s.Peers == 1 })
}
