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
	t.Row("NODE", "MODEL", "ROUNDS", "HELD-OUT BEFORE", "AFTER", "GAIN", "GROUPS RECEIVED", "TRAINED ON")
	for i, s := range nodes {
		before, after := s.HeldOutBefore, s.HeldOutAfter
		t.Row(i+1, s.Model, s.Rounds, percent(before), percent(after), gain(before, after), s.GroupsReceived, s.GroupsTrainedForeign)
	}
	m := meanSummary(nodes)
	if len(nodes) > 1 {
		t.Row("mean", "", "", percent(m.HeldOutBefore), percent(m.HeldOutAfter), gain(m.HeldOutBefore, m.HeldOutAfter))
	}

	// These say how much of the gain is the doing of reinforcement learning on the task itself.
	text := t.String()
	if showsReward(m.HeldOutBefore, m.RewardBefore) || showsReward(m.HeldOutAfter, m.RewardAfter) {
		text += fmt.Sprintf("Mean held-out reward: %s to %s. An answer counts as right at 1 or more.\n",
			reward(m.RewardBefore), reward(m.RewardAfter))
	}
	if m.HeldOutSupervised != nil {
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
