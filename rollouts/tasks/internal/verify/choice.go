package verify

import (
	"regexp"
	"strings"
)

var (
	chosenLetter = regexp.MustCompile(`(?i)^(?:option |choice )?\(?([a-j])(?:\)?$|[).:]\s+(.*)$)`)
	optionMarker = regexp.MustCompile(`(?:^|\s)\(?([A-Ja-j])[).:]\s`)
)

// ParseChoice reads an option's letter, such as "b", "(B)" or "Option B".
func ParseChoice(text string) (letter string, ok bool) {
	m := chosenLetter.FindStringSubmatch(Plain(text))
	if m == nil || m[2] != "" {
		return "", false
	}
	return strings.ToUpper(m[1]), true
}

// Choice accepts the wanted option's letter, the text that the question gives
// that option, or both together.
func Choice(letter, question string) Verifier {
	return func(answer string) bool {
		option := fold(optionText(letter, question))
		if m := chosenLetter.FindStringSubmatch(Plain(answer)); m != nil {
			return strings.EqualFold(m[1], letter) && (m[2] == "" || fold(m[2]) == option)
		}
		return option != "" && fold(answer) == option
	}
}

// optionText finds what follows "B)" in a question, up to the next option or line.
func optionText(letter, question string) string {
	markers := optionMarker.FindAllStringSubmatchIndex(question, -1)
	for i := len(markers) - 1; i >= 0; i-- {
		if !strings.EqualFold(question[markers[i][2]:markers[i][3]], letter) {
			continue
		}
		end := len(question)
		if i+1 < len(markers) {
			end = markers[i+1][0]
		}
		text, _, _ := strings.Cut(question[markers[i][1]:end], "\n")
		return text
	}
	return ""
}
