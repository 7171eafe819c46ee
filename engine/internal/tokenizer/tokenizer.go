// Package tokenizer turns text into token ids as transformers does, for models with a byte-level BPE vocabulary.
//
// Text passes through four stages: added tokens are cut out (added.go), the rest is normalised, split into words
// (words.go), and each word's bytes are merged into tokens (bpe.go).
package tokenizer

import (
	"slices"
	"strings"
)

// Tokenizer is safe for concurrent use.
type Tokenizer struct {
	model      bpe
	normalize  func(string) string
	splitters  []splitter
	raw        addedTokens // matched before normalising
	normalized addedTokens // matched after

	pieces         [][]byte // by id; nil for control tokens and gaps
	prefix, suffix []int32  // what the post-processor puts around a text
	ends           []int32
	definition     Definition
}

// EncodeRaw encodes as transformers does: control tokens are parsed, and the post-processor's are added.
func (t *Tokenizer) EncodeRaw(text string) []int32 {
	ids := t.encode(slices.Clone(t.prefix), text, func(int) bool { return true })
	return append(ids, t.suffix...)
}

// Encode encodes plain text: control tokens in it stay text, and nothing is added.
func (t *Tokenizer) Encode(text string) []int32 { return t.encode(nil, text, never) }

// EncodePrompt is Encode after the start token, where the model has one.
func (t *Tokenizer) EncodePrompt(text string) []int32 {
	return t.encode(slices.Clone(t.prefix), text, never)
}

// EncodeMixed parses control tokens, except those that start at one of the sorted byte offsets. It adds nothing.
func (t *Tokenizer) EncodeMixed(text string, literal []int) []int32 {
	return t.encode(nil, text, func(offset int) bool {
		_, found := slices.BinarySearch(literal, offset)
		return !found
	})
}

// ControlOffsets lists where in text a control token starts, or could start if more text followed.
func (t *Tokenizer) ControlOffsets(text string) []int {
	var offsets []int
	for i := range len(text) {
		if t.raw.mayStartControl(text[i:]) {
			offsets = append(offsets, i)
		}
	}
	return offsets
}

func never(int) bool { return false }

func unchanged(text string) string { return text }

// encode appends text's ids. isControl says whether a control token found at an offset counts as one.
func (t *Tokenizer) encode(ids []int32, text string, isControl func(offset int) bool) []int32 {
	var merger merger
	var encodeWords func(text string, splitters []splitter)
	encodeWords = func(text string, splitters []splitter) {
		if len(splitters) == 0 {
			ids = merger.encode(ids, &t.model, text)
			return
		}
		for text != "" {
			n := splitters[0](text)
			encodeWords(text[:n], splitters[1:])
			text = text[n:]
		}
	}
	for text, token := range t.raw.cut(text, isControl) {
		for text, token := range t.normalized.cut(t.normalize(text), never) {
			encodeWords(text, t.splitters)
			ids = token.appendTo(ids)
		}
		ids = token.appendTo(ids)
	}
	if ids == nil {
		return []int32{}
	}
	return ids
}

// Piece returns a token's bytes, which may be part of a character, or nil for a control token or an unknown id. The
// caller must not change them.
func (t *Tokenizer) Piece(id int32) []byte {
	if id < 0 || int(id) >= len(t.pieces) {
		return nil
	}
	return t.pieces[id]
}

// Decode joins the tokens' pieces, as [ValidText].
func (t *Tokenizer) Decode(ids []int32) string {
	var text []byte
	for _, id := range ids {
		text = append(text, t.Piece(id)...)
	}
	return ValidText(text)
}

// ValidText replaces each byte that is not UTF-8, so that streamed pieces add up to the whole.
func ValidText(raw []byte) string {
	return strings.Map(func(r rune) rune { return r }, string(raw))
}

// Size is one more than the largest id. A model's embedding may have more rows.
func (t *Tokenizer) Size() int { return len(t.pieces) }

// EndTokens lists every token that ends a completion, the end of a chat turn first. There is at least one.
func (t *Tokenizer) EndTokens() []int32 { return slices.Clone(t.ends) }

// StartTokens lists what EncodePrompt puts before a text.
func (t *Tokenizer) StartTokens() []int32 { return slices.Clone(t.prefix) }

// Definition returns the vocabulary and its rules. The caller must not change them.
func (t *Tokenizer) Definition() Definition { return t.definition }
