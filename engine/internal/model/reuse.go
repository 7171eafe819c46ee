package model

import "starling/engine/internal/device"

// A prefill attends only to its own tokens, so it computes the prefix again each time. The rest of a prompt can
// instead go through decode steps, which read the cache. Those cost more for each token, and so pay only
// where the prefix is at least half of the prompt.

// continues reports whether a family is best started from its prefix in the cache.
func (g *Generation) continues(f *family) bool { return f.prefix.Len > 0 && f.prefix.Len >= f.stem.Len }

// Cached returns how many of a request's tokens it would read from the cache.
func (g *Generation) Cached(r *Request) int {
	prompt, n := r.Tokens[:max(len(r.Tokens)-1, 0)], 0
	for g.ready && n < min(len(prompt), len(g.shared)) && prompt[n] == g.shared[n] {
		n++
	}
	if n < len(prompt)-n {
		return 0
	}
	return n
}

// A generation keeps its prefix to the end, and under a steady load it would never end. So it turns prompts away once
// mostMisses in a row would have gained from another prefix. Fewer would make it drain its batch for mixed traffic too.
const (
	mostMisses   = 32
	usefulPrefix = 64 // tokens
)

// A streak is the latest prompts in a row that read nothing from the cache, and that mostly consist of one prefix.
type streak struct {
	first   []int32 // of those prompts
	prompts int
}

// missedWith returns what the streak would be after a request.
func (g *Generation) missedWith(r *Request) streak {
	if !g.reuses || g.Cached(r) > 0 {
		return streak{}
	}
	if shared := sharedPrefix([][]int32{r.Tokens, g.missed.first}); shared < max(usefulPrefix, len(r.Tokens)/2) {
		return streak{r.Tokens, 1}
	}
	return streak{g.missed.first, g.missed.prompts + 1}
}

// feedStems computes what follows the prefix in each family's prompt.
func (g *Generation) feedStems(families []*family) {
	var in stepInputs
	for _, f := range families {
		for i := range f.stem.Len {
			position, soFar := f.prefix.Len+i, device.Span{Start: f.stem.Start, Len: i + 1}
			in.append(f.Tokens[position], position, f.stem.Start+i, -1, 0, device.Sequence{Prefix: f.prefix, Own: soFar})
			if len(in.tokens) == g.largestBatch() {
				g.feedRows(in)
				in = stepInputs{}
			}
		}
	}
	if len(in.tokens) > 0 {
		g.feedRows(in)
	}
}
