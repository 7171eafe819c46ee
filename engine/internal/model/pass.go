package model

import "starling/engine/internal/device"

// A pass is the working memory for scoring one piece, or for learning from it.
type pass struct {
	*activations
	indexes                           pieceIndexes
	targets, weights, drawn, logProbs device.Tensor // [T, 1]
	logits, dLogits                   device.Tensor // F32 and op [LogitRows, V]
}

func (m *Model) placePass(a *arena, tokens int, keep keeping) pass {
	p := pass{
		logits:  a.matrix(device.F32, min(tokens, m.plan.LogitRows), m.Vocabulary),
		indexes: m.placeIndexes(a, tokens, 1+m.piecePrompts()),
		targets: a.matrix(device.I32, tokens, 1), weights: a.matrix(device.F32, tokens, 1), logProbs: a.matrix(device.F32, tokens, 1),
		drawn: a.matrix(device.F32, tokens, 1), activations: m.placeActivations(a, tokens, keep, nil),
	}
	if keep != keepNothing {
		p.dLogits = a.matrix(m.operand, p.logits.Rows, m.Vocabulary)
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
func (m *Model) runPiece(p piece, work pass, logProbs, weights, drawn []float32, temperature float32) {
	d, learn := m.device, work.keep != keepNothing
	count := len(p.targets)
	first := len(p.tokens) - count
	p.upload(d, work.activations, work.indexes)
	d.Upload(work.targets.Slice(0, count), device.Bytes(p.targets))
	d.Upload(work.weights.Slice(0, count), device.Bytes(weights))
	d.Upload(work.drawn.Slice(0, count), device.Bytes(drawn))
	m.forward(work.activations)

	if learn {
		d.Zero(work.dDelta)
	}
	chunks := roundUp(count, work.logits.Rows) / work.logits.Rows
	for chunk := range chunks {
		from, to := count*chunk/chunks, count*(chunk+1)/chunks
		normed, logits, dLogits := work.normed.Slice(first+from, first+to), work.logits.Slice(0, to-from), work.dLogits.Slice(0, to-from)
		d.Linear(logits, normed, m.head.Value, none, false)
		d.LogProbs(work.logProbs.Slice(from, to), dLogits, logits,
			work.targets.Slice(from, to), work.weights.Slice(from, to), work.drawn.Slice(from, to), temperature)
		if !learn {
			continue
		}
		if m.head.Grad.Present() {
			d.LinearBackwardWeight(m.head.Grad, none, dLogits, normed)
		}
		d.LinearBackwardInput(work.dDelta.Slice(first+from, first+to), dLogits, m.head.Value, false)
	}
	if learn {
		m.backward(work.activations)
	}
	d.Download(device.Bytes(logProbs), work.logProbs.Slice(0, count))
}

// Logits shows the logits from which each token but the first is predicted, in order.
func (m *Model) Logits(tokens []int32, see func(position int, logits []float32)) error {
	if err := m.check(tokens, nil, 0); err != nil || len(tokens) == 1 {
		return err
	}
	p := pack(0, []branch{{prompt: tokens[:1], completions: [][]int32{tokens[1:]}}})
	work, err := m.reservePass(len(p.tokens), false)
	if err != nil {
		return err
	}
	p.upload(m.device, work.activations, work.indexes)
	m.forward(work.activations)
	var host staging
	for from := 0; from < len(p.targets); from += work.logits.Rows {
		to := min(from+work.logits.Rows, len(p.targets))
		m.device.Linear(work.logits.Slice(0, to-from), work.normed.Slice(from, to), m.head.Value, none, false)
		for row := range to - from {
			logits := host.floats(m.Vocabulary)
			m.device.Download(device.Bytes(logits), work.logits.Slice(row, row+1))
			see(1+from+row, logits)
		}
	}
	return nil
}
