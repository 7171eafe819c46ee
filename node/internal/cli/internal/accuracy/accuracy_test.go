package accuracy

import (
	"math"
	"slices"
	"testing"

	"starling/node/internal/model"
)

func near(t *testing.T, what string, got, want float64) {
	t.Helper()
	if !(math.Abs(got-want) < 1e-4) {
		t.Errorf("%s = %.5f, want %.5f", what, got, want)
	}
}

func TestSummaryWeighsQuestionsEqually(t *testing.T) {
	s := Summarize([]model.Outcome{{Samples: 6, Correct: 2, Lenient: 3}, {Samples: 2, Correct: 2, Lenient: 2}, {}}, 6)
	if s.Questions != 2 || len(s.PassAt) != 4 {
		t.Fatalf("%+v: want two questions, and k of 1, 2, 4 and 6", s)
	}
	near(t, "accuracy", s.Accuracy, (2.0/6+1)/2)
	near(t, "lenient", s.Lenient, 0.75)
	near(t, "pass@1", s.PassAt[1], s.Accuracy)
	near(t, "pass@2", s.PassAt[2], (9.0/15+1)/2) // 9 of the 15 pairs hold a right answer
	near(t, "pass@6", s.PassAt[6], 1)
}

func TestWilsonInterval(t *testing.T) {
	near(t, "low end for 10 of 100", wilson(0.1, 100)[0], 0.0552)
	near(t, "high end for 10 of 100", wilson(0.1, 100)[1], 0.1744)
	near(t, "high end for 0 of 20", wilson(0, 20)[1], 0.1611)
	near(t, "accuracy on no questions", Summarize(nil, 1).Accuracy, 0)
}

func TestCompareCancelsSharedDifficulty(t *testing.T) {
	baseline := slices.Repeat([]model.Outcome{{Samples: 4}, {Samples: 4, Correct: 3}}, 10)
	better := slices.Repeat([]model.Outcome{{Samples: 4, Correct: 1}, {Samples: 4, Correct: 4}}, 10)
	d := Compare(better, baseline)
	near(t, "mean", d.Mean, 0.25)
	near(t, "width", d.Interval[1]-d.Interval[0], 0)

	better[0].Correct, better[2].Correct = 0, 2
	near(t, "high end", Compare(better, baseline).Interval[1], 0.25+z*math.Sqrt(2*0.0625/19/20))
}
