package main

import (
	"fmt"

	"starling/cmd/starling/internal/terminal"
	"starling/node"
)

// summaryTable says what nodes have achieved, with their mean if they are several.
func summaryTable(nodes []node.Summary) string {
	var t terminal.Table
	t.Row("Node", "Model", "Rounds", "Held-out before", "After", "Gain", "Groups received", "Trained on")
	var before, after []*float64
	for i, s := range nodes {
		t.Row(i+1, s.Model, s.Rounds, percent(s.HeldOutBefore), percent(s.HeldOutAfter), gain(s.HeldOutBefore, s.HeldOutAfter), s.GroupsReceived, s.GroupsTrainedForeign)
		before, after = append(before, s.HeldOutBefore), append(after, s.HeldOutAfter)
	}
	if len(nodes) > 1 {
		t.Row("Mean", "", "", percent(mean(before)), percent(mean(after)), gain(mean(before), mean(after)))
	}
	return t.String()
}

// mean is nil, as an accuracy is, until all are measured.
func mean(accuracies []*float64) *float64 {
	var sum float64
	for _, accuracy := range accuracies {
		if accuracy == nil {
			return nil
		}
		sum += *accuracy
	}
	return new(sum / float64(len(accuracies)))
}

func percent(accuracy *float64) string {
	if accuracy == nil {
		return "-"
	}
	return terminal.Percent(*accuracy)
}

func gain(before, after *float64) string {
	if before == nil || after == nil {
		return "-"
	}
	return fmt.Sprintf("%+.1f", 100*(*after-*before))
}
