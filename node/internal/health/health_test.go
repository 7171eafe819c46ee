package health

import (
	"strings"
	"testing"
	"time"

	"starling/swarm"
)

func TestLastingTroubleIsNamedWithItsFix(t *testing.T) {
	for _, c := range []struct {
		round Round
		code  Code
		fix   string
	}{
		{Round{Silent: true}, NoSignal, "--supervised-steps"},
		{Round{Silent: true, Reward: 1}, NoSignal, "harder levels"},
		{Round{Silent: true, Reward: 0.5}, NoSignal, "--temperature"},
		{Round{Clipped: 0.9}, Truncated, "--max-tokens"},
	} {
		m, told := Training{Monitor: &Monitor{}}, 0
		for round := 1; round <= 2*Window; round++ {
			if m.Round(c.round); (len(m.Warnings()) > 0) != (round >= Window) {
				t.Fatalf("%s: after %d rounds the warnings are %v", c.fix, round, m.Warnings())
			}
			told += len(m.News())
		}
		if w := m.Warnings()[0]; Code(w.Code) != c.code || !strings.Contains(w.Message, c.fix) || told != 1 {
			t.Errorf("want %s and %s once, got %v %d times", c.code, c.fix, w, told)
		}
		if m.Round(Round{Reward: 0.4}); len(m.Warnings()) > 0 {
			t.Errorf("%v outlasted its cause", m.Warnings())
		}
	}
}

func TestAnIncidentFades(t *testing.T) {
	now := time.Now()
	m := Monitor{Now: func() time.Time { return now }}
	m.Note(NotFinite, "once")
	if now = now.Add(Life - 1); len(m.Warnings()) != 1 {
		t.Fatal("it faded early")
	}
	if now = now.Add(1); len(m.Warnings()) != 0 {
		t.Error("it did not fade")
	}
}

func TestTheSwarmsWarningsAreNewsOnlyOnceTheyOutlastTheirGrace(t *testing.T) {
	now := time.Now()
	m := Monitor{Now: func() time.Time { return now }}
	alone := swarm.Warning{Code: "no-peers", Message: "alone"}
	step := func(standing, news int, warnings ...swarm.Warning) {
		t.Helper()
		now = now.Add(timeToJoin * 2 / 3)
		m.SetSwarm(warnings)
		if all, told := m.Warnings(), m.News(); len(all) != standing || len(told) != news {
			t.Fatalf("%v stand, and %v are news", all, told)
		}
	}
	m.Raise(Starved, "the node's own")
	step(4, 3, alone, swarm.Warning{Code: "join", Message: "a"}, swarm.Warning{Code: "join", Message: "b"})
	step(1, 0)
	step(2, 0, alone)
	step(2, 0, alone)
	step(2, 1, alone)
	step(2, 0, alone)
}

func TestACollapseReplacesTheAdviceOfItsSymptoms(t *testing.T) {
	m := Training{Monitor: &Monitor{}}
	for round := range Window {
		if m.InDoubt() != (round == Window-1) {
			t.Errorf("after %d silent rounds, in doubt is %t", round, m.InDoubt())
		}
		m.Round(Round{Silent: true})
	}
	if w := m.Warnings()[0]; strings.Contains(w.Message, "lower --lr") {
		t.Errorf("with no collapse: %v", w)
	}
	m.Raise(Collapsed, "it has fallen: lower --lr")
	for _, w := range m.Warnings() {
		if !strings.Contains(w.Message, "lower --lr") || len(m.Warnings()) != 2 {
			t.Errorf("after a collapse: %v", m.Warnings())
		}
	}
}
