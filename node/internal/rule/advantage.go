package rule

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"starling/node/internal/group"
)

// The clipping range of the ratio between a token's present and first probability.
const (
	clipBelow = 0.2
	clipAbove = 0.28
)

// Advantages returns (reward − mean) / (sample deviation + 1e-4) for each of a
// group's rewards, and zeros if the group is not Informative.
func Advantages(rewards []float64) []float64 {
	advantages := make([]float64, len(rewards))
	if !Informative(rewards) {
		return advantages
	}
	mean, deviation := Moments(rewards)
	for i, reward := range rewards {
		if !nearlyEqual(reward, mean) {
			advantages[i] = (reward - mean) / (deviation + 1e-4)
		}
	}
	return advantages
}

// mostTelling keeps a share of the advantages at each end, and zeroes the rest. Those that stay take over the
// weight of their side, so for rewards of 0 and 1 the expected gradient is as it was. A share of 0 keeps all.
// Among equal advantages, those that come first in the order of preference stay.
func mostTelling(advantages []float64, share float64, preference func(a, b int) int) []float64 {
	if share == 0 {
		return advantages
	}
	order := make([]int, len(advantages))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(math.Abs(advantages[b]), math.Abs(advantages[a])), preference(a, b))
	})
	kept := make([]float64, len(advantages))
	for _, sign := range []float64{1, -1} {
		side := slices.DeleteFunc(slices.Clone(order), func(i int) bool { return sign*advantages[i] <= 0 })
		sum := func(places []int) (total float64) {
			for _, i := range places {
				total += advantages[i]
			}
			return total
		}
		telling := side[:min(len(side), int(math.Ceil(share*float64(len(advantages)))))]
		for _, i := range telling {
			kept[i] = advantages[i] * sum(side) / sum(telling)
		}
	}
	return kept
}

// Informative reports whether some of a group's completions earned more than others.
func Informative(rewards []float64) bool {
	return len(rewards) > 1 && !nearlyEqual(slices.Min(rewards), slices.Max(rewards))
}

// nearlyEqual allows for float32 rounding in a user's reward program, which
// dividing by the deviation would otherwise blow up into a full advantage.
func nearlyEqual(a, b float64) bool {
	return math.Abs(a-b) <= 1e-6*max(math.Abs(a), math.Abs(b))+1e-9
}

// Moments returns the mean and the sample deviation, or zero where there are too few values.
func Moments(values []float64) (mean, deviation float64) {
	if len(values) == 0 {
		return 0, 0
	}
	for _, v := range values {
		mean += v
	}
	mean /= float64(len(values))
	if len(values) == 1 {
		return mean, 0
	}
	var squares float64
	for _, v := range values {
		squares += (v - mean) * (v - mean)
	}
	return mean, math.Sqrt(squares / float64(len(values)-1))
}

// Means returns the mean of each list.
func Means(lists map[string][]float64) map[string]float64 {
	means := make(map[string]float64, len(lists))
	for name, values := range lists {
		means[name], _ = Moments(values)
	}
	return means
}

// Clip returns the weight on a token's log-probability whose gradient is that
// of min(ratio·advantage, clip(ratio)·advantage), where ratio = exp(now − first).
func Clip(advantage float64, first, now float32) float64 {
	ratio := math.Exp(float64(now - first))
	if advantage > 0 && ratio > 1+clipAbove || advantage < 0 && ratio < 1-clipBelow {
		return 0
	}
	return advantage * ratio
}

// thin returns a group with at most limit of g's completions, in their order. One with the best
// reward is always among them, so that a rare solution survives. The others are picked uniformly.
func thin(g *group.Group, limit int, random *rand.Rand) *group.Group {
	if len(g.Completions) <= limit {
		return g
	}
	rewards, order := g.Rewards(), random.Perm(len(g.Completions))
	best := slices.Max(rewards)
	if first := slices.IndexFunc(order, func(i int) bool { return rewards[i] == best }); first >= limit {
		order[0] = order[first]
	}
	thinned := *g
	thinned.Completions = nil
	for _, i := range slices.Sorted(slices.Values(order[:limit])) {
		thinned.Completions = append(thinned.Completions, g.Completions[i])
	}
	return &thinned
}
