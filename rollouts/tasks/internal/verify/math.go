package verify

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"starling/rollouts/tasks/internal/formula"
)

// Math accepts an answer that a mathematician would call equal to the reference.
// A reference that is not understood as mathematics is compared as text.
func Math(reference string) (Verifier, error) {
	switch {
	case strings.TrimSpace(reference) == "":
		return nil, errors.New("the answer is empty")
	case len(reference) > maxAnswer:
		return nil, fmt.Errorf("the answer is longer than %d bytes", maxAnswer)
	case date.MatchString(reference):
		return Text(reference), nil
	}
	// A verifier is built for every row that is read, but few are ever asked.
	want := sync.OnceValue(func() formula.Formula { return formula.Parse(withoutLabel(keepingDollars(reference))) })
	return func(answer string) bool {
		answer = Plain(answer)
		if answer == Plain(reference) || want().Accepts(parseAnswer(answer)) {
			return true
		}
		if letter, ok := ParseChoice(reference); ok && letter <= "J" && letter == strings.Trim(Plain(reference), "()") {
			return Choice(letter, "")(answer)
		}
		return !IsFormula(reference) && len(Plain(reference)) > 1 && fold(answer) == fold(reference)
	}, nil
}

// As a formula, 2024-11-12 would equal 2024-12-11 and 2001.
var date = regexp.MustCompile(`^\d+(?:-\d+-|/\d+/)\d+$`)

// keepingDollars is Plain for a reference, in which "$2 m$" is a product and "2 m" may be a length.
func keepingDollars(reference string) string {
	if strings.HasPrefix(strings.TrimSpace(reference), "$") {
		return reference
	}
	return Plain(reference)
}

// An option's letter ahead of its value, as contest solutions write it: "\textbf{(C) } 12".
var label = regexp.MustCompile(`^(?:\\(?:text|textbf|mathrm|mathbf)\s*\{\s*\([A-E]\)[\s\\:]*\}|\([A-E]\) )(?:\\[ ,:;]|[\s~])*(\S)`)

func withoutLabel(answer string) string { return label.ReplaceAllString(withoutBold(answer), "$1") }

var (
	// What only mathematics holds.
	mathSigns = regexp.MustCompile(`\\[a-zA-Z{]|[\^π√∞≤≥±∪]|\bsqrt\(`)
	// Dates, codes, ranges, times, versions and names: 2020-01-05, 555-0100, 4:30, 1.2.3, A/B, x-ray, U2.
	notMathematics = regexp.MustCompile(`^(?:\d+(?:[-–:]\d+)+|\d+(?:[/.]\d+){2,}|\d+,\d+|n/a|w/o|y/n|` +
		`[\pL\d]*[A-Z][\pL\d]*(?:[-/+][\pL\d]*)*|` +
		`\pL+(?:[-/]\pL{2,})+|\pL{2,}(?:[-/]\pL+)+|\d+[a-f]\w+|\d+[a-f]|\d+0s)$|\pL{3}`)
	operators = regexp.MustCompile(`[-+*/=<>!]|\d ?[a-z]|\d ?,|,\s*-?\d|^[(\[{].*,`)
	functions = regexp.MustCompile(`\b(?:(?:arc)?(?:sin|cos|tan)|log|exp|abs|inf|infinity|and)\b`)
)

// IsFormula reports whether a reference answer holds mathematics that a
// comparison of plain numbers, or of texts, would misjudge.
func IsFormula(answer string) bool {
	plain := Plain(answer)
	if !mathSigns.MatchString(plain) &&
		(!operators.MatchString(plain) || notMathematics.MatchString(functions.ReplaceAllString(plain, " "))) {
		return false
	}
	return formula.Parse(keepingDollars(answer)).IsMathematics()
}
