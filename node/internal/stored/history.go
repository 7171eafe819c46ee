package stored

import (
	"maps"
	"slices"

	"starling/node/internal/learner"
	"starling/node/internal/report"
)

// historyPoints bounds each curve of a history.
const historyPoints = 256

// History holds a node's curves from its first round on, in bounded space.
type History struct {
	Rounds        []report.Round       `json:"rounds"` // each the mean of Stride rounds, the last of Filled
	Stride        int                  `json:"stride"`
	Filled        int                  `json:"filled"`
	Evaluations   []report.Evaluation  `json:"evaluations"`
	Steps         []report.Step        `json:"supervised_steps,omitempty"`
	HeldOutLosses []report.HeldOutLoss `json:"heldout_losses,omitempty"`
}

// AddRound extends the curves. When they are full, neighbours are averaged in pairs.
func (h *History) AddRound(r report.Round) {
	if last := len(h.Rounds) - 1; last >= 0 && h.Filled < h.Stride {
		h.Filled++
		h.Rounds[last] = blend(h.Rounds[last], r, 1/float64(h.Filled))
		return
	}
	h.Stride = max(h.Stride, 1)
	if half := len(h.Rounds) / 2; len(h.Rounds) >= historyPoints {
		for i := range half {
			h.Rounds[i] = blend(h.Rounds[2*i], h.Rounds[2*i+1], 0.5)
		}
		h.Rounds, h.Stride = h.Rounds[:half], 2*h.Stride
	}
	h.Rounds, h.Filled = append(h.Rounds, r), 1
}

// AddStep extends the curve of the supervised loss. When it is full, the two neighbours that cover the fewest steps become one.
func (h *History) AddStep(line report.Round) {
	points := append(h.Steps, report.Step{Step: line.SupervisedStep, Steps: 1, Loss: line.Loss})
	if len(points) > historyPoints {
		both := func(i int) int { return points[i-1].Steps + points[i].Steps }
		least := 1
		for i := 2; i < len(points); i++ {
			if both(i) < both(least) {
				least = i
			}
		}
		earlier, later := points[least-1], &points[least]
		later.Steps += earlier.Steps
		later.Loss += (earlier.Loss - later.Loss) * float64(earlier.Steps) / float64(later.Steps)
		points = slices.Delete(points, least-1, least)
	}
	h.Steps = points
}

// AddLoss extends the curve of the held-out loss, or begins it again if the rows are others. When it is full, every second point goes.
func (h *History) AddLoss(point report.HeldOutLoss) {
	var points []report.HeldOutLoss
	for i, earlier := range h.HeldOutLosses {
		if earlier.Tokens == point.Tokens && (len(h.HeldOutLosses) < historyPoints || i%2 == 0) {
			points = append(points, earlier)
		}
	}
	h.HeldOutLosses = append(points, point)
}

// AddGrade extends the held-out curve.
func (h *History) AddGrade(g *learner.Grade) {
	h.addEvaluation(report.Evaluation{Round: g.Round, Time: g.Time, Accuracy: &g.Accuracy, Lenient: &g.Lenient, Tasks: g.Tasks, Reward: g.Reward, Length: g.Length})
}

// addEvaluation adds a point. When the curve is full, the point whose
// neighbours are closest goes; the first and the last never do.
func (h *History) addEvaluation(e report.Evaluation) {
	points := append(h.Evaluations, e)
	if len(points) > historyPoints {
		gap := func(i int) int { return points[i+1].Round - points[i-1].Round }
		closest := 1
		for i := 2; i < len(points)-1; i++ {
			if gap(i) < gap(closest) {
				closest = i
			}
		}
		points = slices.Delete(points, closest, closest+1)
	}
	h.Evaluations = points
}

// blend averages two points, giving the later this share. Totals and counts are the later's.
func blend(earlier, later report.Round, share float64) report.Round {
	mix := func(a, b float64) float64 { return a + (b-a)*share }
	r := later
	// A round with no group of its own has no reward, though its field reads 0.
	mixOwn := mix
	if later.GroupsLocal == 0 {
		r.GroupsLocal, mixOwn = earlier.GroupsLocal, func(a, _ float64) float64 { return a }
	} else if earlier.GroupsLocal == 0 {
		mixOwn = func(_, b float64) float64 { return b }
	}
	r.Reward = mixOwn(earlier.Reward, later.Reward)
	r.RewardStd = mixOwn(earlier.RewardStd, later.RewardStd)
	r.FracRewardZeroStd = mixOwn(earlier.FracRewardZeroStd, later.FracRewardZeroStd)
	r.MeanLength = mixOwn(earlier.MeanLength, later.MeanLength)
	r.ClippedRatio = mixOwn(earlier.ClippedRatio, later.ClippedRatio)
	r.Entropy = mixOwn(earlier.Entropy, later.Entropy)
	r.KL = mix(earlier.KL, later.KL)
	r.Loss = mix(earlier.Loss, later.Loss)
	r.GradNorm = mix(earlier.GradNorm, later.GradNorm)
	r.StepTime = mix(earlier.StepTime, later.StepTime)
	r.GenerateTime = mix(earlier.GenerateTime, later.GenerateTime)
	r.UpdateTime = mix(earlier.UpdateTime, later.UpdateTime)
	r.RewardTime = mix(earlier.RewardTime, later.RewardTime)
	r.RestTime = mix(earlier.RestTime, later.RestTime)
	r.RewardByTask = make(map[string]float64, len(earlier.RewardByTask))
	maps.Copy(r.RewardByTask, earlier.RewardByTask)
	for task, reward := range later.RewardByTask {
		if before, ok := earlier.RewardByTask[task]; ok {
			reward = mix(before, reward)
		}
		r.RewardByTask[task] = reward
	}
	return r
}
