package train

import (
	"fmt"
	"math"
)

// A round's figures go into checkpoints as JSON, which has no infinity and no NaN:
// a single one would make every later save fail.

// largestReward leaves room to square and sum rewards.
const largestReward = 1e100

// bounded turns a reward that is too large into a failure to score.
func bounded(reward float64, err error) (float64, error) {
	if err == nil && !(math.Abs(reward) <= largestReward) {
		return 0, fmt.Errorf("the reward %g is beyond ±%g: scale the reward command's answers down", reward, largestReward)
	}
	return reward, err
}

func finite(x float64) float64 {
	if math.IsInf(x, 0) || math.IsNaN(x) {
		return 0
	}
	return x
}
