package learner

import (
	"context"
	"errors"
	"slices"

	"starling/node/internal/sample"
	"starling/rollouts/tasks"
)

// A Loss is a mean over the tokens that supervised steps would train on. It has no rows if none was measured.
type Loss struct {
	Loss   float64 `json:"loss"`
	Rows   int     `json:"rows"`
	Tokens int     `json:"tokens"`
}

// HeldOutLoss measures a policy on up to so many held-out rows of each file that no verifier can judge.
func HeldOutLoss(ctx context.Context, e sample.Encoder, set *tasks.Set, split tasks.Split, most int) (l Loss, _ error) {
	const batch = 16
	for _, file := range set.Files() {
		all := file.HeldOutRows(split)
		for rows := range slices.Chunk(all[:min(len(all), most)], batch) {
			var solutions []sample.Encoded
			for _, row := range rows {
				solution, err := EncodeRow(e, file, row)
				if err != nil && !errors.Is(err, sample.ErrUnfit) && !errors.Is(err, ErrWrongSolution) {
					return l, err
				} else if len(solution.Samples) > 0 {
					solutions = append(solutions, solution)
				}
			}
			if len(solutions) == 0 {
				continue
			}
			logProbs, err := e.Policy.Score(ctx, weighted(solutions), 1)
			if err != nil {
				return l, err
			}
			for i, solution := range solutions {
				for _, logProb := range written(solution.Samples[0], logProbs[i][0]) {
					l.Loss, l.Tokens = l.Loss-float64(logProb), l.Tokens+1
				}
			}
			l.Rows += len(solutions)
		}
	}
	l.Loss /= float64(max(l.Tokens, 1))
	return l, nil
}
