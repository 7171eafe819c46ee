package teach

import (
	"errors"
	"slices"
	"time"

	"starling/node/internal/health"
	"starling/node/internal/report"
	"starling/node/internal/sample"
	"starling/rollouts"
)

const (
	logEvery = 10 * time.Second
	// enough is how many answers it takes to judge that something is amiss.
	enough = 32
)

// Counts says what the teacher has done. It never waits for the model.
func (t *Teacher) Counts() report.TeacherCounts {
	l := *t.counts.Load()
	l.Requests = int64(t.requests())
	return l
}

// count adds a yield to the counts, and tells the user how they are going. It returns the yield's last failure.
func (t *Teacher) count(y sample.Yield) (failure error) {
	l := t.Counts()
	for _, own := range y.Own {
		least, _ := own.Question.RightAt()
		if l.Questions++; slices.ContainsFunc(own.Completions, func(c rollouts.Completion) bool { return c.Ended && c.Reward >= least }) {
			l.Solved++
		}
		for _, c := range own.Completions {
			if t.written++; !c.Ended {
				l.CutOff++
			}
		}
	}
	for _, err := range y.Failures {
		switch _, remote := errors.AsType[sample.RemoteError](err); {
		case errors.Is(err, ErrSpent):
		case errors.Is(err, sample.ErrCutOff):
			l.CutOff, t.written = l.CutOff+1, t.written+1
		case remote:
			l.Failed, failure = l.Failed+1, err
			t.Health.Note(health.EndpointFailing, "requests to the endpoint fail, and count as no answer: %v", err)
		default:
			l.Failed, failure = l.Failed+1, err
			t.Health.Note(health.RewardFailing, "completions that could not be scored are left out: %v", err)
		}
	}
	t.counts.Store(&l)
	t.diagnose(l)
	if l.Questions > 0 && time.Since(t.logged) >= logEvery {
		t.logged = time.Now()
		t.Log.Info("teaching", "questions", l.Questions, "solved", l.Solved, "requests", l.Requests, "cut_off", l.CutOff, "failed", l.Failed)
	}
	return failure
}

func (t *Teacher) diagnose(l report.TeacherCounts) {
	if t.written >= enough && 4*l.CutOff > t.written {
		t.Health.Raise(health.CutOff, "over a quarter of the answers reach the token limit, and teach nothing: "+
			"raise --max-tokens here and on the pupils, or ask for less with --system or --thinking off")
	} else {
		t.Health.Clear(health.CutOff)
	}
	if l.Questions >= enough && l.Solved == 0 && !t.OwnReward {
		t.Health.Raise(health.NoSignal, "the model has solved none of its questions: read its answers on the dashboard, or take a stronger model")
	} else {
		t.Health.Clear(health.NoSignal)
	}
}
