package frame

import (
	"regexp"
	"strings"
)

// The full wordings, which groups show, of the built-in tasks that can be told by their wording alone.
var (
	countdown  = regexp.MustCompile(`^Make (\d+) from ([\d, ]+)\.?$`)
	ordering   = regexp.MustCompile(`^Letters: [a-z ]+\. Rules: ([a-z, ]+)\.?$`)
	conversion = regexp.MustCompile(`^(\w+) in base (\d+) to base (\d+)$`)
	toDecimal  = regexp.MustCompile(`^Base (\d+): (\w+) ?=?$`)
	maze       = regexp.MustCompile(`^[.# ]+( / [.# ]+)+$`)
	arithmetic = regexp.MustCompile(`^(?:What is )?([-+*/()\d ]+)[?=]$`)
)

// forStarter returns a question as the starter sees the built-in tasks: in
// a short wording that ends with "=", unless it ends with the ">" of arc_1d.
func forStarter(question string) string {
	switch text := strings.Join(strings.Fields(question), " "); {
	case countdown.MatchString(text):
		return strings.ReplaceAll(countdown.ReplaceAllString(text, "make $2:$1="), ",", "")
	case ordering.MatchString(text):
		return strings.NewReplacer(" before ", "", ",", "").Replace(ordering.ReplaceAllString(text, "order $1="))
	case conversion.MatchString(text):
		return conversion.ReplaceAllString(text, "${1}_$2>$3=")
	case toDecimal.MatchString(text):
		return toDecimal.ReplaceAllString(text, "${2}_$1>10=")
	case maze.MatchString(text):
		return "maze " + strings.ReplaceAll(text, " ", "") + "="
	case arithmetic.MatchString(text):
		return strings.ReplaceAll(arithmetic.ReplaceAllString(text, "$1="), " ", "")
	case strings.HasSuffix(question, ">"):
		return question
	}
	return strings.TrimSuffix(question, "=") + "="
}
