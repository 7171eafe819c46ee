package verify

import (
	"regexp"
	"slices"
	"strings"
)

// A mark is an answer that its writer set off: <answer>…</answer>, \boxed{…} or "#### …".
type mark struct {
	start, end int
	answer     string
}

var (
	answerClosing = regexp.MustCompile(`(?i)</answer>`)
	// A row's reference is a hash of the answer that Marked finds, so these openings must not change.
	solutionOpening = regexp.MustCompile(`(?i)^(?:<answer>|\\boxed\s?\{|####)`)
)

// Marked returns the last marked answer of a worked solution, if it has one.
func Marked(solution string) (string, bool) {
	marks := findMarks(solution, solutionOpening)
	if len(marks) == 0 {
		return "", false
	}
	return marks[len(marks)-1].answer, true
}

// findMarks returns the outermost marked answers, in order. The pattern of their openings is anchored.
func findMarks(text string, opening *regexp.Regexp) []mark {
	var marks []mark
	unclosed := map[byte]bool{}  // a kind that failed to close once is not searched again
	next := [...]int{-1, -1, -1} // place of each byte that may open a mark
	for at := 0; ; {
		for i := range next { // searching for one byte is far quicker than for several, or by the pattern
			if next[i] < at {
				before, _, _ := strings.Cut(text[at:], `<\#`[i:i+1])
				next[i] = at + len(before)
			}
		}
		start := slices.Min(next[:])
		if start == len(text) {
			return marks
		}
		inside := start
		if start+1 < len(text) && strings.IndexByte("aAbBfF#", text[start+1]) >= 0 { // as in every opening
			inside += len(opening.FindString(text[start:]))
		}
		if inside == start {
			at = start + 1
			continue
		}
		at = inside
		kind := text[start]
		if unclosed[kind] {
			continue
		}
		length, closing := markLength(kind, text[inside:])
		if length < 0 {
			unclosed[kind] = true
			continue
		}
		at = inside + length + closing
		answer := text[inside : inside+length]
		if kind == '<' { // an opening tag may have been merely mentioned earlier
			if i := strings.LastIndex(answer, "<answer>"); i >= 0 {
				answer = answer[i+len("<answer>"):]
			}
		}
		marks = append(marks, mark{start, at, strings.TrimSpace(answer)})
	}
}

// markLength measures a mark's contents and what closes it; -1 if nothing does.
func markLength(kind byte, rest string) (contents, closing int) {
	switch kind {
	case '<':
		if end := answerClosing.FindStringIndex(rest); end != nil {
			return end[0], end[1] - end[0]
		}
		return -1, 0
	case '\\':
		return closingBrace(rest), 1
	}
	line, _, _ := strings.Cut(rest, "\n")
	return len(line), 0
}

// closingBrace finds the brace that closes one opened just before the text.
func closingBrace(text string) int {
	depth := 1
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return -1
}
