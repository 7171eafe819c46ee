package lab

import (
	"math"
	"slices"
	"sort"

	"starling/engine"
	"starling/node/internal/learner"
)

// A RaggedRound holds the lengths and rewards of a round of reasoning, by prompt, so that another trainer can be given the same.
type RaggedRound struct {
	Lengths     [][]int `json:"lengths"`
	Informative []bool  `json:"informative"` // if so every other completion earns 1, and otherwise none
}

// A small model's answers to GSM8K average 200 tokens where 512 are allowed, and have a long tail.
const (
	meanShare = 200.0 / 512
	logSpread = 0.6
)

// ragged returns a round whose lengths are the quantiles of a log-normal distribution, cut at the
// workload's limit and dealt in a seeded order. Every third group is informative.
func ragged(w engine.Workload) *RaggedRound {
	lengths := make([]int, w.Prompts*w.Completions)
	const fine = 1000 // steps of the median in a token
	fill := func(median int) (total int) {
		for i := range lengths {
			normal := math.Sqrt2 * math.Erfinv((2*float64(i)+1)/float64(len(lengths))-1)
			lengths[i] = min(max(int(float64(median)/fine*math.Exp(logSpread*normal)), 1), w.CompletionTokens)
			if i == len(lengths)-1 {
				lengths[i] = w.CompletionTokens
			}
			total += lengths[i]
		}
		return total
	}
	want := int(meanShare * float64(w.CompletionTokens*len(lengths)))
	fill(sort.Search(fine*w.CompletionTokens, func(median int) bool { return fill(median) >= want }))
	learner.Stream(0, "lengths", 0).Shuffle(len(lengths), func(i, j int) { lengths[i], lengths[j] = lengths[j], lengths[i] })

	r := &RaggedRound{Lengths: slices.Collect(slices.Chunk(lengths, w.Completions))}
	for i := range w.Prompts {
		r.Informative = append(r.Informative, i%3 == 0)
	}
	return r
}
