package health

// Skips judges the share of finished completions that the user's reward has skipped.
// Many skips are most often a null written in place of a 0.
func (t *Training) Skips(share float64) {
	if share > 0.2 {
		t.Note(RewardSkipping, "the reward skips %.0f%% of the answers, with null, None or no verdict, and they count neither in "+
			"training nor in held-out accuracy: give a wrong answer a low reward, such as 0, in place of null", 100*share)
	}
}

// CutOffs judges the shares of held-out answers that were cut off: the starting model's, and the latest.
func (t *Training) CutOffs(start, now float64, maxTokens int, thinks bool) {
	if start <= 0.5 || now <= 0.5 {
		t.Clear(CutOff)
		return
	}
	remedy := "raise --max-tokens"
	if thinks {
		remedy += ", or give --thinking off"
	}
	t.Raise(CutOff, "%.0f%% of the held-out answers are cut off at the limit of %d tokens and earn nothing, "+
		"so the model will mostly learn to be brief: %s", 100*now, maxTokens, remedy)
}
