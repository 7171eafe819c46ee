package model

import (
	"math"
	"slices"

	"starling/engine/internal/device"
)

type stepTensors struct {
	*activations
	inputs, results           device.Tensor // I32 [·, 1]: all that a step uploads, and all that it downloads
	draws                     device.Tensor
	logits, sampled, logProbs device.Tensor
}

// placeResults comes first in a step and in a prefill, so that a step finds those of the last one.
func (m *Model) placeResults(a *arena) device.Tensor {
	return a.matrix(device.I32, 2*m.largestBatch(), 1)
}

func (m *Model) placeStep(a *arena, rows int, cache []memory) stepTensors {
	t := stepTensors{
		results:     m.placeResults(a),
		inputs:      a.matrix(device.I32, rows*(4+device.SequenceFields+device.RunFields), 1),
		activations: m.placeActivations(a, rows, keepNothing, cache),
		logits:      a.matrix(device.F32, rows, m.Vocabulary),
	}
	rest := t.results
	next := func(kind device.Type, cols int) device.Tensor {
		part := device.Tensor{Addr: rest.Addr, Type: kind, Rows: rows, Cols: cols}
		rest = rest.Slice(part.Len(), rest.Rows)
		return part
	}
	t.sampled, t.logProbs = next(device.I32, 1), next(device.F32, 1)
	rest = t.inputs
	t.tokens, t.positions, t.slots, t.draws = next(device.I32, 1), next(device.I32, 1), next(device.I32, 1), next(device.F32, 1)
	t.sequences = next(device.I32, device.SequenceFields)
	if m.recurrent {
		t.levels = []device.Tensor{next(device.I32, device.RunFields)}
	}
	return t
}

// stepInputs are the host's side of stepTensors.inputs.
type stepInputs struct {
	tokens, positions, slots []int32
	draws                    []float32
	sequences                []device.Sequence
	runs                     []device.Run
}

func inputsFor(rows int) stepInputs {
	return stepInputs{
		tokens: make([]int32, 0, rows), positions: make([]int32, 0, rows), slots: make([]int32, 0, rows),
		draws: make([]float32, 0, rows), sequences: make([]device.Sequence, 0, rows), runs: make([]device.Run, 0, rows),
	}
}

// add appends a row that gives a sequence a token, after so many of its own.
func (in *stepInputs) add(seq *sequence, token, after int32) {
	f, own := seq.family, device.Span{Start: seq.own.Start, Len: after + 1}
	in.append(token, int32(len(f.Tokens)-1)+after, own.Start+after, seq.state,
		uniform(mix(mix(f.Seed, uint64(seq.number)), uint64(after))), device.Sequence{Prefix: f.prefix, Prompt: f.stem, Own: own})
}

// pad fills a batch with rows that have no cache and no state.
func (in *stepInputs) pad(rows int) {
	for len(in.tokens) < rows {
		in.append(0, 0, -1, -1, 0, device.Sequence{})
	}
}

func (in *stepInputs) append(token, position, slot, state int32, draw float32, reads device.Sequence) {
	row := int32(len(in.tokens))
	in.tokens, in.positions, in.slots = append(in.tokens, token), append(in.positions, position), append(in.slots, slot)
	in.draws, in.sequences = append(in.draws, draw), append(in.sequences, reads)
	in.runs = append(in.runs, device.Run{Start: row, End: row + 1, From: state, To: state})
}

func (in *stepInputs) bytes() []byte {
	return slices.Concat(device.Bytes(in.tokens), device.Bytes(in.positions), device.Bytes(in.slots),
		device.Bytes(in.draws), device.Bytes(in.sequences), device.Bytes(in.runs))
}

// largestBatch is the most rows that a decode step has room for.
func (m *Model) largestBatch() int {
	sizes := m.device.Info().DecodeBatches
	if len(sizes) == 0 {
		return m.plan.LogitRows
	}
	above, _ := slices.BinarySearch(sizes, m.plan.LogitRows+1)
	return sizes[max(above-1, 0)]
}

func (m *Model) paddedBatch(rows int) int {
	sizes := m.device.Info().DecodeBatches
	if i, _ := slices.BinarySearch(sizes, rows); i < len(sizes) {
		return sizes[i]
	}
	return rows
}

