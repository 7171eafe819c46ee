package accuracy

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"starling/node/internal/learner"
)

func near(t *testing.T, what string, got, want float64) {
	t.Helper()
	if !(math.Abs(got-want) < 1e-4) {
		t.Errorf("%s = %.5f, want %.5f", what, got, want)
	}
}

func TestSummaryWeighsQuestionsEqually(t *testing.T) {
	s := Summarize([]learner.Outcome{{Samples: 6, Correct: 2, Lenient: 3}, {Samples: 2, Correct: 2, Lenient: 2}, {}}, 6, learner.Scale{})
	if s.Questions != 2 || len(s.PassAt) != 4 {
		t.Fatalf("%+v: want two questions, and k of 1, 2, 4 and 6", s)
	}
	near(t, "accuracy", *s.Accuracy, (2.0/6+1)/2)
	near(t, "lenient", *s.Lenient, 0.75)
	near(t, "pass@1", s.PassAt[1], *s.Accuracy)
	near(t, "pass@2", s.PassAt[2], (9.0/15+1)/2) // 9 of the 15 pairs hold a right answer
	near(t, "pass@6", s.PassAt[6], 1)
}

func TestWilsonInterval(t *testing.T) {
	near(t, "low end for 10 of 100", wilson(0.1, 100)[0], 0.0552)
	near(t, "high end for 10 of 100", wilson(0.1, 100)[1], 0.1744)
	near(t, "high end for 0 of 20", wilson(0, 20)[1], 0.1611)
	near(t, "accuracy on no questions", *Summarize(nil, 1, learner.Scale{}).Accuracy, 0)
}

func TestCompareCancelsSharedDifficulty(t *testing.T) {
	baseline := slices.Repeat([]learner.Outcome{{Samples: 4}, {Samples: 4, Correct: 3}}, 10)
	better := slices.Repeat([]learner.Outcome{{Samples: 4, Correct: 1}, {Samples: 4, Correct: 4}}, 10)
	d := Compare(better, baseline)
	near(t, "mean", d.Mean, 0.25)
	// Unpaired, the interval on these 200 questions would be 0.25 ± 0.07.
	if d = Compare(slices.Repeat(better, 10), slices.Repeat(baseline, 10)); d.Interval[0] < 0.22 || d.Interval[1] > 0.28 {
		t.Errorf("the interval is %v", d.Interval)
	}
}

func TestTwoModelsThatFailAFewQuestionsMayStillDiffer(t *testing.T) {
	failed := slices.Repeat([]learner.Outcome{{Samples: 4}}, 16)
	d := Compare(failed, failed)
	near(t, "low end", d.Interval[0], -wilson(0, 16)[1])
	near(t, "high end", d.Interval[1], wilson(0, 16)[1])
	near(t, "high end with no questions", Compare(nil, nil).Interval[1], 1)
}

func TestTheIntervalHoldsTheTrueDifference(t *testing.T) {
	const trials = 2000
	random := rand.New(rand.NewPCG(1, 1))
	sample := func(n int, p float64) (outcomes []learner.Outcome) {
		for range n {
			outcomes = append(outcomes, learner.Outcome{Samples: 1, Correct: int(random.Float64() + p)})
		}
		return outcomes
	}
	for _, n := range []int{4, 16, 100} {
		for _, p := range [][2]float64{{0.05, 0}, {0.15, 0.01}, {0.6, 0.4}, {0.9, 0.1}} {
			held := 0
			for range trials {
				if d := Compare(sample(n, p[0]), sample(n, p[1])); d.Interval[0] <= p[0]-p[1] && p[0]-p[1] <= d.Interval[1] {
					held++
				}
			}
			if held < trials*93/100 {
				t.Errorf("with accuracies %v on %d questions, %d of %d intervals hold the difference", p, n, held, trials)
			}
		}
	}
}

func TestEqualRewardsOnAFewQuestionsLeaveAMargin(t *testing.T) {
	outcomes := slices.Repeat([]learner.Outcome{{Samples: 1, Reward: 3}}, 4)
	near(t, "margin", Summarize(outcomes, 1, learner.Scale{Other: true}).RewardMargin, 1.96*3/4)
}
