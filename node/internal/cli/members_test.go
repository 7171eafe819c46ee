package cli

import (
	"testing"

	"starling/node/internal/report"
)

func TestStatusSaysWhatIsTakenFromEachPeer(t *testing.T) {
	got := describeMembers([]report.Peer{
		{
			ID: "12D3KooWabcdef", Link: "gone", Model: "a\nb", Questions: []string{"max", "sort"},
			Groups: 5, Canonical: 2, Tasks: map[string]int64{"sort": 1, "max": 4},
		},
		{ID: "12D3KooWghijkl", Link: "direct", Claims: report.Claim{Role: report.Seeds}},
		{ID: "12D3KooWmnopqr", Link: "direct", Claims: report.Claim{Role: report.Trains, Accuracy: new(0.625)}},
	})
	const want = `
PEER            LINK    MODEL  ITS QUESTIONS  CLAIMED ACCURACY  TRAINED ON
…abcdef         gone    a\nb   max,sort       -                 3 in its own words and 2 as canonical solutions: max 4, sort 1
…ghijkl (seed)  direct  -      -              -                 -
…mnopqr         direct  -      -              62.5%             -
`
	if got != want {
		t.Errorf("got:%s", got)
	}
}
