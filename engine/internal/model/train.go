package model

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"starling/engine/internal/device"
)

// A Group is a prompt and its completions, with a weight for each completion token.
type Group struct {
	Prompt      []int32
	Completions [][]int32
	Weights     [][]float32
	Drawn       [][]float32 // see device.Ratio; nil for a group or a completion that needs none
}

func (g Group) check() error {
	each := func(tokens []int32, values []float32) bool { return len(tokens) == len(values) }
	eachOrNone := func(tokens []int32, values []float32) bool { return values == nil || each(tokens, values) }
	switch {
	case !slices.EqualFunc(g.Completions, g.Weights, each):
		return errors.New("one weight for each completion token")
	case g.Drawn != nil && !slices.EqualFunc(g.Completions, g.Drawn, eachOrNone):
		return errors.New("one drawn log-probability for each token of a completion, or none")
	}
	return nil
}

// Score returns the log-probability of each token, by group and completion.
func (m *Model) Score(ctx context.Context, groups []Group, temperature float32) ([][][]float32, error) {
	b, err := m.newBatch(groups, false)
	if err != nil {
		return nil, err
	}
	logProbs, err := m.runBatch(ctx, b, temperature, false)
	if err != nil {
		return nil, err
	}
	scores := make([][][]float32, len(groups))
	for g, group := range groups {
		scores[g] = make([][]float32, len(group.Completions))
		for c, completion := range group.Completions {
			scores[g][c] = append([]float32{}, logProbs[b.offsets[g][c]:][:len(completion)]...)
		}
	}
	return scores, nil
}

// Gradient computes the gradient of loss = −Σ weight·ratio·logprob, the ratio held constant, for Descend to
// follow. It also reports how many completion tokens it ran.
func (m *Model) Gradient(ctx context.Context, groups []Group, temperature float32) (loss float64, tokens int, err error) {
	b, err := m.newBatch(groups, true)
	if err != nil {
		return 0, 0, err
	}
	if m.dirty {
		for _, p := range m.trained() {
			m.device.Zero(p.Grad)
		}
	}
	m.dirty = len(b.branches) > 0
	logProbs, err := m.runBatch(ctx, b, temperature, true)
	for i, logProb := range logProbs {
		loss -= float64(b.weights[i]) * device.Ratio(float64(logProb), float64(b.drawn[i])) * float64(logProb)
	}
	return loss, len(logProbs), err
}

// Where LoRA has a scale s, an adapter's Out holds s·B. B's gradient is then s times Out's, and a step of B moves
// Out s times as far. So only the next two need to know of it.

// GradientNorm is the length of the whole gradient.
func (m *Model) GradientNorm(adapterScale float64) float64 {
	squares := func(counts func(*Parameter) bool) float64 {
		m.device.Zero(m.total)
		for _, p := range m.trained() {
			if counts(p) {
				m.device.SumSquares(m.total, p.Grad)
			}
		}
		return float64(device.DownloadFloats(m.device, m.total)[0])
	}
	if adapterScale == 1 {
		return math.Sqrt(squares(func(*Parameter) bool { return true }))
	}
	in := squares(func(p *Parameter) bool { return p.Role != AdapterOut })
	return math.Sqrt(in + adapterScale*adapterScale*squares(func(p *Parameter) bool { return p.Role == AdapterOut }))
}

// Descend takes an AdamW step along the gradient, multiplied by scale. Call MakeWay first.
func (m *Model) Descend(rate, scale, adapterScale float64) {
	m.steps++
	for _, p := range m.trained() {
		s := 1.0
		if p.Role == AdapterOut {
			s = adapterScale
		}
		m.device.AdamW(p.Parameter, device.Step{
			Number: m.steps, Rate: float32(s * rate), Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8, GradScale: float32(s * scale),
		})
	}
	m.dirty = false
}

func (m *Model) trained() []*Parameter {
	return slices.DeleteFunc(slices.Clone(m.Parameters), func(p *Parameter) bool { return !p.Grad.Present() })
}

// A batch is the completions that have to be run: short answers often repeat,
// and a repeat only adds its weights to the first.
type batch struct {
	branches []branch
	weights  []float32 // for each token of each branch's completions, in order
	drawn    []float32 // likewise
	offsets  [][]int   // where each group's completions start among those tokens
}

func (m *Model) newBatch(groups []Group, weighted bool) (batch, error) {
	b := batch{offsets: make([][]int, len(groups))}
	for g, group := range groups {
		if err := group.check(); weighted && err != nil {
			return b, fmt.Errorf("group %d needs %w", g, err)
		}
		b.offsets[g] = make([]int, len(group.Completions))
		distinct, seen := branch{prompt: group.Prompt}, map[string]int{}
		for c, completion := range group.Completions {
			if len(completion) == 0 || weighted && !slices.ContainsFunc(group.Weights[c], func(w float32) bool { return w != 0 }) {
				continue
			}
			if err := m.check(group.Prompt, completion, len(completion)); err != nil {
				return b, err
			}
			drawn := slices.Repeat([]float32{float32(math.NaN())}, len(completion))
			if weighted && group.Drawn != nil {
				copy(drawn, group.Drawn[c])
			}
			key := string(device.Bytes(completion)) + string(device.Bytes(drawn))
			if _, ok := seen[key]; !ok {
				seen[key] = len(b.weights)
				distinct.completions = append(distinct.completions, completion)
				b.weights = append(b.weights, make([]float32, len(completion))...)
				b.drawn = append(b.drawn, drawn...)
			}
			b.offsets[g][c] = seen[key]
			for i := 0; weighted && i < len(completion); i++ {
				b.weights[seen[key]+i] += group.Weights[c][i]
			}
		}
		if len(distinct.completions) > 0 {
			b.branches = append(b.branches, distinct)
		}
	}
	return b, nil
}

// runBatch returns the log-probability of each of the batch's tokens and, if it learns, adds to the gradient.
func (m *Model) runBatch(ctx context.Context, b batch, temperature float32, learn bool) ([]float32, error) {
	var prompts [][]int32
	for _, branch := range b.branches {
		prompts = append(prompts, branch.prompt)
	}
	prefix, done := sharedPrefix(prompts), 0
	logProbs := make([]float32, len(b.weights))
	for _, branches := range cut(prefix, b.branches, m.plan.PieceTokens, m.piecePrompts()) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		p := pack(prefix, branches)
		work, err := m.reservePass(len(p.tokens), learn)
		if err != nil {
			return nil, err
		}
		end := done + len(p.targets)
		m.runPiece(p, work, logProbs[done:end], b.weights[done:end], b.drawn[done:end], temperature)
		done = end
	}
	return logProbs, nil
}
