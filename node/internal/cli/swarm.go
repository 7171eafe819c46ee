package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"starling/node/internal/cli/internal/configure"
	"starling/node/internal/cli/internal/terminal"
	"starling/node/internal/member"
	"starling/node/internal/settings"
	"starling/swarm"
)

// listPatience bounds the search for listed swarms, most of which goes on entries that are dead.
const listPatience = time.Minute

func (a *app) swarmCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "swarm", Short: "See what a swarm does before joining it; list the public ones"}
	cmd.AddCommand(a.swarmShowCommand(), a.swarmListCommand())
	return cmd
}

func (a *app) swarmShowCommand() *cobra.Command {
	var c settings.Swarm
	cmd := &cobra.Command{
		Use:   "show",
		Short: "Show a swarm's purpose, size, models, questions and traffic",
		Long: `Visit a swarm for under 30 seconds, with no model and no home, and show its purpose,
size, models, questions and traffic, how many questions it has solved, its members' accuracy,
and what its invitation holds. All of that is what its members claim.`,
		Example: "  starling swarm show --join INVITE\n  starling swarm show --public --swarm birds",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !configure.OnCommandLine(cmd.Flags(), "listen") {
				c.Listen = anyPort(c.Listen)
			}
			survey, err := member.SurveySwarm(cmd.Context(), c)
			if err != nil && !a.json {
				a.printf("%s", describeInvitation(survey.Invitation))
			}
			if err != nil {
				return err
			}
			return a.report(survey, describeInvitation(survey.Invitation)+describeSurvey(survey))
		},
	}
	addFlags(cmd.Flags(), "Swarm", settings.SwarmRows(&c))
	return cmd
}

var listenPort = regexp.MustCompile(`(:|/tcp/|/udp/)\d+(/quic-v1)?$`)

// anyPort keeps the interfaces of a node's configuration, whose port that node may be using.
func anyPort(addresses []string) (open []string) {
	for _, address := range addresses {
		open = append(open, listenPort.ReplaceAllString(address, "${1}0$2"))
	}
	return open
}

func describeSurvey(s member.SwarmSurvey) string {
	var t terminal.Table
	t.Row("Swarm", s.Name)
	t.Row("About", cmp.Or(s.About, "it does not say"))
	t.Row("Members", fmt.Sprintf("about %d, of which %d were seen", s.MembersEstimated, s.MembersSeen))
	t.Row("Models", describeCounts(s.Models))
	t.Row("Questions", describeCounts(s.Questions))
	t.Row("Traffic", fmt.Sprintf("%.0f groups a minute, from the authors seen", s.GroupsPerMinute))
	t.Row("Solved", fmt.Sprintf("%d questions, in the fullest library that a member claims", s.Solved))
	if len(s.Members) == 0 {
		return t.String()
	}
	var members terminal.Table
	members.Row("MEMBER", "MODEL", "CLAIMED ACCURACY", "CLAIMED LIBRARY")
	for _, m := range s.Members {
		members.Row(memberName(m.ID, m.Claims), modelName(m.Claims.Model), percent(m.Claims.Accuracy), m.Claims.Solved)
	}
	return t.String() + "\n" + members.String()
}

func describeInvitation(flags map[string][]string) string {
	if len(flags) == 0 {
		return ""
	}
	var t terminal.Table
	for _, flag := range slices.Sorted(maps.Keys(flags)) {
		t.Row("  --"+flag, strings.Join(flags[flag], ", "))
	}
	return "The invitation stands for\n" + t.String() + "\n"
}

// describeCounts names the commonest few.
func describeCounts(groups map[string]int) string {
	const most = 8
	names := slices.SortedFunc(maps.Keys(groups), func(a, b string) int { return cmp.Or(groups[b]-groups[a], cmp.Compare(a, b)) })
	var parts []string
	for _, name := range names[:min(len(names), most)] {
		parts = append(parts, fmt.Sprintf("%s (groups: %d)", terminal.Clip(name, 60), groups[name]))
	}
	if len(names) > most {
		parts = append(parts, fmt.Sprintf("and %d more", len(names)-most))
	}
	return cmp.Or(strings.Join(parts, ", "), "no group was seen")
}

func (a *app) swarmListCommand() *cobra.Command {
	var s settings.Swarm
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the public swarms that chose to be listed",
		Example: "  starling swarm list --public",
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			c := swarm.Config{Name: "visitors", Visitor: true, Public: s.Public, Bootstrap: s.Bootstrap}
			if !c.Public {
				return usagef("swarms are listed in the public networks, which this command would contact: add --public")
			}
			if err := c.Validate(); err != nil {
				return usagef("%v", err)
			}
			visitor, err := swarm.Join(c)
			if err != nil {
				return err
			}
			defer closeInto(&err, visitor)
			ctx, cancel := context.WithTimeout(cmd.Context(), listPatience)
			defer cancel()
			listings, err := visitor.Listings(ctx)
			if err := cmp.Or(cmd.Context().Err(), err); err != nil {
				return err
			}
			return a.printListings(listings)
		},
	}
	settings.SwarmRows(&s).Only("public", "bootstrap").AddFlags(cmd.Flags())
	return cmd
}

func (a *app) printListings(listings []swarm.Listing) error {
	if len(listings) == 0 {
		a.notef("No listed swarm answers. `starling seed --public --list --swarm NAME --about TEXT` lists one.")
		return nil
	}
	var t terminal.Table
	t.Row("SWARM", "LISTED BY", "ABOUT")
	for _, l := range listings {
		t.Row(l.Name, l.Members, l.About)
		if a.json {
			if err := a.printJSON(l); err != nil {
				return err
			}
		}
	}
	if !a.json {
		a.printf("%s", t.String())
		a.notef("These are strangers' words. `starling swarm show --public --swarm NAME` says what one trains on.")
	}
	return nil
}
