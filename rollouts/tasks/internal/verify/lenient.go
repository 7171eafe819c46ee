package verify

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var (
	numeral   = regexp.MustCompile(`-?\d+(?:,\d{3})*(?:\.\d+)?(?:/\d+)?`)
	concludes = regexp.MustCompile(`(?:\n|\. )\**(?:So|Therefore|Thus|Hence|Finally)\b[^\n]*\s*$`)
)

// Lenient reports whether the completion gives the right answer in any format: as the last words or the
// last number of its conclusion or, if it has none, of its first sentence, its first line or its last line.
// It is for measuring; as a reward it could be gamed.
func (g Grader) Lenient(completion string) bool {
	if g.Strict(completion) {
		return true
	}
	reply := listItem.ReplaceAllString(AfterThought(completion), "") // the number of a step is no answer
	marked, isMarked := Marked(reply)
	passages := []string{marked, Extract(reply)}
	if _, _, isStated := lastStatement(reply); !isMarked && !isStated {
		passages = append(passages, lastLine(reply))
		// A base model answers at once and runs on. Where steps lead to a conclusion, the first is only a step.
		if !concludes.MatchString(reply) {
			firstLine, _, _ := strings.Cut(strings.TrimSpace(reply), "\n")
			firstSentence, _, _ := strings.Cut(firstLine, ". ")
			passages = append(passages, firstSentence, firstLine)
		}
	}
	given := numbersOf(g.Question)
	accepts := func(text string) bool { return g.Accepts(text) && !repeats(text, given) }
	return slices.ContainsFunc(passages, func(passage string) bool {
		if len(passage) > maxAnswer {
			return false
		}
		terse := countWords(passage) < 2 || passage == marked // it repeats nothing
		return endsWithAnswer(accepts, passage) || terse && endsWithAnswer(g.Accepts, passage)
	})
}

func endsWithAnswer(accepts Verifier, passage string) bool {
	const maxWords = 64
	words := strings.Fields(strings.ReplaceAll(passage, "=", " = "))
	for i := max(0, len(words)-maxWords); i < len(words); i++ {
		// The tail of a list of numbers, or of a formula, is not an answer.
		if i > 0 && words[i-1] != "=" && !strings.ContainsFunc(words[i-1], unicode.IsLetter) {
			continue
		}
		if accepts(strings.TrimRight(strings.Join(words[i:], " "), "!,;")) {
			return true
		}
	}
	numerals := numeral.FindAllStringIndex(passage, -1)
	if len(numerals) == 0 {
		return false
	}
	last := numerals[len(numerals)-1]
	operand := strings.ContainsAny(lastByte(strings.TrimSpace(passage[:last[0]])), "+-*/")
	return !operand && accepts(passage[last[0]:last[1]])
}

func lastByte(text string) string { return text[max(0, len(text)-1):] }
