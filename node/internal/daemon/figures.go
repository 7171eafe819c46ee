package daemon

import (
	"fmt"
	"math"

	"starling/node/internal/report"

	"starling/node/internal/learner"
)

func evaluationOf(g *learner.Grade) report.Evaluation {
	return report.Evaluation{Round: g.Round, Time: g.Time, Accuracy: &g.Accuracy, Lenient: &g.Lenient, Tasks: g.Tasks, Reward: g.Reward, Length: g.Length}
}

// heldOutRewards returns the starting model's mean reward and the latest, with cut-offs counted alike in both.
func heldOutRewards(held learner.HeldOut) (before, now *float64) {
	return held.Before.RewardAt(held.Floor()), held.Now.RewardAt(held.Floor())
}

// describeHeldOut returns the attributes of a log line on the latest evaluation.
func describeHeldOut(held learner.HeldOut) []any {
	attributes := []any{"round", held.Now.Round}
	before, now := heldOutRewards(held)
	accuracy, start := held.Accuracy(held.Now), held.Accuracy(held.Before)
	if accuracy != nil && start != nil {
		attributes = append(attributes, "now", fmt.Sprintf("%.1f%%", 100**accuracy), "start", fmt.Sprintf("%.1f%%", 100**start))
	}
	if accuracy != nil && *accuracy == *now {
		attributes = append(attributes, "margin", fmt.Sprintf("%.1f", 100*held.Now.Margin()))
	} else if attributes = append(attributes, "reward", fmt.Sprintf("%.3g", *now), "margin", fmt.Sprintf("%.2g", held.Now.Margin())); before != nil {
		attributes = append(attributes, "start_reward", fmt.Sprintf("%.3g", *before))
	}
	return append(attributes, "tokens", math.Round(held.Now.Length))
}
