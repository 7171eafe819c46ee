package model

import (
	"context"
	"errors"

	"starling/engine/internal/device"
)

// A Prompt asks for some completions.
type Prompt struct {
	Tokens      []int32
	Completions int
	Seed        uint64
}

// Sampling says how completions are drawn.
type Sampling struct {
	MaxTokens   int
	Temperature float32
	// Take receives each token in turn, and reports whether it ends its completion.
	Take func(prompt, completion int, token int32, logProb float32) bool
}

// generation is the working memory of one call of Generate: the cache, and
// after it the tensors of a decode step or of a prefill, which take turns.
type generation struct {
	*Model
	scheduler
	keys, values []device.Tensor // by layer
	rest         arena
}

// Generate samples completions, each until it ends, reaches MaxTokens or fills the context.
func (m *Model) Generate(ctx context.Context, prompts []Prompt, s Sampling) error {
	g, err := m.newGeneration(prompts, s.MaxTokens)
	if err != nil {
		return err
	}
	for len(g.waiting)+len(g.running) > 0 {
		for _, families := range g.prefillPieces(g.admit()) {
			if err := ctx.Err(); err != nil {
				return err
			}
			g.prefill(families)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		tokens, logProbs := g.decode(prompts, s.Temperature)
		if tokens[0] < 0 {
			return errors.New("the device failed while decoding") // Run has the cause
		}
		g.advance(tokens, func(row int, seq *sequence) bool {
			return s.Take(seq.family.prompt, seq.number, tokens[row], logProbs[row])
		})
	}
	return nil
}

func (m *Model) newGeneration(prompts []Prompt, maxTokens int) (*generation, error) {
	var all [][]int32
	for _, p := range prompts {
		if err := m.check(p.Tokens, nil, 1); err != nil {
			return nil, err
		}
		all = append(all, p.Tokens)
	}
	limit := func(prompt []int32) int { return min(maxTokens, m.plan.Longest-len(prompt)) }
	prefix, longest, fewestRows := sharedPrefix(all), m.plan.PieceTokens, 0
	for _, prompt := range all {
		longest = max(longest, len(prompt))
		fewestRows = max(fewestRows, blocks(prefix)+cacheRows(prefix, len(prompt), 1, limit(prompt)))
	}
	if err := m.reserve(m.generationBytes(longest, fewestRows)); err != nil {
		return nil, err
	}

	// The cache takes all that is left, so that its addresses, and the steps recorded with them, last from round to round.
	rows, room := fewestRows, m.workBytes-m.generationBytes(longest, 0)
	for step := 1 << 24; step >= device.CacheBlock; step /= 2 {
		if m.cacheBytes(rows+step) <= room {
			rows += step
		}
	}
	g := &generation{Model: m, rest: *m.workspace()}
	g.scheduler = scheduler{prefix: device.Span{Len: int32(prefix)}, rows: rows, batch: m.largestBatch()}
	for range m.Layers {
		g.keys, g.values = append(g.keys, g.rest.place(m.cacheShape(rows))), append(g.values, g.rest.place(m.cacheShape(rows)))
	}
	for i, p := range prompts {
		g.enqueue(i, p.Tokens, p.Completions, limit(p.Tokens))
	}
	return g, nil
}

func (m *Model) cacheShape(rows int) device.Tensor {
	return device.Tensor{Type: m.operand, Layout: device.Cache, Rows: rows, Cols: m.Heads.KV * m.Heads.Size}
}

func (m *Model) cacheBytes(rows int) int64 {
	return 2 * int64(m.Layers) * roundUp(m.device.Size(m.cacheShape(rows)), device.Alignment)
}

func (m *Model) generationBytes(prefillTokens, cacheRows int) int64 {
	prefill, decode := measuring(m.device), measuring(m.device)
	m.placePrefill(prefill, prefillTokens)
	m.placeStep(decode, m.largestBatch())
	return m.cacheBytes(cacheRows) + max(prefill.used, decode.used)
}

type prefillTensors struct {
	*activations
	segments, slots device.Tensor
}

func (m *Model) placePrefill(a *arena, tokens int) prefillTensors {
	return prefillTensors{m.placeActivations(a, tokens, keepNothing), a.matrix(device.I32, tokens, device.SegmentFields), a.matrix(device.I32, tokens, 1)}
}

// prefillPieces deals newly admitted families into pieces.
func (g *generation) prefillPieces(families []*family) (pieces [][]*family) {
	for _, piece := range cut(int(g.prefix.Len), stems(families), g.plan.PieceTokens) {
		pieces, families = append(pieces, families[:len(piece)]), families[len(piece):]
	}
	return pieces
}

func stems(families []*family) (branches []branch) {
	for _, f := range families {
		branches = append(branches, branch{prompt: f.tokens})
	}
	return branches
}

// prefill computes the families' prompts into the cache.
func (g *generation) prefill(families []*family) {
	p := pack(int(g.prefix.Len), stems(families))
	if len(p.tokens) == 0 {
		return
	}
	slots := appendRows(nil, g.prefix)
	for _, f := range families {
		slots = appendRows(slots, f.stem)
	}
	d, a := g.device, g.rest
	t := g.placePrefill(&a, len(p.tokens))
	attend := g.attendWithin(p.upload(d, t.activations, t.segments))
	d.Upload(t.slots, device.Bytes(slots))
	g.forward(t.activations, func(layer int, b *blockActivations) {
		d.Remember(g.keys[layer], g.values[layer], b.qkv, t.slots, g.Heads)
		attend(layer, b)
	})
}

func appendRows(rows []int32, span device.Span) []int32 {
	for i := range span.Len {
		rows = append(rows, span.Start+i)
	}
	return rows
}
