package cli

import (
	"strings"
	"testing"

	"starling/node/internal/library"
	"starling/node/internal/report"
	"starling/swarm"
)

func TestStatusKeepsAPeersTextOnItsOwnLine(t *testing.T) {
	const hostile = "x\x1b[2J\nHeld-out  100.0% now"
	text := describeStatus(report.Status{
		Model: "starter", Swarm: "lab", HeldOutBefore: new(0.25), HeldOutNow: new(0.5), HeldOutBest: new(0.75),
		Role: report.Trains, Given: 9, PeersShare: new(0.4), Library: library.Counts{Solutions: 30, Questions: 20, SolvedFirst: 7},
		GroupsDropped: map[string]int64{"forged": 2, "replayed": 0}, Warnings: []swarm.Warning{{Message: hostile}},
	})
	for _, want := range []string{
		"\nHeld-out   50.0% now, 25.0% at the start, 75.0% at best\n",
		"\nLibrary    30 solutions to 20 questions; this node solved 7 of the questions first\n",
		"\nGained     40.0% of its training came from peers;",
		"\nGiven      peers have fetched its own answers 9 times\n",
		"\nDropped    of peers' groups: 2 forged\n",
		"\nWarning    " + `x\x1b[2J\nHeld-out  100.0% now` + "\n",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestTheFinalTableTellsLearningFromFormatting(t *testing.T) {
	nodes := []report.Summary{
		{Model: "a", Rounds: 9, HeldOutBefore: new(0.1), HeldOutAfter: new(0.5), LenientBefore: new(0.3), LenientAfter: new(0.5), GroupsReceived: 7},
		{Model: "b", Rounds: 8, HeldOutBefore: new(0.3), HeldOutAfter: new(0.2), LenientBefore: new(0.3), LenientAfter: new(0.2), GroupsTrainedForeign: 6},
	}
	const want = `NODE  MODEL  ROUNDS  HELD-OUT BEFORE  AFTER  GAIN   GROUPS RECEIVED  TRAINED ON
1     a      9       10.0%            50.0%  +40.0  7                0
2     b      8       30.0%            20.0%  -10.0  0                6
mean                 20.0%            35.0%  +15.0
Counting right answers in any format: 30.0% to 35.0% (+5.0).
`
	if got := summaryTable(nodes); got != want {
		t.Errorf("got:\n%s", got)
	}
	if got := summaryTable(append(nodes, report.Summary{})); !strings.HasSuffix(got, "mean                 -                -      -\n") {
		t.Errorf("with a node that measured nothing:\n%s", got)
	}
}
