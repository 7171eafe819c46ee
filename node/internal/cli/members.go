package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"starling/node/internal/cli/internal/terminal"
	"starling/node/internal/report"
)

// mostMembers is how many peers the status lists in words.
const mostMembers = 10

// describeMembers says what a node has taken from each peer, and what that peer claims. It is empty if there is none.
func describeMembers(members []report.Peer) string {
	if len(members) == 0 {
		return ""
	}
	var t terminal.Table
	t.Row("PEER", "LINK", "MODEL", "ITS QUESTIONS", "CLAIMED ACCURACY", "TRAINED ON")
	for _, m := range members[:min(len(members), mostMembers)] {
		questions := cmp.Or(strings.Join(m.Questions, ","), "-")
		t.Row(memberName(m.ID, m.Claims), m.Link, modelName(m.Model), questions, percent(m.Claims.Accuracy), describeUse(m))
	}
	text := "\n" + t.String()
	if more := len(members) - mostMembers; more > 0 {
		text += fmt.Sprintf("and %d more, which --json lists\n", more)
	}
	return text
}

// memberName is the end of an ID, since all begin alike, with a label for a member that does not train.
func memberName(id string, claims report.Claim) string {
	name := "…" + id[max(0, len(id)-6):]
	if claims.Role == report.Seeds || claims.Role == report.Teaches {
		name += " (" + string(claims.Role) + ")"
	}
	return name
}

func modelName(claimed string) string { return terminal.Clip(cmp.Or(claimed, "-"), 60) }

func describeUse(m report.Peer) string {
	var uses, tasks []string
	if words := m.Groups - m.Canonical; words > 0 {
		uses = append(uses, fmt.Sprintf("%d in its own words", words))
	}
	if m.Canonical > 0 {
		uses = append(uses, fmt.Sprintf("%d as canonical solutions", m.Canonical))
	}
	if len(uses) == 0 {
		return "-"
	}
	for _, task := range slices.Sorted(maps.Keys(m.Tasks)) {
		tasks = append(tasks, fmt.Sprintf("%s %d", task, m.Tasks[task]))
	}
	return strings.Join(uses, " and ") + ": " + strings.Join(tasks, ", ")
}
