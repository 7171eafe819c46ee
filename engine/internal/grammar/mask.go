package grammar

import (
	"bytes"
	"math"
	"math/bits"
	"slices"
)

// A Vocabulary is a tokenizer's tokens, sorted so that those with a common start are followed together.
type Vocabulary struct {
	tokens []token
	ends   []int32
	size   int
}

type token struct {
	id     int32
	shared int32 // bytes that it has in common with the token before
	text   []byte
}

// NewVocabulary takes the text of each token, which is empty for a control token, and the tokens that end a completion.
func NewVocabulary(size int, text func(id int32) []byte, ends []int32) *Vocabulary {
	v := &Vocabulary{ends: ends, size: size}
	for id := range int32(size) {
		if len(text(id)) > 0 && !slices.Contains(ends, id) {
			v.tokens = append(v.tokens, token{id: id, text: text(id)})
		}
	}
	slices.SortFunc(v.tokens, func(a, b token) int { return bytes.Compare(a.text, b.text) })
	for i := 1; i < len(v.tokens); i++ {
		t, before := &v.tokens[i], v.tokens[i-1].text
		for int(t.shared) < min(len(t.text), len(before)) && t.text[t.shared] == before[t.shared] {
			t.shared++
		}
	}
	return v
}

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
	never := float32(math.Inf(-1))
	for i, word := range s.mask {
		for barred := ^word; barred != 0; barred &= barred - 1 {
			if id := 64*i + bits.TrailingZeros64(barred); id < len(logits) {
				logits[id] = never
			}
		}
	}
	return true
}

func (m *Machine) allowed(s *State) []uint64 {
	v := m.vocabulary
	mask := make([]uint64, (v.size+63)/64)
	allow := func(id int32) { mask[id/64] |= 1 << (id % 64) }
	path := []*State{s} // the state after each byte of the last token, as far as it was allowed
	for _, t := range v.tokens {
		if int(t.shared) >= len(path) { // it starts with the bytes that ruled out the token before
			continue
		}
		path = path[:t.shared+1]
		for _, b := range t.text[t.shared:] {
			at := path[len(path)-1]
			next := at.next[m.classOf[b]]
			// A pattern can have a state for nearly every token. Past this bound, only single bytes are looked at.
			if next == nil && (m.cached < 2*cacheBytes || len(path) == 1) {
				next = m.step(at, b)
			}
			if next == nil || next == dead {
				break
			}
			path = append(path, next)
		}
		if len(path) > len(t.text) {
			allow(t.id)
		}
	}
	for _, id := range v.ends {
		if s.complete {
			allow(id)
		}
	}
	return mask
}
