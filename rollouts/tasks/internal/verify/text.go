package verify

import (
	"regexp"
	"strings"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/width"
)

// Text accepts the wanted text, whatever its letter case, spacing and decoration.
func Text(want string) Verifier {
	return func(answer string) bool { return fold(answer) == fold(want) }
}

// Exact accepts the wanted text as it is written. The answer may be decorated, but no part of the reference is taken for that.
func Exact(want string) Verifier {
	return func(answer string) bool {
		answer = strings.TrimSpace(norm.NFC.String(answer))
		for range maxLayers {
			if answer == want || answer[len(leadIn.FindString(answer)):] == want {
				return true
			}
			answer = strings.TrimSpace(unwrap(answer))
		}
		return false
	}
}

var (
	plainWords     = regexp.MustCompile(`^[\pL\pM\d][\pL\pM\d .,'!?-]*$`)
	leadingArticle = regexp.MustCompile(`^(?:the|an?) (\S\S)`)
	initials       = regexp.MustCompile(`\b(\pL)\.(\pL)\b`)
	punctuation    = regexp.MustCompile(`(\pL)[.,!?](?: |$)|(\pL\pL)-\b`)
)

// Phrase is Text for the answer to a question in words. As in the usual exact match of
// question answering, an article in front and the punctuation between words do not count.
func Phrase(want string) Verifier {
	bare := func(text string) string {
		if text = fold(text); !plainWords.MatchString(text) { // it may be code, where every mark counts
			return text
		}
		text = initials.ReplaceAllString(leadingArticle.ReplaceAllString(text, "$1"), "$1$2")
		return strings.TrimSpace(punctuation.ReplaceAllString(text, "$1$2 "))
	}
	return func(answer string) bool { return bare(answer) == bare(want) }
}

// Regexp accepts an answer that the pattern matches as a whole.
func Regexp(pattern string) (Verifier, error) {
	if _, err := regexp.Compile(pattern); err != nil {
		return nil, err
	}
	whole, err := regexp.Compile(`^(?:` + pattern + `)$`)
	if err != nil {
		return nil, err
	}
	return func(answer string) bool { return whole.MatchString(answer) || whole.MatchString(Plain(answer)) }, nil
}

var typography = strings.NewReplacer("’", "'", "‘", "'", "“", `"`, "”", `"`, "。", ".", "《", "", "》", "", "「", "", "」", "", "『", "", "』", "")

// typewritten takes out what only the keyboard decides: full-width letters, curly quotes, and East Asian full stops and quotation marks.
func typewritten(text string) string { return typography.Replace(width.Fold.String(text)) }

func fold(text string) string {
	return strings.ToLower(strings.Join(strings.Fields(Plain(typewritten(text))), " "))
}

var leadIn = regexp.MustCompile(`(?i)^\**(?:so,? |thus,? |therefore,? )?(?:the |my )?(?:final |correct )?answer(?: is\b:?|\**:\**)\s*`)

// maxLayers bounds the wrappers that are taken off an answer.
const maxLayers = 8

var wrappers = [][2]string{
	{"**", "**"}, {"`", "`"}, {`"`, `"`}, {"'", "'"}, {"“", "”"}, {"$", "$"}, {`\(`, `\)`}, {`\[`, `\]`},
	{`\boxed{`, "}"}, {`\text{`, "}"}, {`\textbf{`, "}"}, {`\mathrm{`, "}"},
}

// Plain strips what decorates an answer: "The answer is", a full stop, quotes,
// Markdown and LaTeX wrappers. Rows' references depend on it, so it must not change.
func Plain(answer string) string {
	answer = strings.TrimSpace(norm.NFC.String(answer))
	for range maxLayers {
		inner := strings.TrimSpace(unwrap(answer))
		if inner == answer || inner == "" {
			break
		}
		answer = inner
	}
	return answer
}

func unwrap(answer string) string {
	if inner, ok := strings.CutSuffix(answer, "."); ok {
		return inner
	}
	for _, w := range wrappers {
		inner, opened := strings.CutPrefix(answer, w[0])
		inner, closed := strings.CutSuffix(inner, w[1])
		if opened && closed && (w[1] != "}" || closingBrace(inner+"}") == len(inner)) {
			return inner
		}
	}
	if len(answer) > len("answer") {
		return answer[len(leadIn.FindString(answer)):]
	}
	return answer
}

// Cells accepts the wanted one-digit cells in order, however they are spaced,
// bracketed or cut into rows.
func Cells(want string) Verifier {
	bare := func(text string) string {
		return strings.Map(func(r rune) rune {
			if strings.ContainsRune(" \t\r\n,/[]", r) {
				return -1
			}
			return r
		}, Plain(text))
	}
	return func(answer string) bool { return bare(answer) == bare(want) }
}
