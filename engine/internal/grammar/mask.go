package grammar

import (
	"bytes"
	"math"
	"math/bits"
	"slices"
)

// A Vocabulary is a tokenizer's tokens as a tree of their bytes, so that those with a common start are followed together.
type Vocabulary struct {
	nodes   []node // each before its descendants
	ends    []int32
	size    int
	longest int // bytes in a token
}

type node struct {
	last  byte
	depth int32 // bytes before that one
	after int32 // the first node that is not its descendant
	token int32 // that ends here, or noToken
}

const noToken = -1

// NewVocabulary takes the text of each token, which is empty for a control token, and the tokens that end a completion.
func NewVocabulary(size int, text func(id int32) []byte, ends []int32) *Vocabulary {
	var ids []int32
	for id := range int32(size) {
		if len(text(id)) > 0 && !slices.Contains(ends, id) {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, func(a, b int32) int { return bytes.Compare(text(a), text(b)) })

	v := &Vocabulary{ends: ends, size: size}
	var path []int // the nodes of the token before
	keep := func(depth int) {
		for _, left := range path[depth:] {
			v.nodes[left].after = int32(len(v.nodes))
		}
		path = path[:depth]
	}
	for _, id := range ids {
		word, shared := text(id), 0
		// Its last byte always gets a node, even if another token has the same text.
		for shared < min(len(path), len(word)-1) && v.nodes[path[shared]].last == word[shared] {
			shared++
		}
		keep(shared)
		for _, b := range word[shared:] {
			v.nodes = append(v.nodes, node{last: b, depth: int32(len(path)), token: noToken})
			path = append(path, len(v.nodes)-1)
		}
		v.nodes[len(v.nodes)-1].token, v.longest = id, max(v.longest, len(word))
	}
	keep(0)
	return v
}

// barred is what the logits of a whole word of a mask become if it allows none.
var barred = slices.Repeat([]float32{float32(math.Inf(-1))}, 64)

// Mask sets to −∞ the logit of every token that may not follow. It changes nothing, and returns false, if none may.
func (m *Machine) Mask(s *State, logits []float32) bool {
	if s.mask == nil {
		if m.cached > cacheBytes {
			m.forget(s)
		}
		s.mask = m.allowed(s)
		m.cached += 8 * len(s.mask)
	}
	if !slices.ContainsFunc(s.mask, func(word uint64) bool { return word != 0 }) {
		return false
	}
	for i, word := range s.mask {
		some := logits[64*i : min(64*i+64, len(logits))]
		if word == 0 {
			copy(some, barred)
			continue
		}
		for rest := ^word; rest != 0 && bits.TrailingZeros64(rest) < len(some); rest &= rest - 1 {
			some[bits.TrailingZeros64(rest)] = barred[0]
		}
	}
	return true
}

func (m *Machine) allowed(s *State) []uint64 {
	v := m.vocabulary
	mask := make([]uint64, (v.size+63)/64)
	allow := func(id int32) { mask[id>>6] |= 1 << (id & 63) }
	path := make([]*State, v.longest+1) // the state before each byte of the token at hand
	path[0] = s
	enough := m.work + mostWork
	for i := 0; i < len(v.nodes); {
		n := v.nodes[i]
		next := path[n.depth].next[m.classOf[n.last]]
		// A pattern can have a state for nearly every token. Past these bounds, only single bytes are looked at.
		if next == nil && (m.cached < 2*cacheBytes && m.work < enough || n.depth == 0) {
			next = m.step(path[n.depth], n.last)
		}
		if next == nil || next == dead {
			i = int(n.after)
			continue
		}
		if path[n.depth+1] = next; n.token != noToken {
			allow(n.token)
		}
		i++
	}
	for _, id := range v.ends {
		if s.complete {
			allow(id)
		}
	}
	return mask
}
