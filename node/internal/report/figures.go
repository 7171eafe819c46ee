package report

import (
	"math"
	"time"

	"starling/node/internal/learner"
	"starling/node/internal/rule"
)

// metricsVersion is the format version of metrics.jsonl.
const metricsVersion = 1

// RoundOf sums up a round.
func RoundOf(result learner.Result) Round {
	r := Round{
		Version: metricsVersion, Round: result.Round, Time: result.Started.Add(result.Time),
		Loss: finite(result.Step.Loss), GradNorm: finite(result.Step.GradNorm), LearningRate: result.Rate, KL: finite(result.KL),
		NumTokens: result.Tokens, TrainedTokens: result.Step.Tokens, GroupsLocal: len(result.Own),
		StepTime: result.Time.Seconds(), GenerateTime: result.GenerateTime.Seconds(), UpdateTime: result.UpdateTime.Seconds(),
		RewardTime: result.RewardTime.Seconds(), RewardsSkipped: result.Skipped,
	}
	if len(result.Parts) > 0 {
		r.RewardParts = rule.Means(result.Parts)
	}
	for _, taken := range result.Foreign {
		if result.Step.Stepped && taken.Foreign { // or else the user imported it
			r.GroupsForeign++
		}
	}
	if len(result.Own) == 0 {
		return r
	}
	var all []float64
	byTask := map[string][]float64{}
	for _, own := range result.Own {
		rewards, task := own.Rewards(), own.Question.Source.Task
		all, byTask[task] = append(all, rewards...), append(byTask[task], rewards...)
		_, deviation := rule.Moments(rewards)
		r.RewardStd += deviation
		if !rule.Informative(rewards) {
			r.FracRewardZeroStd++
		}
		for i, c := range own.Completions {
			r.GeneratedTokens += own.Samples[i].Len()
			r.Entropy -= c.LogProb
			if !c.Ended {
				r.ClippedRatio++
			}
		}
	}
	r.Reward, _ = rule.Moments(all)
	r.RewardByTask = rule.Means(byTask)
	r.RewardStd /= float64(r.GroupsLocal)
	r.FracRewardZeroStd /= float64(r.GroupsLocal)
	r.MeanLength = float64(r.GeneratedTokens) / float64(len(all))
	r.ClippedRatio /= float64(len(all))
	r.Entropy = finite(r.Entropy / float64(max(r.GeneratedTokens, 1)))
	return r
}

// StepOf sums up a supervised step that has just led to this state. It has a round's fields, so that every line of the metrics has them.
func StepOf(result learner.Imitation, after learner.State, rate float64, started time.Time) Round {
	seconds := time.Since(started).Seconds()
	return Round{
		Version: metricsVersion, Round: after.Round, Time: time.Now(), SupervisedStep: after.Imitated, SolutionsLeftOut: after.Reading.LeftOut,
		Loss: finite(result.Loss), GradNorm: finite(result.GradNorm), LearningRate: rate,
		NumTokens: after.Tokens, TrainedTokens: result.TrainedTokens, StepTime: seconds, UpdateTime: seconds,
	}
}

// finite keeps infinity and NaN out of checkpoints, whose JSON has neither.
func finite(x float64) float64 {
	if math.IsInf(x, 0) || math.IsNaN(x) {
		return 0
	}
	return x
}
