package verify

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"starling/rollouts/tasks/internal/formula"
)

// maxQuestion bounds the bytes at the end of a question that are searched for what an answer may copy.
const maxQuestion = 4 << 10

// Worked narrows a verifier of values. Where the question itself holds the value, as "compute 2^10"
// and "factor x^2 - 1" do, the answer must be in the form that was asked for.
func Worked(accepts Verifier, reference, question string) Verifier {
	question = question[max(0, len(question)-maxQuestion):]
	want := sync.OnceValue(func() formula.Formula { return formula.Parse(withoutLabel(keepingDollars(reference))) })
	given := sync.OnceValue(func() []formula.Formula { return expressionsOf(question) })
	return func(answer string) bool {
		if !accepts(answer) {
			return false
		} else if Plain(answer) == Plain(reference) {
			return true
		}
		got, expressions := parseAnswer(answer), given()
		// Nothing tells where "sin x + ab" begins in a sentence, but a copy of it does.
		if got.IsMathematics() && strings.Contains(squeeze(question), squeeze(Plain(answer))) {
			expressions = append(slices.Clip(expressions), got)
		}
		return !want().Rewrites(expressions).Undone(got)
	}
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), "") }

var delimited = regexp.MustCompile(`(?s)\$\$(.+?)\$\$|\\\[(.+?)\\\]|\\\((.+?)\\\)|\$([^$\s](?:[^$]*[^$\s])?)\$\B`)

// expressionsOf returns the numbers and formulas in a question, with or without LaTeX's delimiters.
func expressionsOf(question string) (expressions []formula.Formula) {
	const most = 64
	var texts []string
	for _, m := range delimited.FindAllStringSubmatch(question, -1) {
		texts = append(texts, strings.Join(m[1:], ""))
	}
	for line := range strings.Lines(delimited.ReplaceAllString(question, "\n")) {
		for sentence := range strings.SplitSeq(line, ". ") {
			fields := strings.Fields(sentence)
			for _, v := range findValues(fields) {
				texts = append(texts, v.of(fields))
			}
		}
	}
	for _, text := range texts[max(0, len(texts)-most):] {
		expressions = append(expressions, formula.Parse(strings.TrimRight(text, " \n.,;:?=_")))
	}
	return expressions
}

var (
	quoted     = regexp.MustCompile("\"([^\"]+)\"|“([^”]+)”|«([^»]+)»|`([^`]+)`|\\B'([^']+)'\\B")
	aboutCases = regexp.MustCompile(`(?i)\b(?:capitals|capitali[sz]\w+|caps|(?:upper|lower|title|sentence|swap|camel)[- ]?case\w*|` +
		`(?:small|capital) letters?|white ?space|spaces|spacing|punctuation)\b`)
)

// Respells reports whether a reference is a text of its question with only the case, spacing, punctuation or
// article changed, as in `Write "harbour" in capitals`. Only [Exact] can then tell the answer from a copy.
func Respells(reference, question string) bool {
	question = question[max(0, len(question)-maxQuestion):]
	if aboutCases.MatchString(question) && strings.Contains(fold(question), fold(reference)) && !strings.Contains(question, reference) {
		return true
	}
	texts := []string{question, question[strings.LastIndexAny(question, ":\n")+1:]}
	if spans := quoted.FindAllStringSubmatch(question, 2); len(spans) == 1 { // several are options to choose from
		texts = append(texts, strings.Join(spans[0][1:], ""))
	}
	same, exact := Phrase(reference), Exact(reference)
	return slices.ContainsFunc(texts, func(text string) bool {
		return len(text) <= 2*len(reference)+len("the ") && same(text) && !exact(text)
	})
}
