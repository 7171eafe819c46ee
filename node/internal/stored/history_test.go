package stored

import (
	"slices"
	"testing"

	"starling/node/internal/report"
)

func TestHistoryIsBoundedAndKeepsMeans(t *testing.T) {
	const rounds = 10_000
	var h History
	for round := 1; round <= rounds; round++ {
		h.AddRound(report.Round{Round: round, GroupsLocal: 1, Reward: float64(round)})
		h.addEvaluation(report.Evaluation{Round: round - 1})
	}
	if len(h.Rounds) > historyPoints || len(h.Rounds) < historyPoints/2 {
		t.Fatalf("%d points", len(h.Rounds))
	}
	previous := 0
	for _, point := range h.Rounds {
		if mean := float64(previous+1+point.Round) / 2; point.Reward < mean-1e-6 || point.Reward > mean+1e-6 {
			t.Fatalf("rounds %d to %d have the mean %v, not %v", previous+1, point.Round, mean, point.Reward)
		}
		previous = point.Round
	}
	if previous != rounds {
		t.Errorf("the curve ends at round %d", previous)
	}

	points := h.Evaluations
	if len(points) != historyPoints || points[0].Round != 0 || points[len(points)-1].Round != rounds-1 {
		t.Fatalf("%d evaluations, from round %d to %d", len(points), points[0].Round, points[len(points)-1].Round)
	}
	for i := range points[1:] {
		if gap := points[i+1].Round - points[i].Round; gap > 3*rounds/historyPoints {
			t.Errorf("a gap of %d rounds after round %d", gap, points[i].Round)
		}
	}
}

func TestARoundWithNoOwnGroupsDoesNotLowerTheRewardCurve(t *testing.T) {
	played, lost := report.Round{GroupsLocal: 8, Reward: 0.5}, report.Round{}
	for _, point := range []report.Round{blend(played, lost, 0.5), blend(lost, played, 0.5)} {
		if point.Reward != 0.5 || point.GroupsLocal == 0 {
			t.Errorf("reward %v from %d groups", point.Reward, point.GroupsLocal)
		}
	}
}

func TestTheCurveOfTheSupervisedLossIsBounded(t *testing.T) {
	var h History
	for step := 1; step <= 1000; step++ {
		h.AddStep(report.Round{SupervisedStep: step, Loss: float64(step)})
	}
	isOff := func(p report.Step) bool { return p.Steps > 8 || int(2*p.Loss+0.5) != 2*p.Step-p.Steps+1 } // the mean of its steps
	if len(h.Steps) != historyPoints || slices.ContainsFunc(h.Steps, isOff) {
		t.Errorf("the curve is %v", h.Steps)
	}
}
