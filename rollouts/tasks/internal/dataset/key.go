package dataset

import (
	"crypto/sha256"
	"encoding/binary"
	"unicode"
	"unicode/utf8"
)

// IDVersion is the version of [Row.ID].
const IDVersion = "1"

// An ID is the hash of a row's canonical prompt, answer and verifier. Nodes of every
// version share rows by it, so it never changes for a file that an earlier one read rightly.
type ID [20]byte

// A Key is all that stays in memory of a row.
type Key struct {
	ID       ID
	length   uint32
	offset   int64
	Problems Problems
}

func (k *Key) span() span { return span{k.offset, k.length} }

// anyOf is the kind of a row with several answers.
const anyOf = "any"

// Kind is the verifier that a row's reference names.
func (r *Row) Kind() Verifier {
	if len(r.Aliases) > 0 {
		return anyOf
	}
	return r.Verifier
}

// ID returns the row's identity.
func (r *Row) ID() ID {
	encoded := make([]byte, 0, 1024) // most rows fit, and then it stays on the stack
	add := func(text string) { encoded = append(binary.AppendUvarint(encoded, uint64(len(text))), text...) }
	add("starling row " + IDVersion)
	add(string(r.Kind()))
	if r.IsJSON { // version 1 takes it for no answer
		add("")
	} else {
		add(r.Answer)
	}
	for _, turn := range r.Turns {
		add(turn.Role)
		add(turn.Content)
	}
	for _, alias := range r.Aliases {
		add(alias)
	}
	if r.Tools != "" {
		add(r.Tools)
	}
	sum := sha256.Sum256(encoded)
	return ID(sum[:len(ID{})])
}

// Problems are hashes of what a row asks, whatever its instruction, answer, letter case or spacing.
type Problems struct {
	// Bare is without any context or options that were added to the prompt. It decides the row's split,
	// so that a row is in the same split for a node that never showed them.
	Bare uint64
	Full uint64
}

// Problems returns the hashes of what the row asks.
func (r *Row) Problems() Problems {
	full := ProblemOf(r.Turns...)
	if r.Stem == "" {
		return Problems{full, full}
	}
	return Problems{ProblemOf(Turn{Content: r.Stem}), full}
}

const problemPrefix = "starling split 1\x00"

// HashProblem returns the hash that decides a problem's split.
func HashProblem(problem string) uint64 { return shortHash([]byte(problemPrefix + problem)) }

func shortHash(text []byte) uint64 {
	sum := sha256.Sum256(text)
	return binary.BigEndian.Uint64(sum[:])
}

// ProblemOf returns the hash of what a conversation asks. That is HashProblem of the words of all but the system's turns,
// in lower case and joined by spaces.
func ProblemOf(turns ...Turn) uint64 {
	words := append(make([]byte, 0, 1024), problemPrefix...)
	for _, turn := range turns {
		if turn.Role != "system" {
			words = appendWords(words, turn.Content)
		}
	}
	return shortHash(words[:max(len(words)-1, len(problemPrefix))])
}

// appendWords appends each word in lower case, with a space after it. It does what strings.ToLower and
// strings.Fields would, in one pass and without allocating, since every byte of every prompt goes through it.
func appendWords(words []byte, text string) []byte {
	n, last := len(words), byte(' ')
	words = append(words, make([]byte, len(text)+len(text)/2+1)...) // a letter of two bytes may have three in lower case
	for i := 0; i < len(text); i++ {
		c := foldedASCII[text[i]&0x7f]
		if text[i] >= utf8.RuneSelf {
			r, size := utf8.DecodeRuneInString(text[i:])
			if i, c = i+size-1, ' '; !unicode.IsSpace(r) {
				if size == 1 { // a broken byte grows to three
					words = append(words, 0, 0)
				}
				n, last = n+utf8.EncodeRune(words[n:], unicode.ToLower(r)), 0
				continue
			}
		}
		// A second space is written over. That needs no branch, which would be mispredicted at every word.
		words[n] = c
		n, last = n+int(bit((c^' ')|(last^' ') != 0)), c
	}
	words[n] = ' '
	return words[:n+int(bit(last != ' '))]
}

// foldedASCII gives letters in lower case, and a space for each kind of white space.
var foldedASCII = func() (folded [utf8.RuneSelf]byte) {
	for c := range rune(len(folded)) {
		if folded[c] = byte(unicode.ToLower(c)); unicode.IsSpace(c) {
			folded[c] = ' '
		}
	}
	return folded
}()
