package sweep

import (
	"maps"
	"slices"
)

// A Summary compares a sweep's arms.
type Summary struct {
	Seeds int `json:"seeds"`
	// Baseline is the arm that the plan names, or else the lone one with the best final
	// validation accuracy. If there is neither, it is empty and nothing is compared.
	Baseline string       `json:"baseline"`
	Arms     []ArmSummary `json:"arms"`
}

// An ArmSummary describes an arm's average node. Comparisons pair runs by seed.
type ArmSummary struct {
	Name string `json:"name"`
	Arm
	Outcome

	Tokens     Estimate  `json:"generated_tokens"`
	Seconds    Estimate  `json:"compute_seconds"`
	Reward     Estimate  `json:"cumulative_reward"`
	RewardGain *Estimate `json:"reward_gain"` // as a share of the baseline's

	// Matched counts the seeds in which the validation curve ended at the baseline's final accuracy
	// or above. If both rose to it in all, the shares are what that took, over what it took the baseline.
	Matched      int       `json:"seeds_matched"`
	TokensShare  *Estimate `json:"tokens_to_match"`
	SecondsShare *Estimate `json:"seconds_to_match"`

	// Starts divides the nodes by the model and warm-up that they started from.
	Starts []StartSummary `json:"starts"`
}

// A StartSummary describes those of an arm's nodes that started alike.
type StartSummary struct {
	Name string `json:"name"`
	Outcome
}

// An Outcome is the accuracy of some nodes on the test questions, after the last round.
type Outcome struct {
	Accuracy Estimate            `json:"accuracy"`
	Gain     *Estimate           `json:"gain"` // over the same nodes in the baseline
	Tasks    map[string]Estimate `json:"tasks"`

	Greedy     Estimate  `json:"greedy_accuracy"`
	GreedyGain *Estimate `json:"greedy_gain"`
}

// armRuns holds one arm's finished runs, in the order of the plan's seeds.
type armRuns []*run

func (runs armRuns) arm() Arm { return runs[0].Arm }

// curve averages the run's nodes.
func (r *run) curve() []point {
	curve := make([]point, len(r.Nodes[0].Curve))
	share := 1 / float64(len(r.Nodes))
	for _, t := range r.Nodes {
		for i, p := range t.Curve {
			c := &curve[i]
			c.Round = p.Round
			c.Accuracy += share * p.Accuracy
			c.Tokens += share * p.Tokens
			c.Seconds += share * p.Seconds
			c.Reward += share * p.Reward
		}
	}
	return curve
}

func (r *run) final() point { return r.curve()[len(r.Nodes[0].Curve)-1] }

func summarize(p Plan, arms []armRuns) Summary {
	summary := Summary{Seeds: len(arms[0])}
	baseline := bestAlone(arms)
	if i := slices.IndexFunc(arms, func(runs armRuns) bool { return runs.arm().String() == p.Baseline }); i >= 0 {
		baseline = arms[i]
	}
	if baseline != nil {
		summary.Baseline = baseline.arm().String()
	}
	for _, runs := range arms {
		against := baseline
		if runs.arm().String() == summary.Baseline {
			against = nil
		}
		summary.Arms = append(summary.Arms, summarizeArm(p.Setup, runs, against))
	}
	return summary
}

func bestAlone(arms []armRuns) (best armRuns) {
	accuracy := func(runs armRuns) float64 {
		return mean(collect(runs, func(r *run) float64 { return r.final().Accuracy }))
	}
	for _, runs := range arms {
		if runs.arm().External == 0 && (best == nil || accuracy(runs) > accuracy(best)) {
			best = runs
		}
	}
	return best
}

func summarizeArm(s Setup, runs, baseline armRuns) ArmSummary {
	a := ArmSummary{
		Name: runs.arm().String(), Arm: runs.arm(),
		Tokens:  estimate(collect(runs, func(r *run) float64 { return r.final().Tokens })),
		Seconds: estimate(collect(runs, func(r *run) float64 { return r.final().Seconds })),
		Reward:  estimate(collect(runs, func(r *run) float64 { return r.final().Reward })),
	}
	var all []int
	var starts []string
	byStart := map[string][]int{}
	for i := range s.Nodes {
		if byStart[s.startName(i)] == nil {
			starts = append(starts, s.startName(i))
		}
		all, byStart[s.startName(i)] = append(all, i), append(byStart[s.startName(i)], i)
	}
	a.Outcome = outcome(runs, baseline, all)
	for _, start := range starts {
		a.Starts = append(a.Starts, StartSummary{start, outcome(runs, baseline, byStart[start])})
	}
	if baseline != nil {
		a.compare(runs, baseline)
	}
	return a
}

func outcome(runs, baseline armRuns, nodes []int) Outcome {
	bySeed := func(runs armRuns, measure func(trace) float64) []float64 {
		return collect(runs, func(r *run) float64 {
			return mean(collect(nodes, func(i int) float64 { return measure(r.Nodes[i]) }))
		})
	}
	gain := func(measure func(trace) float64) *Estimate {
		if baseline == nil {
			return nil
		}
		gains := bySeed(runs, measure)
		for i, base := range bySeed(baseline, measure) {
			gains[i] -= base
		}
		return new(estimate(gains))
	}
	sampled := func(t trace) float64 { return t.Test.Accuracy }
	greedy := func(t trace) float64 { return t.Greedy.Accuracy }
	o := Outcome{
		Accuracy: estimate(bySeed(runs, sampled)), Gain: gain(sampled), Tasks: map[string]Estimate{},
		Greedy: estimate(bySeed(runs, greedy)), GreedyGain: gain(greedy),
	}
	for _, task := range slices.Sorted(maps.Keys(runs[0].Nodes[nodes[0]].Test.Tasks)) {
		o.Tasks[task] = estimate(bySeed(runs, func(t trace) float64 { return t.Test.Tasks[task] }))
	}
	return o
}

func (a *ArmSummary) compare(runs, baseline armRuns) {
	var rewards, tokens, seconds []float64
	for i, r := range runs {
		goal := baseline[i].final()
		if goal.Reward > 0 {
			rewards = append(rewards, r.final().Reward/goal.Reward-1)
		}
		if r.final().Accuracy >= goal.Accuracy {
			a.Matched++
		}
		// A baseline that levels off is charged only until it does.
		usual, baselineRose := reach(baseline[i].curve(), goal.Accuracy)
		if spent, rose := reach(r.curve(), goal.Accuracy); rose && baselineRose {
			tokens, seconds = append(tokens, spent.Tokens/usual.Tokens), append(seconds, spent.Seconds/usual.Seconds)
		}
	}
	if len(rewards) == len(runs) {
		a.RewardGain = new(estimate(rewards))
	}
	if len(tokens) == len(runs) {
		a.TokensShare, a.SecondsShare = new(estimate(tokens)), new(estimate(seconds))
	}
}

// reach returns the tokens and seconds at which a curve, drawn straight between its
// points, rises to an accuracy for good. An earlier lucky evaluation does not count,
// nor does a curve that was never below.
func reach(curve []point, accuracy float64) (spent totals, reached bool) {
	i := len(curve)
	for i > 0 && curve[i-1].Accuracy >= accuracy {
		i--
	}
	if i == 0 || i == len(curve) {
		return spent, false
	}
	below, above := curve[i-1], curve[i]
	part := (accuracy - below.Accuracy) / (above.Accuracy - below.Accuracy)
	spent.Tokens = below.Tokens + part*(above.Tokens-below.Tokens)
	spent.Seconds = below.Seconds + part*(above.Seconds-below.Seconds)
	return spent, true
}
