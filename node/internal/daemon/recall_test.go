package daemon

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"starling/node/internal/report"

	"starling/node/internal/health"
)

func TestARestartedNodeStillSaysThatNothingIsHeldOut(t *testing.T) {
	c := loneStarter(t.TempDir(), 1)
	c.Questions.Data = []string{filepath.Join(t.TempDir(), "rows.csv")}
	noError(t, os.WriteFile(c.Questions.Data[0], []byte("question,answer\nmax 1911,9\n"), 0o600))
	before := warningText(runNode(t, c).Status, health.NoHeldOut)
	if after := warningText(openNode(t, c).Status(), health.NoHeldOut); before == "" || after != before {
		t.Errorf("the warning was %q, and is %q", before, after)
	}
}

func TestARestIsNamedAndTimed(t *testing.T) {
	c := loneStarter("", 0)
	c.Training.MinRoundTime = 300 * time.Millisecond
	n, _ := startNode(t, c)
	var round int
	awaitStatus(t, n, "a rest", func(s report.Status) bool { round = s.Round; return s.Phase == report.Resting })
	awaitStatus(t, n, "the next round", func(s report.Status) bool { return s.Round > round })
	if next := n.Snapshot().Rounds[round]; next.RestTime <= 0 {
		t.Errorf("round %d came after a rest of %v s", next.Round, next.RestTime)
	}
}