// stepKey holds all that a decode step's operations depend on, apart from what is uploaded.
type stepKey struct {
	model           *Model
	rows, cacheRows int
}

// A flight is a decode step that has been queued.
type flight struct {
	rows    map[*sequence]int32
	results []int32 // once waited for: each row's token, then the bits of each one's log-probability
	wait    func()
}

// row finds a sequence in a step, which may be nil.
func (f *flight) row(seq *sequence) (row int32, found bool) {
	if f != nil {
		row, found = f.rows[seq]
	}
	return row, found
}

// decode samples a token for each of the leading sequences. If the device has failed, the first is negative.
//
// So that a card never waits for the host, the next step is queued before this one is read. A sequence
// that turns out to have ended then takes one step in vain, and one that has just joined is a step late.
func (g *Generation) decode() (tokens []int32, logProbs []float32) {
	step := g.ahead
	if _, found := step.row(g.running[0]); !found {
		step = g.queueStep(nil)
	}
	g.ahead = nil
	if g.runsAhead() {
		g.ahead = g.queueStep(step)
	}
	step.wait()
	tokens, logProbs = make([]int32, 0, len(step.rows)), make([]float32, 0, len(step.rows))
	for _, seq := range g.running {
		if row, found := step.row(seq); found {
			bits := step.results[len(step.results)/2:][row]
			tokens, logProbs = append(tokens, step.results[row]), append(logProbs, math.Float32frombits(uint32(bits)))
		}
	}
	return tokens, logProbs
}

// runsAhead is false while a request shapes its logits, which it does by the tokens that it has taken.
// It is false too for one that pauses, whose state a step in vain would move on.
func (g *Generation) runsAhead() bool {
	inStep := func(seq *sequence) bool { return seq.family.Shape != nil || seq.family.Pauses }
	return g.device.Info().Queued && !slices.ContainsFunc(g.running, inStep)
}

// queueStep follows a step that is unread, or nil. It returns nil if every sequence reaches its limit in that one.
func (g *Generation) queueStep(unread *flight) *flight {
	in, batch := inputsFor(len(g.running)), make([]*sequence, 0, len(g.running))
	step := &flight{rows: make(map[*sequence]int32, len(g.running))}
	for _, seq := range g.running {
		token, after := seq.last, seq.own.Len
		if row, found := unread.row(seq); found {
			token, after = ^row, after+1 // Feed looks it up
		}
		if int(after) < seq.family.limit {
			step.rows[seq], batch = int32(len(batch)), append(batch, seq)
			in.add(seq, token, after)
		}
	}
	if len(batch) == 0 {
		return nil
	}
	rows := g.paddedBatch(len(batch))
	in.pad(rows)

	if g.step.logits.Rows != rows {
		a := g.rest
		g.step = g.placeStep(&a, rows, g.cache)
	}
	d, t := g.device, g.step
	d.Upload(t.inputs, in.bytes())
	d.Replay(stepKey{g.Model, rows, g.rows}, func() {
		d.Feed(t.tokens, t.results)
		g.forwardFused(t.activations)
		d.Linear(t.logits, t.normed, g.head.Value, none, false)
	})
	g.sample(t, batch)
	step.results = slices.Repeat([]int32{-1}, 2*rows)
	step.wait = d.StartDownload(device.Bytes(step.results), t.results.Slice(0, 2*rows))
	return step
}

// sample draws on the device, in one call for each run of rows with the same temperature.
// Only the logits that a request asks to shape pass through the host.
func (g *Generation) sample(t stepTensors, batch []*sequence) {
	d := g.device
	for row, seq := range batch {
		if shape := seq.family.Shape; shape != nil {
			onDevice, logits := t.logits.Slice(row, row+1), g.logits.floats(g.Vocabulary)
			d.Download(device.Bytes(logits), onDevice)
			shape(seq.number, logits)
			d.Upload(onDevice, device.Bytes(logits))
		}
	}
	for from, to := 0, 0; from < len(batch); from = to {
		temperature := batch[from].family.Temperature
		to += leading(batch[from:], func(seq *sequence) bool { return seq.family.Temperature == temperature })
		if to == len(batch) {
			to = t.logits.Rows // with the padding
		}
		d.Sample(t.sampled.Slice(from, to), t.logProbs.Slice(from, to), t.logits.Slice(from, to), t.draws.Slice(from, to), temperature)
	}
}
