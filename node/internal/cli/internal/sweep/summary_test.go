package sweep

import (
	"encoding/xml"
	"math"
	"slices"
	"strings"
	"testing"

	"starling/node/internal/learner"
)

func wantNear(t *testing.T, what string, got, want float64) {
	t.Helper()
	if !(math.Abs(got-want) < 1e-3) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

// madeUp returns a run of one node that spends so many tokens, and a second, between evaluations.
func madeUp(arm Arm, tokens float64, accuracies ...float64) *run {
	last := accuracies[len(accuracies)-1]
	t := trace{Test: &learner.Grade{Accuracy: last, Tasks: map[string]float64{"add": last}}, Greedy: &learner.Grade{Accuracy: last / 2}}
	for i, accuracy := range accuracies {
		steps := float64(i)
		t.Curve = append(t.Curve, point{10 * i, accuracy, totals{Tokens: steps * tokens, Seconds: steps, Reward: steps * last}})
	}
	return &run{Arm: arm, Nodes: []trace{t}}
}

var (
	oneNode        = Plan{Setup: Setup{Nodes: 1, Models: starter}}
	alone, sharing = Arm{Split: Split{8, 0}}, Arm{Split: Split{4, 4}, Rule: "sapo"}
)

func TestIntervalsAreStudents(t *testing.T) {
	for freedom, want := range map[float64]float64{1: 12.7062, 2: 4.3027, 4: 2.7764, 30: 2.0423} {
		wantNear(t, "t", student95(freedom), want)
	}
	wantNear(t, "the margin", *estimate([]float64{1, 2, 3}).Margin, 4.3027/math.Sqrt(3))
	if estimate([]float64{1}).Margin != nil {
		t.Error("one seed gave an interval")
	}
}

func TestArmsArePairedBySeedWithTheBestLoneArm(t *testing.T) {
	slow := Arm{Split: Split{8, 0}, Rate: 1e-6}
	s := summarize(oneNode, []armRuns{
		{madeUp(slow, 100, 0.1, 0.1, 0.2), madeUp(slow, 100, 0.1, 0.1, 0.2)},
		{madeUp(alone, 100, 0.1, 0.2, 0.3), madeUp(alone, 100, 0.4, 0.5, 0.6)},
		{madeUp(sharing, 50, 0.1, 0.2, 0.4), madeUp(sharing, 50, 0.4, 0.5, 0.7)},
	})
	if s.Baseline != "8/0 alone" || s.Arms[1].Gain != nil {
		t.Fatalf("the baseline is %q", s.Baseline)
	}
	a := s.Arms[2]
	wantNear(t, "the gain", a.Gain.Mean, 0.1)
	wantNear(t, "the greedy gain", a.GreedyGain.Mean, 0.05)
	wantNear(t, "its margin", *a.Gain.Margin, 0)
	wantNear(t, "the gain in reward", a.RewardGain.Mean, (1.0/3+1.0/6)/2)
	wantNear(t, "the share of tokens", a.TokensShare.Mean, 75.0/200)
	wantNear(t, "the share of seconds", a.SecondsShare.Mean, 1.5/2)
	if text := s.String(); s.Arms[0].TokensShare != nil || !strings.Contains(text, "seeds: 0 of 2") || !strings.Contains(text, "+10.0 ± 0.0") {
		t.Errorf("the table is\n%s", text)
	}
}

func TestANamedBaselineIsChargedOnlyUntilItLevelsOff(t *testing.T) {
	p := oneNode
	p.Baseline = "4/4 sapo"
	s := summarize(p, []armRuns{{madeUp(alone, 100, 0.1, 0.3, 0.5, 0.7)}, {madeUp(sharing, 100, 0.1, 0.5, 0.5, 0.5)}})
	wantNear(t, "the gain", s.Arms[0].Gain.Mean, 0.2)
	wantNear(t, "the share of tokens", s.Arms[0].TokensShare.Mean, 2)
}

func TestNodesThatStartUnlikeGetTheirOwnRows(t *testing.T) {
	pair := func(arm Arm, first, second float64) armRuns {
		return armRuns{{Arm: arm, Nodes: append(madeUp(arm, 1, 0, first).Nodes, madeUp(arm, 1, 0, second).Nodes...)}}
	}
	p := Plan{Setup: Setup{Nodes: 2, Models: []string{"=big\x1b", "small"}}}
	arms := []armRuns{pair(alone, 0.8, 0.2), pair(sharing, 0.7, 0.5)}
	s := summarize(p, arms)
	wantNear(t, "the first's gain", s.Arms[1].Starts[0].Gain.Mean, -0.1)
	wantNear(t, "the second's", s.Arms[1].Starts[1].Gain.Mean, 0.3)
	if text := s.String() + string(testCSV(p.Setup, arms)); !strings.Contains(text, "+30.0") || !strings.Contains(text, ",'=big") || strings.Contains(text, "\x1b") {
		t.Errorf("the table and test.csv are\n%q", text)
	}
}

func TestALuckyEvaluationDoesNotCountAsReaching(t *testing.T) {
	spent, reached := reach(madeUp(sharing, 10, 0.1, 0.6, 0.4, 0.6).curve(), 0.5)
	if !reached {
		t.Fatal("not reached")
	}
	wantNear(t, "the tokens", spent.Tokens, 25)
	for _, accuracies := range [][]float64{{0.1, 0.6, 0.4}, {0.6, 0.7}} {
		if _, reached := reach(madeUp(sharing, 10, accuracies...).curve(), 0.5); reached {
			t.Errorf("%v rose to 0.5", accuracies)
		}
	}
}

func TestChartsAreWellFormedWhateverTheData(t *testing.T) {
	marked := Arm{Split: Split{4, 4}, Rule: "<b>&"}
	for _, arms := range [][]armRuns{
		{{madeUp(marked, 0, 0, 0)}},
		{{madeUp(alone, 1e7, 0.1, 0.2), madeUp(alone, 1e7, 0.9, 1)}, {madeUp(marked, 3, 0.1, 0.2), madeUp(marked, 3, 0.1, 0.3)}},
	} {
		for _, c := range charts {
			var svg struct {
				Lines []struct{} `xml:"polyline"`
				Texts []string   `xml:"text"`
			}
			drawn := c.draw(arms)
			err := xml.Unmarshal(drawn, &svg)
			if err != nil || len(svg.Lines) != len(arms) || !slices.Contains(svg.Texts, marked.String()) || strings.Contains(string(drawn), "NaN") {
				t.Errorf("%s: %v\n%s", c.file, err, drawn)
			}
		}
	}
}
