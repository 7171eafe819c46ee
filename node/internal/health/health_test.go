package health

import (
	"strings"
	"testing"

	"starling/node/internal/report"
)

var healthy = report.Round{Reward: 0.4, FracRewardZeroStd: 0.5, TrainedTokens: 100}

func TestLastingTroubleIsNamedWithItsFix(t *testing.T) {
	for _, c := range []struct {
		round     report.Round
		code, fix string
	}{
		{report.Round{FracRewardZeroStd: 1}, NoSignal, "--supervised-steps"},
		{report.Round{FracRewardZeroStd: 1, Reward: 1}, NoSignal, "harder levels"},
		{report.Round{FracRewardZeroStd: 1, Reward: 0.5}, NoSignal, "--temperature"},
		{report.Round{ClippedRatio: 0.9, TrainedTokens: 10}, Truncated, "--max-tokens"},
	} {
		raised := 0
		m := Monitor{OnRaise: func(report.Warning) { raised++ }}
		for round := 1; round <= 2*Window; round++ {
			if m.Round(c.round); (len(m.Warnings()) > 0) != (round >= Window) {
				t.Fatalf("%s: after %d rounds the warnings are %v", c.fix, round, m.Warnings())
			}
		}
		if w := m.Warnings()[0]; w.Code != c.code || !strings.Contains(w.Message, c.fix) || raised != 1 {
			t.Errorf("want %s and %s once, got %v %d times", c.code, c.fix, w, raised)
		}
		if m.Round(healthy); len(m.Warnings()) > 0 {
			t.Errorf("%v outlasted its cause", m.Warnings())
		}
	}
}

func TestAnIncidentFades(t *testing.T) {
	var m Monitor
	m.Note(NotFinite, "once")
	for range Window - 1 {
		m.Round(healthy)
	}
	if len(m.Warnings()) != 1 {
		t.Fatal("it faded early")
	}
	if m.Round(healthy); len(m.Warnings()) != 0 {
		t.Error("it did not fade")
	}
}

func TestCollapseIsToldFromNoise(t *testing.T) {
	var m Monitor
	for _, c := range []struct {
		now, best float64
		questions int
		collapsed bool
	}{{0.2, 0.5, 144, true}, {0.44, 0.5, 600, false}, {0, 0.1, 144, true}, {0, 0.03, 600, false}, {0, 0.25, 2, false}} {
		if m.Evaluation(c.now, c.best, c.questions); (len(m.Warnings()) > 0) != c.collapsed {
			t.Errorf("%+v: %v", c, m.Warnings())
		}
	}
}
