package learner

import (
	"context"
	"errors"
	"slices"
	"time"

	"starling/engine"
	"starling/node/internal/rule"
	"starling/node/internal/sample"
	"starling/rollouts/tasks"
)

// Result is a finished round.
type Result struct {
	*Batch
	Step       engine.Report // the round's first; zero if it took none
	NotFinite  bool          // a step was skipped for its gradient
	Rate       float64
	KL         float64 // from the starting model, for each own token; measured only for a penalty
	Tokens     int64   // of own prompts and completions, in all rounds so far
	UpdateTime time.Duration
	Time       time.Duration // of the whole round
}

// Lessons counts the groups and solutions that had weight in rounds' updates, by who wrote them. Each counts every time that it is used.
type Lessons struct {
	Own   int64 `json:"own"`
	Peers int64 `json:"peers"`
}

func (n Lessons) with(taught []sample.Encoded) Lessons {
	for _, e := range taught {
		if e.Foreign {
			n.Peers++
		} else {
			n.Own++
		}
	}
	return n
}

// Learn steps the policy on the batch that Collect last returned, and ends the round. If it
// fails before the first step, the State and the weights are as they were. After that step the
// round counts even if another fails, so that moved weights never pass for an earlier round's.
func (l *Learner) Learn(ctx context.Context, b *Batch) (Result, error) {
	start := time.Now()
	next, err := l.weigh(b)
	if err != nil {
		return Result{Batch: b}, err
	}
	taught := slices.DeleteFunc(slices.Concat(b.Own, b.Foreign, b.Replayed), idle)
	penalty, kl, err := l.penalty(ctx, b.Own, taught)
	if err != nil {
		return Result{Batch: b}, err
	}
	rate := l.SlowedRate() * l.Schedule.Factor(b.Round)
	step, err := l.update(ctx, weighted(taught), penalty, rate)
	r := Result{Batch: b, NotFinite: errors.Is(err, engine.ErrNotFinite), Rate: rate, KL: kl}
	if r.NotFinite {
		err = nil
	}
	if step.Stepped {
		r.Step, l.Lessons = step, l.Lessons.with(taught)
		for _, taken := range b.Foreign {
			if taken.Foreign { // or else the user imported it
				l.exchange.Trained(b.Round, taken.Group)
				l.TrainedForeign++
			}
		}
	} else if err != nil {
		return r, err
	}

	for _, own := range b.Own {
		for i, s := range own.Samples {
			if c := own.Completions[i]; c.Ended || own.Question.GradesGroups() {
				l.HeldOut.Scale = l.HeldOut.Scale.with(own.Question, tasks.Grade{Reward: c.Reward})
			}
			l.Tokens += int64(len(own.Prompt) + s.Len())
		}
	}
	l.Round, l.State.State, l.Drafts, l.Slowdown = b.Round, next, b.Unfinished, l.slowdown()
	r.Tokens, r.UpdateTime, r.Time = l.Tokens, time.Since(start), time.Since(b.Started)
	l.noteWait(r)
	return r, err
}

// update takes the round's steps and reports on the first.
func (l *Learner) update(ctx context.Context, groups, penalty []engine.Group, rate float64) (report engine.Report, err error) {
	if len(groups) == 0 {
		return report, nil
	}
	var first [][][]float32
	if l.Steps > 1 {
		if first, err = l.Policy.Score(ctx, groups, l.Temperature); err != nil {
			return report, err
		}
	}
	step := engine.Step{Rate: rate, Temperature: l.Temperature, LoRAAlpha: l.LoRAAlpha}
	if report, err = l.Policy.Update(ctx, penalized(groups, penalty), step); err != nil {
		return engine.Report{}, err
	}
	// The weights have moved, so the round must finish: half of one cannot be resumed.
	ctx = context.WithoutCancel(ctx)
	for range l.Steps - 1 {
		now, err := l.Policy.Score(ctx, groups, l.Temperature)
		if err != nil {
			return report, err
		}
		if _, err := l.Policy.Update(ctx, penalized(clipped(groups, first, now), penalty), step); err != nil {
			return report, err
		}
	}
	return report, nil
}

// clipped reweights groups for a later step, given each token's log-probability
// before the round's first step and now. A token's ratio to its draw stays what it was at that first step.
func clipped(groups []engine.Group, first, now [][][]float32) []engine.Group {
	groups = slices.Clone(groups)
	for g, group := range groups {
		groups[g].Weights, groups[g].Drawn = make([][]float32, len(group.Weights)), make([][]float32, len(group.Drawn))
		for c, drawn := range group.Drawn {
			for i, logProb := range drawn {
				groups[g].Drawn[c] = append(groups[g].Drawn[c], logProb+now[g][c][i]-first[g][c][i])
			}
		}
		for c, weights := range group.Weights {
			for i, weight := range weights {
				weight = float32(rule.Clip(float64(weight), first[g][c][i], now[g][c][i]))
				groups[g].Weights[c] = append(groups[g].Weights[c], weight)
			}
		}
	}
	return groups
}
