package model

import (
	"context"
	"errors"
	"slices"

	"starling/engine/internal/device"
)

// A Request asks for some completions of a prompt, each until it ends, reaches MaxTokens or fills the context.
type Request struct {
	Tokens      []int32
	Completions int
	Seed        uint64
	MaxTokens   int
	Temperature float32
	// Resume, unless nil, lists the only completions to run. Each has room for another token.
	Resume []Begun
	// Shape, unless nil, sees the logits before each draw, and may change them.
	Shape func(completion int, logits []float32)
	// Take receives each token in turn, and reports whether it ends its completion.
	Take func(completion int, token int32, logProb float32) bool
	// Pauses keeps a completion that has ended, until [Generation.Continue] or End is called for it.
	Pauses bool
}

// Begun is a completion that an earlier generation left unfinished.
type Begun struct {
	Number int
	Tokens []int32
}

func (r *Request) starts() []Begun {
	if r.Resume != nil {
		return r.Resume
	}
	fresh := make([]Begun, max(r.Completions, 0))
	for i := range fresh {
		fresh[i].Number = i
	}
	return fresh
}

// Manner is how a generation runs.
type Manner struct {
	Batch   int  // the most sequences in a step; zero for as many as fit
	Rounded bool // from an 8-bit copy of the weights, if the plan has room for one
	// Reuse computes the prefix only once, and lets later prompts read from the cache as much as they share of it.
	// Their rounding then depends on what came before them, so it is not for training.
	Reuse bool
}

// A Generation is a batch that requests join and leave. It holds the model's working memory: the cache,
// and after it the tensors of a decode step or of a prefill, which take turns. Any other use of the model ends it.
type Generation struct {
	*Model
	scheduler
	shared  []int32 // the prefix's tokens
	reuses  bool    // see Manner.Reuse
	ready   bool    // it does, and the prefix is in the cache
	missed  streak
	longest int // of the prompts that a prefill has room for
	logits  staging

	cache []memory // by branch
	rest  arena
	step  stepTensors // the latest, which the next step can use again if it has as many rows
	ahead *flight     // a step that was queued before its turn
}

// Idle reports whether every request has ended.
func (g *Generation) Idle() bool { return len(g.waiting)+len(g.running)+len(g.paused) == 0 }

