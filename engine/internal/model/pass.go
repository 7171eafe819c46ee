package model

import "starling/engine/internal/device"

// A pass is the working memory for scoring one piece, or for learning from it.
type pass struct {
	*activations
	gradients                  gradients
	segments                   device.Tensor
	targets, weights, logProbs device.Tensor // [T, 1]
	logits                     device.Tensor // F32 [LogitRows, V]
}

func (m *Model) placePass(a *arena, tokens int, keep keeping) pass {
	p := pass{
		logits:   a.matrix(device.F32, min(tokens, m.plan.LogitRows), m.Vocabulary),
		segments: a.matrix(device.I32, tokens, device.SegmentFields),
		targets:  a.matrix(device.I32, tokens, 1), weights: a.matrix(device.F32, tokens, 1), logProbs: a.matrix(device.F32, tokens, 1),
		activations: m.placeActivations(a, tokens, keep),
	}
	if keep != keepNothing {
		p.gradients = m.placeGradients(a, p.activations, p.logits)
	}
	return p
}

func (m *Model) passBytes(tokens int, keep keeping) int64 {
	a := measuring(m.device)
	m.placePass(a, tokens, keep)
	return a.used
}

// reservePass keeps a piece's activations if they fit. The gradient is the same either way.
func (m *Model) reservePass(tokens int, learn bool) (pass, error) {
	keep := keepNothing
	if learn {
		if keep = keepAll; m.passBytes(tokens, keepAll) > max(m.workBytes, m.plan.WorkBytes) {
			keep = keepInputs
		}
	}
	if err := m.reserve(m.passBytes(tokens, keep)); err != nil {
		return pass{}, err
	}
	return m.placePass(m.workspace(), tokens, keep), nil
}

// runPiece fills logProbs and, if the pass keeps anything, adds to the gradient.
// Logits are made a few rows at a time and turned at once into their gradient.
func (m *Model) runPiece(p piece, work pass, logProbs, weights []float32, temperature float32) {
	d, g, learn := m.device, work.gradients, work.keep != keepNothing
	count := len(p.targets)
	first := len(p.tokens) - count
	segments := p.upload(d, work.activations, work.segments)
	d.Upload(work.targets.Slice(0, count), device.Bytes(p.targets))
	d.Upload(work.weights.Slice(0, count), device.Bytes(weights))
	m.forward(work.activations, m.attendWithin(segments))

	if learn {
		d.Zero(g.delta)
	}
	chunks := roundUp(count, work.logits.Rows) / work.logits.Rows
	for chunk := range chunks {
		from, to := count*chunk/chunks, count*(chunk+1)/chunks
		normed, logits, dLogits := work.normed.Slice(first+from, first+to), work.logits.Slice(0, to-from), g.logits.Slice(0, to-from)
		d.Linear(logits, normed, m.head.Value, none, false)
		d.LogProbs(work.logProbs.Slice(from, to), dLogits, logits, work.targets.Slice(from, to), work.weights.Slice(from, to), temperature)
		if !learn {
			continue
		}
		if m.head.Grad.Present() {
			d.LinearBackwardWeight(m.head.Grad, none, dLogits, normed)
		}
		d.LinearBackwardInput(g.delta.Slice(first+from, first+to), dLogits, m.head.Value, false)
	}
	if learn {
		m.backward(work.activations, g, segments)
	}
	d.Download(device.Bytes(logProbs), work.logProbs.Slice(0, count))
}
