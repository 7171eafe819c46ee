package engine

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"starling/engine/internal/model"
)

// A Group is a prompt and its completions. The prompt is computed once for all
// of them, and so is a completion that repeats.
type Group struct {
	Prompt      []int32
	Completions [][]int32
	Weights     [][]float32 // for Update: one for each completion token
	// Drawn, for Update, holds the log-probabilities of tokens that other weights drew: earlier or rounded ones.
	// Such a token's weight is multiplied by its probability now over that, but by 2 at most. A group's or a
	// completion's may be nil, and a token's NaN, for no such correction.
	Drawn [][]float32
}

// Step holds the settings of one update.
type Step struct {
	Rate        float64
	Temperature float64 // that the completions were sampled at; zero counts as 1
	// LoRAAlpha makes adapters learn as PEFT's do with this lora_alpha; zero counts as their rank.
	// Its scale is folded into them, so they are saved and exported alike whatever it is.
	LoRAAlpha float64
}

// Report tells what an update did.
type Report struct {
	Loss     float64
	GradNorm float64 // before clipping
	Tokens   int     // completion tokens that were run
	Stepped  bool    // false if there was nothing to learn from
}

const largestGradNorm = 1

// Score returns each completion token's log-probability at a temperature, by
// group and completion. A temperature of zero counts as 1.
func (p *Policy) Score(ctx context.Context, groups []Group, temperature float64) (scores [][][]float32, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	err = p.retry(func() (err error) {
		scores, err = p.model.Score(ctx, modelGroups(groups), scoringTemperature(temperature))
		return err
	})
	return scores, err
}

// Update takes one AdamW step, without weight decay, on −Σ weight·logprob, its
// gradient clipped to a norm of 1. Completions whose weights are all zero are not
// run. When it is cancelled, or has nothing to learn from, the weights stay as they were.
func (p *Policy) Update(ctx context.Context, groups []Group, s Step) (Report, error) {
	if p.info.Plan.Frozen {
		return Report{}, errors.New("the policy was loaded frozen, and cannot be updated")
	}
	if !(s.Rate >= 0) || math.IsInf(s.Rate, 0) {
		return Report{}, fmt.Errorf("the learning rate is %g, and must be zero or more", s.Rate)
	}
	adapterScale := 1.0
	if rank := p.info.Plan.LoRARank; rank > 0 && s.LoRAAlpha > 0 {
		adapterScale = s.LoRAAlpha / float64(rank)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var r Report
	err := p.retry(func() (err error) {
		r.Loss, r.Tokens, err = p.model.Gradient(ctx, modelGroups(groups), scoringTemperature(s.Temperature))
		if err == nil && r.Tokens > 0 {
			r.GradNorm = p.model.GradientNorm(adapterScale)
		}
		return err
	})
	switch {
	case err != nil || r.GradNorm == 0:
		return r, err
	case math.IsNaN(r.GradNorm) || math.IsInf(r.GradNorm, 0):
		return r, fmt.Errorf("%w; the step was skipped", ErrNotFinite)
	}
	err = p.runLocked(func() error {
		if began := time.Now(); p.model.MakeWay(p.roomForCopies) {
			p.log.Debug("made way for an unfinished save", "seconds", time.Since(began).Seconds())
		}
		p.model.Descend(s.Rate, min(1, largestGradNorm/(r.GradNorm+1e-6)), adapterScale)
		return nil
	})
	r.Stepped = err == nil
	return r, err
}

func scoringTemperature(temperature float64) float32 {
	if temperature > 0 {
		return float32(temperature)
	}
	return 1
}

func modelGroups(groups []Group) []model.Group {
	converted := make([]model.Group, len(groups))
	for i, group := range groups {
		converted[i] = model.Group(group)
	}
	return converted
}