// Step starts the requests that there is room for, and gives every running completion one more token.
func (g *Generation) Step(ctx context.Context) error {
	for admitted := g.admit(); len(admitted) > 0; {
		n := len(admitted)
		if g.reuses && !g.ready && g.continues(admitted[0]) { // it leaves the prefix in the cache for the others
			n = 1
		}
		if err := g.compute(ctx, admitted[:n]); err != nil {
			return err
		}
		admitted = admitted[n:]
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if g.stalled = len(g.running) == 0; g.stalled {
		return nil
	}
	g.feed()
	tokens, logProbs := g.decode()
	if tokens[0] < 0 {
		return errors.New("the device failed while decoding") // Run has the cause
	}
	g.advance(tokens, func(row int, seq *sequence) bool { return seq.family.Take(seq.number, tokens[row], logProbs[row]) })
	return nil
}

// compute puts the prompts of some families in the cache.
func (g *Generation) compute(ctx context.Context, families []*family) error {
	var fresh, continued []*family
	for _, f := range families {
		if g.ready && g.continues(f) {
			continued = append(continued, f)
		} else {
			fresh = append(fresh, f)
		}
	}
	for _, kin := range g.prefillPieces(fresh) {
		if err := ctx.Err(); err != nil {
			return err
		}
		g.prefill(kin)
		g.ready = g.ready || g.reuses && kin[0][0].family.prefix.Len > 0
	}
	g.feedStems(continued)
	return nil
}

// Add queues another request, unless it needs more memory than Begin set aside, or the model cannot read it,
// or a new generation would have a more useful prefix.
func (g *Generation) Add(r *Request) bool {
	missed := g.missedWith(r)
	if missed.prompts > mostMisses {
		return false
	}
	var prefix device.Span
	if shared := len(g.shared); len(r.Tokens) > shared && slices.Equal(r.Tokens[:shared], g.shared) {
		prefix = g.prefix
	}
	if cached := g.Cached(r); cached > 0 {
		prefix = device.Span{Len: int32(cached)}
	}
	rows := blocks(int(g.prefix.Len)) + cacheRows(int(prefix.Len), len(r.Tokens), 1, g.limit(r))
	fits := len(r.Tokens) <= g.longest && rows <= g.rows && g.check(r.Tokens, nil, 1) == nil
	if fits {
		g.enqueue(r, prefix, g.limit(r))
		g.missed = missed
	}
	return fits
}

func (m *Model) limit(r *Request) int { return min(r.MaxTokens, m.plan.Longest-len(r.Tokens)) }

// Begin makes room for these requests, and queues them.
func (m *Model) Begin(requests []*Request, manner Manner) (*Generation, error) {
	var all [][]int32
	for _, r := range requests {
		if err := m.check(r.Tokens, nil, 1); err != nil {
			return nil, err
		}
		all = append(all, r.Tokens)
	}
	prefix, longest, fewestRows := sharedPrefix(all), m.plan.PieceTokens, 0
	reuses := manner.Reuse && !m.recurrent // a recurrent layer's state cannot be cut back to part of the prefix
	if reuses && len(all) == 1 {           // those to come may share any of it
		prefix = len(all[0]) - 1
	}
	for _, r := range requests {
		longest = max(longest, len(r.Tokens))
		for _, b := range r.Resume {
			if err := m.check(r.Tokens, b.Tokens, len(b.Tokens)+1); err != nil {
				return nil, err
			}
			longest = max(longest, len(r.Tokens)+len(b.Tokens))
		}
		fewestRows = max(fewestRows, blocks(prefix)+cacheRows(prefix, len(r.Tokens), 1, m.limit(r)))
	}
	// A sequence that the plan did not foresee may need the copy's room.
	manner.Rounded = manner.Rounded && m.plan.Rounded && m.generationBytes(Manner{Rounded: true}, longest, fewestRows) <= m.plan.WorkBytes
	if err := m.reserve(m.generationBytes(manner, longest, fewestRows)); err != nil {
		return nil, err
	}
	rest, room := m.workspace(), m.workBytes-m.generationBytes(manner, longest, 0)
	m, prepare := m.in(manner, rest)
	prepare()

	// The cache takes all that is left, so that its addresses, and the steps recorded with them, last from round to round.
	rows, room := fewestRows, room+m.cacheBytes(0)
	for step := 1 << 24; step >= device.CacheBlock; step /= 2 {
		if m.cacheBytes(rows+step) <= room {
			rows += step
		}
	}
	g := &Generation{Model: m, reuses: reuses, longest: longest, rest: *rest}
	g.scheduler = scheduler{prefix: device.Span{Len: int32(prefix)}, rows: rows, batch: min(m.largestBatch(), m.plan.Sequences)}
	if manner.Batch > 0 {
		g.batch = min(g.batch, manner.Batch)
	}
	g.cache = m.placeCache(&g.rest, rows)
	for _, r := range requests {
		g.shared = r.Tokens[:prefix]
		g.enqueue(r, g.prefix, m.limit(r))
	}
	return g, nil
}

// placeCache gives each branch rows of keys and values, or a slot of state for the prefix and each sequence.
func (m *Model) placeCache(a *arena, rows int) []memory {
	cache := make([]memory, len(m.branches))
	for i, w := range m.branches {
		cache[i].states = placeStates(a, 1+m.plan.Sequences, w.shape.states)
		if shape := (device.Tensor{Type: m.cached, Layout: device.Cache, Rows: rows, Cols: w.shape.cached}); shape.Cols > 0 {
			cache[i].keys, cache[i].values = a.place(shape), a.place(shape)
		}
	}
	return cache
}

func (m *Model) cacheBytes(rows int) int64 {
	a := measuring(m.device)
	m.placeCache(a, rows)
	return a.used
}

func (m *Model) generationBytes(manner Manner, prefillTokens, cacheRows int) int64 {
	all, prefill, decode := measuring(m.device), measuring(m.device), measuring(m.device)
	m, _ = m.in(manner, all)
	cache := m.placeCache(all, cacheRows)
	m.placePrefill(prefill, prefillTokens, cache)
	m.placeStep(decode, m.paddedBatch(min(m.largestBatch(), m.plan.Sequences)), cache)
	return all.used + max(prefill.used, decode.used)
}
