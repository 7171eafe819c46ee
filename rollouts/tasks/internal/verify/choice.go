package verify

import (
	"cmp"
	"regexp"
	"strings"

	"starling/rollouts/tasks/internal/formula"
)

var (
	chosenLetter = regexp.MustCompile(`(?i)^(?:option |choice )?\(?([a-z])(?:\)?$|[).:]\s+(.*)$)`)
	optionMarker = regexp.MustCompile(`(?:^|\s)\(?([A-Za-z])[).:]\s`)
)

// ParseChoice reads an option's letter, such as "b", "(B)" or "Option B".
func ParseChoice(text string) (letter string, ok bool) {
	m := chosenLetter.FindStringSubmatch(Plain(text))
	if m == nil || m[2] != "" {
		return "", false
	}
	return strings.ToUpper(m[1]), true
}

var (
	decoration  = regexp.MustCompile(`\*\*|\\(?:text|textbf|mathrm|mathbf)\s*\{\s*(\(?[A-Z]\)?)\s*\}|\\[ ,]`)
	letterFirst = regexp.MustCompile(`^(?i:(?:option|choice|letter) )?[(\[*]?([A-Za-z])(?:[)\]*]?\.?$|[)\]*][.:]?\s*|[.:]\s+|` +
		`(?: [-–—]|,)\s+| \(| because | as | is (?:the )?(?:correct|right|best)\b)`)
	letterLast   = regexp.MustCompile(`^(.+) \((?i:option )?([A-Z])\)$`)
	secondLetter = regexp.MustCompile(`^(?i:or|and|maybe|perhaps|possibly|well as|not|is (?:wrong|incorrect|not))\b|^(?i:no,|wait\b)|` +
		`^\(?[A-Za-z]\)?(?:$|[,.]| or | and )|` +
		`\b(?:or|maybe) \(?[A-Z]\b|(?:^|\s)\(?[A-Z]\)(?:\s|$)`)
)

// Choice accepts the wanted option's letter, the text that the question gives
// that option, or both together. Reasons may follow the letter, but no other option.
func Choice(letter, question string) Verifier {
	return func(answer string) bool {
		answer = Plain(decoration.ReplaceAllString(Plain(typewritten(answer)), "$1 "))
		answer = strings.Join(strings.Fields(answer), " ")
		option := fold(optionText(letter, question))
		if len(option) > 1 && fold(answer) == option {
			return true
		}
		if listsOptions.MatchString(answer) {
			return false
		}
		if m := letterFirst.FindStringSubmatch(answer); m != nil {
			rest := answer[len(m[0]):]
			isPart := m[1] != letter && partLabel.MatchString(answer) && !strings.HasPrefix(fold(rest), cmp.Or(option, "\n"))
			return strings.EqualFold(m[1], letter) && !isPart && agrees(rest, letter, question)
		}
		if m := letterLast.FindStringSubmatch(answer); m != nil {
			return m[2] == letter && fold(m[1]) == option
		}
		hasValue := func(answer string) bool { return optionWithValue(answer, question) == letter }
		return option != "" && fold(answer) == option || Worked(hasValue, optionText(letter, question), question)(answer)
	}
}

const optionLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

var (
	// A small letter ahead of a sentence numbers a part of the working: "(a) To begin, …".
	partLabel    = regexp.MustCompile(`^\(?[a-z][.)] (?:\S+ ){2}`)
	listsOptions = regexp.MustCompile(`\bA[.)] .*\sB[.)] .*\sC[.)] `)
	joinedOption = regexp.MustCompile(`(?:\b(?:or|and)|[/&]) \(?[A-Z][.)] `)
)

// agrees reports whether what follows a chosen letter keeps to that option.
func agrees(rest, letter, question string) bool {
	named, length := letter, 0
	for _, other := range strings.Split(optionLetters, "") {
		option := fold(optionText(other, question))
		after, ok := strings.CutPrefix(fold(rest), option)
		if ok && (len(option) > length || len(option) == length && other == letter) && span(after) == 0 {
			named, length = other, len(option)
		}
	}
	after := strings.TrimLeft(rest[min(length, len(rest)):], " ,.")
	return named == letter && (fold(rest) == fold(optionText(letter, question)) || !secondLetter.MatchString(after) && !joinedOption.MatchString(after))
}

// span measures the letters and digits that a text starts with.
func span(text string) int {
	return len(text) - len(strings.TrimLeftFunc(text, isAlphanumeric))
}

// optionWithValue returns the letter of the only option that equals a number or a formula.
func optionWithValue(answer, question string) (letter string) {
	if !strings.ContainsAny(answer, "0123456789") {
		return ""
	}
	given := formula.Parse(answer)
	for _, candidate := range strings.Split(optionLetters, "") {
		if formula.Parse(optionText(candidate, question)).Accepts(given) {
			letter += candidate
		}
	}
	return letter
}

// optionText finds what follows "B)" in a question, up to the next option or line.
func optionText(letter, question string) string {
	var markers [][]int
	previous := byte(0)
	for _, m := range optionMarker.FindAllStringSubmatchIndex(question, -1) {
		// Past J, a letter marks an option only in its turn: the "v." of "Roe v. Wade" marks none.
		if small := question[m[2]] | 0x20; small <= 'j' || small == previous+1 {
			markers, previous = append(markers, m), small
		}
	}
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
