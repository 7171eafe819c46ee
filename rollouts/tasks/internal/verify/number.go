package verify

import (
	"math/big"
	"regexp"
	"strings"

	"starling/rollouts/tasks/internal/formula"
)

// Number accepts any spelling of the wanted value, with any unit. The comparison
// is exact, and arithmetic that is still to be done earns nothing.
func Number(want *big.Rat) Verifier {
	return func(answer string) bool { return parseAnswer(answer).Spells(formula.Number(want)) }
}

func parseAnswer(answer string) formula.Formula { return formula.Parse(withoutLabel(Plain(answer))) }

// decimalComma matches a number whose comma cannot stand between thousands.
var decimalComma = regexp.MustCompile(`^(\D*\d+)(?:,|\{,\})(\d\d?|\d{4,})(\D*)$|^(\D*0),(\d+)(\D*)$`)

// Amount is Number for a reference as someone wrote it, whose value ParseNumber gave. If the reference has a unit,
// the answer may leave it out but not give another. The answer may have a decimal comma.
func Amount(reference string, value *big.Rat) Verifier {
	return func(answer string) bool {
		want := parseAnswer(reference)
		if !want.IsNumeral() {
			want = formula.Number(value)
		}
		return Plain(answer) == Plain(reference) || parseAnswer(answer).Spells(want) ||
			!value.IsInt() && parseAnswer(decimalComma.ReplaceAllString(answer, "$1$4.$2$5$3$6")).Spells(want)
	}
}

// Fraction accepts numerator/denominator in exactly those terms.
func Fraction(numerator, denominator string) Verifier {
	return func(answer string) bool {
		return strings.Replace(numberText(answer), " / ", "/", 1) == numerator+"/"+denominator
	}
}

const (
	maxNumber = 256 // bytes; with a three-digit exponent this bounds the arithmetic
	decimal   = `(?:(?:[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d{0,2}(?: \d{3})+|\d+)(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,3})?`
)

var (
	quantity = regexp.MustCompile(`^(?:[a-zA-Z] ?= ?)?([-+]?) ?\p{Sc}? ?([-+]?)` + // signs
		`(?:(\d+) (\d+)/(\d+)|(` + decimal + `)(?: ?/ ?(` + decimal + `))?)` + // a mixed number, or a ratio
		`((?: ?[%°\p{Sc}]| ?[\pL][\pL/.²³]*(?:\^[23])?){0,1}(?: [\pL][\pL/.²³]*(?:\^[23])?){0,2})$`) // a unit
	latexFraction = regexp.MustCompile(`(\d?) ?\\[dt]?frac ?(?:\{ ?(-?[\d.,]+) ?\}|(\d)) ?(?:\{ ?([\d.,]+) ?\}|(\d))`)
	latexText     = regexp.MustCompile(`\\(?:text|mathrm|mbox) ?\{([^{}]*)\}`)
	latexSymbols  = strings.NewReplacer(`\$`, "$", `\%`, "%", `{,}`, ",", `\,`, " ", `\!`, "", `\ `, " ", `^\circ`, "°", `^{\circ}`, "°",
		"−", "-", "⁄", "/")
	// Words after a number that change or hedge it, and so are no unit.
	notAUnit = regexp.MustCompile(`(?i)(?:^| )(?:or|and|to|not|no|is|isn|maybe|plus|minus|times|more|less|squared|cubed|pi|π|[ekixy]|` +
		`zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|twenty|(?:dozen|half|third|quarter|hundred|thousand|[mb]illion|trillion)s?)(?: |$)`)
)

// ParseNumber reads one number as people write it: with thousands separators, a
// currency sign or a unit, as a fraction or a mixed number, in LaTeX or not.
// Rows' references depend on it, so it must not change.
func ParseNumber(text string) (*big.Rat, bool) {
	if len(text) > maxNumber {
		return nil, false
	}
	m := quantity.FindStringSubmatch(numberText(text))
	if m == nil {
		return nil, false
	}
	sign, whole, numerator, denominator, unit := m[1]+m[2], m[3], m[4]+m[6], m[5]+m[7], m[8]
	if len(sign) > 1 || unit != "" && notAUnit.MatchString(unit) {
		return nil, false
	}
	value := rational(numerator)
	if denominator != "" {
		divisor := rational(denominator)
		if divisor.Sign() == 0 {
			return nil, false
		}
		value.Quo(value, divisor)
	}
	if whole != "" {
		value.Add(value, rational(whole))
	}
	if sign == "-" {
		value.Neg(value)
	}
	return value, true
}

// numberText rewrites LaTeX and typographic signs as plain text.
func numberText(text string) string {
	text = latexSymbols.Replace(Plain(text))
	if strings.Contains(text, `\`) {
		text = latexText.ReplaceAllString(text, " $1")
		text = latexFraction.ReplaceAllString(text, "$1 $2$3/$4$5")
	}
	return strings.Join(strings.Fields(text), " ")
}

var separators = strings.NewReplacer(",", "", " ", "")

// rational converts text that matches the pattern decimal.
func rational(text string) *big.Rat {
	value, _ := new(big.Rat).SetString(separators.Replace(text))
	return value
}
