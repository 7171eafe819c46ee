package dataset

import (
	"cmp"
	"fmt"
	"math/big"
	"regexp"
	"strings"

	"golang.org/x/text/width"
)

// A numeral is a bare number's canonical spelling under each decimal mark, or
// "" under a mark that cannot have written it. "1,200" has both, and they differ.
type numeral struct{ point, comma string }

var (
	pointNumeral  = regexp.MustCompile(`^[-+]?(?:(?:0|[1-9]\d{0,250}|[1-9]\d{0,2}(?:[, ']\d{3}){1,80})(?:\.\d{1,250})?|\.\d{1,250})(?:[eE][-+]?\d{1,3})?$`)
	dropGrouping  = strings.NewReplacer(",", "", " ", "", "'", "")
	swapMarks     = strings.NewReplacer(",", ".", ".", ",")
	typographical = strings.NewReplacer("−", "-", "’", "'", "\u2009", " ")
)

// isInteger reports whether a text is a whole number in its canonical spelling.
func isInteger(text string) bool {
	digits := strings.TrimPrefix(text, "-")
	return text == "0" || isDigits(digits) && digits[0] != '0'
}

func isDigits(text string) bool {
	const most = 250
	return text != "" && len(text) <= most && !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

// canonicalNumber spells a number with a decimal point in its shortest plain form: 51 for 51.0 or 5.1e1.
func canonicalNumber(text string) (string, bool) {
	if isInteger(text) {
		return text, true
	}
	whole, fraction, _ := strings.Cut(text, ".")
	if isInteger(whole) && isDigits(fraction) { // most decimals, and far quicker
		return strings.TrimSuffix(strings.TrimRight(text, "0"), "."), true
	}
	if !hasDigit(text) || !pointNumeral.MatchString(text) {
		return "", false
	}
	value, _ := new(big.Rat).SetString(dropGrouping.Replace(text))
	places, _ := value.FloatPrec()
	return value.FloatString(places), true
}

func readNumeral(text string) (n numeral, ok bool) {
	if isInteger(text) {
		return numeral{text, text}, true
	}
	text = typographical.Replace(width.Fold.String(text))
	n.point, _ = canonicalNumber(text)
	if _, fraction, _ := strings.Cut(text, "."); len(fraction) == 3 || !isDigits(fraction) { // else its point groups no thousands
		n.comma, _ = canonicalNumber(swapMarks.Replace(text))
	}
	return n, n != numeral{}
}

var amount = regexp.MustCompile(`^[^\d.,]*(\d[\d.,]*\d)[^\d]*$`)

// readAmount is readNumeral for a number that may have a unit or a currency sign.
func readAmount(text string) (numeral, bool) {
	if n, ok := readNumeral(text); ok {
		return n, true
	}
	if !hasDigit(text) {
		return numeral{}, false
	}
	if m := amount.FindStringSubmatch(text); m != nil && (isQuantity(text) || isQuantity(swapMarks.Replace(text))) {
		return readNumeral(m[1])
	}
	return numeral{}, false
}

// settleNumber spells a row of a file of numbers canonically. There anything
// but a formula is more likely a mistake than an answer.
func (f *File) settleNumber(r *Row) error {
	r.Verifier = cmp.Or(r.Verifier, Number)
	n, bare := readNumeral(r.Answer)
	canonical, comma := n.point, f.plan.comma
	if comma && !r.typed && !r.marked {
		canonical = n.comma
	}
	switch {
	case r.Verifier == Choice:
	case canonical != "":
		r.Answer = canonical
	case f.isExport && !isQuantity(r.Answer):
		r.Verifier = Text
	case bare && !r.marked && (comma || f.Verifier != Math):
		return fmt.Errorf("the answer %q does not fit --decimal %s; correct one of them", r.Answer, f.options.Decimal)
	case comma && strings.ContainsAny(r.Answer, ".,") && isQuantity(swapMarks.Replace(r.Answer)):
		r.Answer = swapMarks.Replace(r.Answer)
	case isQuantity(r.Answer):
	case f.Verifier == Math, f.options.Verifier == Number, r.marked, strings.ContainsAny(r.Answer, `\^`), qualified.MatchString(r.Answer):
		r.Verifier = Text
	default:
		return fmt.Errorf("the answer %.40q is not a number, as most are; correct it, or give --verifier math", r.Answer)
	}
	return nil
}

// Padded matches a number with zeros in front, as AIME writes them, or with its unit in brackets.
var Padded = regexp.MustCompile(`^(?:0(\d\d?)|(-?\d[\d.,/]*) \([\pL][\pL '’/-]*\))$`)

// decimalMarks are the first rows whose answer can have only a decimal point, only a decimal comma, or either.
type decimalMarks struct{ point, comma, either *Row }

func (m *decimalMarks) add(r *Row, n numeral) {
	switch {
	case n.point == n.comma:
	case n.comma == "":
		m.point = cmp.Or(m.point, r)
	case n.point == "":
		m.comma = cmp.Or(m.comma, r)
	default:
		m.either = cmp.Or(m.either, r)
	}
}

// decimalComma decides the file's decimal mark from the answers that can be read only one way.
func (f *File) decimalComma(marks decimalMarks) (bool, error) {
	o, point, comma, either := f.options, marks.point, marks.comma, marks.either
	if o.Decimal != "" {
		return o.Decimal == "comma", nil
	}
	switch {
	case f.Verifier == Math && (point != nil || f.separator == 0): // among formulas, "1,3" is a list
	case point != nil && comma != nil && f.separator == 0 && o.Verifier == "": // no spreadsheet wrote it
		f.Verifier = Math
		f.Notef("%s: %q is read as a list, since %q has a decimal point", comma.Place, comma.Answer, point.Answer)
	case point != nil && comma != nil:
		return false, comma.Place.Wrap(fmt.Errorf("the answer %q has a decimal comma, but %q in %s has a point; use one mark, or give --verifier math if it is a list",
			comma.Answer, point.Answer, point.Place))
	case comma != nil && f.separator != 0:
		f.Notef("numbers are read with a decimal comma, as in %q; if that is a list, give --verifier math --decimal point", comma.Answer)
		return true, nil
	case comma != nil:
		return false, comma.Place.Wrap(fmt.Errorf("the answer %q may have a decimal comma or be a list; give --decimal comma or --verifier math", comma.Answer))
	case either != nil && point == nil && f.separator == ';':
		n, _ := readAmount(either.Answer)
		return false, either.Place.Wrap(fmt.Errorf("the answer %q is %s with --decimal point and %s with --decimal comma; give one of them", either.Answer, n.point, n.comma))
	}
	return false, nil
}
