package cli

import (
	"fmt"
	"slices"

	"starling/node/internal/cli/internal/terminal"
	"starling/node/internal/report"
)

// summaryTable says what nodes have achieved, with their mean if they are several.
func summaryTable(nodes []report.Summary) string {
	var t terminal.Table
	m := meanSummary(nodes)
	title, scores := "HELD-OUT BEFORE", func(s report.Summary) (string, string, string) {
		return percent(s.HeldOutBefore), percent(s.HeldOutAfter), gain(s.HeldOutBefore, s.HeldOutAfter)
	}
	rewardOnly := m.HeldOutBefore == nil && m.RewardBefore != nil
	if rewardOnly {
		title, scores = "MEAN REWARD BEFORE", rewardScores
	}
	t.Row("NODE", "MODEL", "ROUNDS", title, "AFTER", "GAIN", "GROUPS RECEIVED", "TRAINED ON")
	stale := ""
	for i, s := range nodes {
		before, after, gained := scores(s)
		t.Row(i+1, s.Model, s.Rounds, before, after, gained, s.GroupsReceived, s.GroupsTrainedForeign)
		if s.RewardAfter != nil && s.HeldOutRound < s.Rounds {
			stale += fmt.Sprintf("Node %d was last measured after round %d; `starling eval` measures it now.\n", i+1, s.HeldOutRound)
		} else if s.RewardAfter == nil && s.RewardBefore != nil {
			stale += fmt.Sprintf("Node %d has not been measured since it trained; `starling eval` measures it now.\n", i+1)
		}
	}
	if before, after, gained := scores(m); len(nodes) > 1 {
		t.Row("mean", "", "", before, after, gained)
	}

	// These say how sure the gain is, and how much of it is the doing of reinforcement learning on the task itself.
	text := t.String() + stale
	switch {
	case rewardOnly:
		text += "The rewards do not say which answers are right; give --right-at for an accuracy.\n"
	case showsReward(m.HeldOutBefore, m.RewardBefore) || showsReward(m.HeldOutAfter, m.RewardAfter):
		text += fmt.Sprintf("Mean held-out reward: %s to %s.\n", reward(m.RewardBefore), reward(m.RewardAfter))
	case nodes[0].Margin > 0:
		text += fmt.Sprintf("These are greedy answers to validation questions, and each figure is within about %.1f points (95%%).\n", 100*nodes[0].Margin)
	}
	if s := nodes[0]; len(nodes) == 1 && s.LastLoss > 0 {
		text += fmt.Sprintf("%d supervised steps took the loss from %.3g to %.3g.\n", s.SupervisedSteps, s.FirstLoss, s.LastLoss)
	}
	if s := nodes[0]; len(nodes) == 1 && s.HeldOutLossAfter > 0 {
		text += fmt.Sprintf("On held-out rows it went from %.3g to %.3g.\n", s.HeldOutLossBefore, s.HeldOutLossAfter)
	}
	if n := nodes[0].SolutionsLeftOut; n > 0 {
		text += fmt.Sprintf("%d solutions could not be imitated whole, and were left out; `starling data check --model MODEL` says why.\n", n)
	}
	if m.HeldOutSupervised != nil && nodes[0].Rounds > 0 {
		text += fmt.Sprintf("After the supervised steps: %s, so the rounds gained %s.\n", percent(m.HeldOutSupervised), gain(m.HeldOutSupervised, m.HeldOutAfter))
	}
	if percent(m.LenientBefore) != percent(m.HeldOutBefore) || percent(m.LenientAfter) != percent(m.HeldOutAfter) {
		text += fmt.Sprintf("Counting right answers in any format: %s to %s (%s).\n", percent(m.LenientBefore), percent(m.LenientAfter), gain(m.LenientBefore, m.LenientAfter))
	}
	return text
}

// meanSummary averages the nodes' accuracies. Each is nil until every node has measured it.
func meanSummary(nodes []report.Summary) report.Summary {
	mean := func(accuracy func(report.Summary) *float64) *float64 {
		if slices.ContainsFunc(nodes, func(s report.Summary) bool { return accuracy(s) == nil }) {
			return nil
		}
		var sum float64
		for _, s := range nodes {
			sum += *accuracy(s)
		}
		return new(sum / float64(len(nodes)))
	}
	return report.Summary{
		HeldOutBefore:     mean(func(s report.Summary) *float64 { return s.HeldOutBefore }),
		HeldOutSupervised: mean(func(s report.Summary) *float64 { return s.HeldOutSupervised }),
		HeldOutAfter:      mean(func(s report.Summary) *float64 { return s.HeldOutAfter }),
		RewardBefore:      mean(func(s report.Summary) *float64 { return s.RewardBefore }),
		RewardAfter:       mean(func(s report.Summary) *float64 { return s.RewardAfter }),
		LenientBefore:     mean(func(s report.Summary) *float64 { return s.LenientBefore }),
		LenientAfter:      mean(func(s report.Summary) *float64 { return s.LenientAfter }),
	}
}

func percent(accuracy *float64) string {
	if accuracy == nil {
		return "-"
	}
	return terminal.Percent(*accuracy)
}

// showsReward reports whether a mean reward says more than the accuracy beside it.
func showsReward(accuracy, reward *float64) bool {
	return accuracy != nil && reward != nil && *reward != *accuracy
}

func reward(mean *float64) string {
	if mean == nil {
		return "-"
	}
	return fmt.Sprintf("%.3g", *mean)
}

func gain(before, after *float64) string {
	if before == nil || after == nil {
		return "-"
	}
	return fmt.Sprintf("%+.1f", 100*(*after-*before))
}

func rewardScores(s report.Summary) (before, after, gained string) {
	if gained = "-"; s.RewardBefore != nil && s.RewardAfter != nil {
		gained = fmt.Sprintf("%+.3g", *s.RewardAfter-*s.RewardBefore)
	}
	return reward(s.RewardBefore), reward(s.RewardAfter), gained
}

// headline is an accuracy where there is one, and else the mean reward.
func headline(accuracy, meanReward *float64) string {
	if accuracy == nil {
		return reward(meanReward)
	}
	return percent(accuracy)
}
