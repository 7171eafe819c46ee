package verify

import (
	"regexp"
	"slices"
	"strings"
)

var (
	letterList    = regexp.MustCompile(`^(?i:(?:options?|choices?) )?\[?((?:[("']?[A-Z][)"']?(?:[,;&/+、 ]|and\b)*)+)\]?$`)
	capitalLetter = regexp.MustCompile(`[A-Z]`)
	smallList     = regexp.MustCompile(`^\(?[a-z]\)?(?:(?:,? and |[,;] ?| )\(?[a-z]\)?)*$`)
)

// ParseChoices reads the letters of one or more options, such as "A, C", "(a) and (c)" or "AC", in the order given.
// It returns "" for any other text, and for one that has a letter twice.
func ParseChoices(text string) string {
	const longest = 200 // bytes
	if len(text) > longest {
		return ""
	}
	if text = Plain(strings.ReplaceAll(text, "**", "")); smallList.MatchString(text) {
		text = strings.ToUpper(strings.ReplaceAll(text, " and ", " "))
	}
	m := letterList.FindStringSubmatch(text)
	if m == nil {
		return ""
	}
	letters := strings.Join(capitalLetter.FindAllString(m[1], -1), "")
	if len(slices.Compact(sortedLetters(letters))) < len(letters) {
		return ""
	}
	return letters
}

func sortedLetters(letters string) []byte { return slices.Sorted(slices.Values([]byte(letters))) }

// Choices accepts the letters of exactly the wanted options, in any order.
func Choices(want string) Verifier {
	letters := sortedLetters(ParseChoices(want))
	if len(letters) == 0 {
		return Text(want)
	}
	return func(answer string) bool { return slices.Equal(sortedLetters(ParseChoices(answer)), letters) }
}
