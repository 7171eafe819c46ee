// Package accuracy sums up sampled answers: pass@1 with an interval, pass@k, and
// the difference between two models on the same questions.
package accuracy

import (
	"math"

	"starling/node/internal/learner"
)

// z is the normal quantile of a 95% interval.
const z = 1.959964

// A Summary covers the questions that have at least one scored answer. Its
// accuracies are nil unless the rewards say which answers are right.
type Summary struct {
	Questions    int             `json:"questions"`
	Accuracy     *float64        `json:"accuracy"`
	Interval     *[2]float64     `json:"interval"`
	Lenient      *float64        `json:"lenient_accuracy"`
	Reward       float64         `json:"reward"`
	RewardMargin float64         `json:"reward_margin"` // half of its 95% interval
	Length       float64         `json:"mean_length"`   // of an answer, in tokens
	PassAt       map[int]float64 `json:"pass_at"`
}

// Summarize adds pass@k and Wilson's interval to the figures of a node's own exam. Samples is how many
// answers each question was asked for, and scale is what has been seen of the reward, here or elsewhere.
func Summarize(outcomes []learner.Outcome, samples int, scale learner.Scale) Summary {
	g := learner.Average(outcomes)
	g.Scale = scale
	s := Summary{Questions: g.Questions, Reward: *g.Reward, RewardMargin: g.Margin(), Length: g.Length}
	if !scale.KnowsRight() {
		return s
	}
	s.Accuracy, s.Lenient, s.Interval, s.PassAt = &g.Accuracy, &g.Lenient, new(wilson(g.Accuracy, g.Questions)), map[int]float64{}
	for k := 1; k < 2*samples; k *= 2 {
		k, sum := min(k, samples), 0.0
		for _, o := range outcomes {
			sum += passAt(k, o)
		}
		s.PassAt[k] = sum / float64(max(g.Questions, 1))
	}
	return s
}

func share(o learner.Outcome) float64 { return float64(o.Correct) / float64(o.Samples) }

// wilson counts questions, not answers: one question's answers are not independent.
func wilson(p float64, questions int) [2]float64 {
	if questions == 0 {
		return [2]float64{0, 1}
	}
	n := float64(questions)
	centre, spread := p+z*z/(2*n), z*math.Sqrt(p*(1-p)/n+z*z/(4*n*n))
	scale := 1 + z*z/n
	return [2]float64{max(0, min(p, (centre-spread)/scale)), min(1, max(p, (centre+spread)/scale))}
}

// passAt is the chance that k of the answers, drawn without replacement, include a right one.
func passAt(k int, o learner.Outcome) float64 {
	allWrong := 1.0
	for i := range min(k, o.Samples) {
		allWrong *= float64(max(0, o.Samples-o.Correct-i)) / float64(o.Samples-i)
	}
	return 1 - allWrong
}

// A Difference is one model's accuracy minus another's.
type Difference struct {
	Mean     float64    `json:"mean"`
	Interval [2]float64 `json:"interval"`
}

// Compare pairs two models' outcomes question by question, which cancels what
// the questions' difficulty adds to both intervals.
func Compare(model, baseline []learner.Outcome) Difference {
	var n, sum, squares float64
	for i, o := range model {
		if o.Samples > 0 && baseline[i].Samples > 0 {
			d := share(o) - share(baseline[i])
			n, sum, squares = n+1, sum+d, squares+d*d
		}
	}
	// A few questions may all give the same difference, as when both models fail them, and yet the next may not.
	// So, as in Agresti and Coull's interval, the sample is padded: each model wins z²/2 further questions.
	padded := n + z*z
	mean, centre := sum/max(n, 1), sum/padded
	spread := z * math.Sqrt(((squares+z*z)/padded-centre*centre)/padded)
	return Difference{mean, [2]float64{max(-1, min(mean, centre)-spread), min(1, max(mean, centre)+spread)}}
}
