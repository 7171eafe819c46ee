package cli

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"starling/node/internal/cli/internal/terminal"
	"starling/node/internal/report"
	"starling/node/internal/serve"
)

func (a *app) statusCommand() *cobra.Command {
	return a.remoteCommand("status", "Show how the running node is doing", http.MethodGet, describeStatus)
}

const seedAtRest = "This is a seed, which does no training.\n"

func (a *app) pauseCommand() *cobra.Command {
	return a.remoteCommand("pause", "Stop training, but stay in the swarm", http.MethodPost, func(s report.Status) string {
		switch s.Role {
		case report.Seeds:
			return seedAtRest
		case report.Teaches:
			return "Teaching is paused. `starling resume` restarts it.\n"
		}
		return "Training is paused. `starling resume` restarts it.\n"
	})
}

func (a *app) resumeCommand() *cobra.Command {
	return a.remoteCommand("resume", "Restart training after a pause", http.MethodPost, func(s report.Status) string {
		switch s.Role {
		case report.Seeds:
			return seedAtRest
		case report.Teaches:
			return "Teaching resumes.\n"
		}
		return fmt.Sprintf("Training resumes after round %d.\n", s.Round)
	})
}

// remoteCommand makes a command that calls the route of its name on the node at --home, which answers with its status.
func (a *app) remoteCommand(name, short, method string, describe func(report.Status) string) *cobra.Command {
	var remote serve.Remote
	cmd := &cobra.Command{
		Use:   name,
		Short: short,
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := remote.Call(cmd.Context(), method, "/"+name)
			if err != nil {
				return err
			}
			return a.report(status, describe(status))
		},
	}
	addHomeFlag(cmd.Flags(), &remote.Home)
	return cmd
}

var reachabilities = map[string]string{
	"public":  "yes",
	"private": "no: behind NAT, so others should join through another member",
}

func describeStatus(s report.Status) string {
	var t terminal.Table
	t.Row("Node", s.ID)
	t.Row("Phase", fmt.Sprintf("%s, up %s", s.Phase, terminal.Duration(time.Since(s.Started))))
	if s.Teaching != nil {
		t.Row("Model", describeTeachersModel(s))
		t.Row("Teaching", describeTeaching(*s.Teaching))
	} else if s.Model != "" {
		t.Row("Model", fmt.Sprintf("%s on %s in %s", s.Model, s.Device, s.Precision))
		t.Row("Round", fmt.Sprintf("%d, by the rule %s", s.Round, s.Rule))
		t.Row("Held-out", describeHeldOut(s))
		t.Row("Memory", fmt.Sprintf("%s at most so far; the plan is %s", terminal.Bytes(s.PeakMemory), s.Plan))
	}
	t.Row("Library", describeLibrary(s))
	if s.Swarm == "" && s.Teaching != nil {
		t.Row("Swarm", "none: the teacher fills its own library")
	} else if s.Swarm == "" {
		t.Row("Swarm", "none: the node trains alone")
	} else {
		t.Row("Swarm", fmt.Sprintf("%s; peers %d; %s in, %s out", s.Swarm, s.Peers, terminal.Bytes(s.BytesIn), terminal.Bytes(s.BytesOut)))
		describeBalance(&t, s)
	}
	own, peers := map[string]int64{}, map[string]int64{}
	for cause, n := range s.GroupsDropped {
		if strings.HasPrefix(cause, "own_") {
			own[cause] = n
		} else {
			peers[cause] = n
		}
	}
	if dropped := describeDrops(peers); dropped != "" {
		t.Row("Dropped", "of peers' groups: "+dropped)
	}
	if dropped := describeDrops(own); dropped != "" {
		t.Row("Unsent", "of its own groups: "+dropped)
	}
	if dropped := describeDrops(s.MessagesDropped); dropped != "" {
		t.Row("Messages", "dropped: "+dropped)
	}
	if text, known := reachabilities[s.Reachability]; known {
		t.Row("Reachable", text)
	}
	for _, address := range s.Addresses {
		t.Row("Address", address)
	}
	if s.Invite != "" {
		t.Row("Invitation", s.Invite)
	}
	t.Row("Dashboard", s.API)
	for _, warning := range s.Warnings {
		t.Row("Warning", warning.Message)
	}
	return t.String() + describeMembers(s.Members)
}

func describeLibrary(s report.Status) string {
	text := fmt.Sprintf("%d solutions to %d questions", s.Library.Solutions, s.Library.Questions)
	if s.Swarm != "" && s.Role != report.Seeds {
		text += fmt.Sprintf("; this node solved %d of the questions first", s.Library.SolvedFirst)
	}
	return text
}

// describeBalance adds rows on what a member has gained from its swarm, and given to it.
func describeBalance(t *terminal.Table, s report.Status) {
	if s.Role == report.Trains {
		gained := fmt.Sprintf("%d groups received from peers, and %d trained on", s.GroupsReceived, s.GroupsTrainedForeign)
		if s.PeersShare != nil {
			gained = fmt.Sprintf("%s of its training came from peers; %s", terminal.Percent(*s.PeersShare), gained)
		}
		t.Row("Gained", gained)
	}
	if s.Role != report.Seeds {
		t.Row("Given", fmt.Sprintf("peers have fetched its own answers %d times", s.Given))
	}
}

func describeHeldOut(s report.Status) string {
	rewards := fmt.Sprintf("mean reward %s ± %.2g now, %s at the start", reward(s.HeldOutReward), s.HeldOutMargin, reward(s.HeldOutRewardBefore))
	switch {
	case s.HeldOutNow == nil && s.HeldOutReward == nil:
		return "not measured yet"
	case s.HeldOutNow == nil:
		return rewards
	}
	text := fmt.Sprintf("%s now, %s at the start", percent(s.HeldOutNow), percent(s.HeldOutBefore))
	if s.HeldOutBest != nil && *s.HeldOutBest > *s.HeldOutNow {
		text += fmt.Sprintf(", %s at best", terminal.Percent(*s.HeldOutBest))
	}
	if showsReward(s.HeldOutBefore, s.HeldOutRewardBefore) || showsReward(s.HeldOutNow, s.HeldOutReward) {
		text += "; " + rewards
	} else if s.HeldOutMargin > 0 {
		text += fmt.Sprintf(", each within about %.1f points", 100*s.HeldOutMargin)
	}
	if s.HeldOutSupervised != nil && s.Round > 0 {
		text += fmt.Sprintf("; %s after the supervised steps", percent(s.HeldOutSupervised))
	}
	return text
}

func describeDrops(counts map[string]int64) string {
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		if counts[reason] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[reason], reason))
		}
	}
	return strings.Join(parts, ", ")
}
