package dataset

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"starling/rollouts/tasks/internal/verify"
)

// A Verifier names a way of judging completions.
type Verifier string

// The verifiers. All but Command are built in.
const (
	Number  Verifier = "number"
	Text    Verifier = "text"
	Choice  Verifier = "choice"
	Regexp  Verifier = "regex"
	Command Verifier = "command"
)

// Build returns the built-in verifier of a row. Under Command it is the one
// that suits the answer, for lenient figures, or nil.
func (r *Row) Build() (verify.Verifier, error) {
	switch r.Verifier {
	case Regexp:
		return verify.Regexp(r.Answer)
	case Choice:
		return verify.Choice(r.Answer, r.Turns[len(r.Turns)-1].Content), nil
	case Number, Command:
		if value, ok := verify.ParseNumber(r.Answer); ok {
			return verify.Number(value), nil
		}
	}
	if r.Answer == "" {
		return nil, nil
	}
	return verify.Text(r.Answer), nil
}

// What spreadsheets and pandas write in place of a value.
var placeholderValue = regexp.MustCompile(`^(?:#(?:N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)|NaN|<NA>)$`)

// setAnswer keeps a value's final answer.
func (r *Row) setAnswer(value any, verifier Verifier) (err error) {
	if list, ok := value.([]any); ok && len(list) == 1 {
		value = list[0]
	}
	_, r.typed = value.(json.Number)
	if r.Answer, err = scalarText(value); err != nil {
		return err
	}
	if verifier != Regexp && verifier != Command && strings.ContainsAny(r.Answer, `#\<`) {
		if final, ok := verify.Marked(r.Answer); ok {
			r.Answer, r.marked = strings.Clone(final), true
		}
	}
	switch {
	case r.Answer == "":
		return errEmpty
	case verifier == "" && placeholderValue.MatchString(r.Answer):
		return fmt.Errorf("is %q, which stands for a missing value; fill it in or remove the row", r.Answer)
	}
	return nil
}

// settleAnswers gives every row its verifier and its answer's canonical spelling.
func (f *File) settleAnswers(o Options, separator byte) error {
	if o.Verifier == "" || o.Verifier == Choice {
		if err := f.letterPositions(); err != nil {
			return err
		}
	}
	if f.Verifier = o.Verifier; f.Verifier == "" {
		f.Verifier = f.guessVerifier()
	}
	if f.Verifier == Number {
		return f.settleNumbers(o, separator)
	}
	for i := range f.Rows {
		row := &f.Rows[i]
		row.Verifier = f.Verifier
		switch f.Verifier {
		case Choice:
			letter, ok := verify.ParseChoice(row.Answer)
			if !ok {
				return row.Place.Wrap(fmt.Errorf("the answer %.40q is not a letter from A to J; correct it or give --verifier text", row.Answer))
			}
			row.Answer = letter
		case Regexp:
			if _, err := row.Build(); err != nil {
				return row.Place.Wrap(fmt.Errorf("the answer is not a regular expression: %w", err))
			}
		case Text:
			// A number among texts is still a number, and so the same row as in a file of numbers.
			if canonical, ok := canonicalNumber(row.Answer); ok && o.Verifier == "" {
				row.Answer, row.Verifier = canonical, Number
			}
		}
	}
	return nil
}

func (f *File) guessVerifier() Verifier {
	if !slices.ContainsFunc(f.Rows, func(r Row) bool { _, ok := verify.ParseChoice(r.Answer); return !ok }) {
		return Choice
	}
	numbers := 0
	for _, row := range f.Rows {
		if _, ok := readAmount(row.Answer); ok || isQuantity(row.Answer) {
			numbers++
		}
	}
	if 2*numbers > len(f.Rows) {
		return Number
	}
	return Text
}

// isQuantity reports whether an answer is a fraction, or a number with a unit.
func isQuantity(answer string) bool {
	_, ok := verify.ParseNumber(answer)
	return ok && !code.MatchString(answer) && !qualified.MatchString(answer)
}

// qualified matches a number whose suffix is no unit to ignore: "12 April" is
// not "12 March", "3 am" is not "3 pm", and "2" is not "2n".
var qualified = regexp.MustCompile(`^-?[\d.,]+(?:[abnqrz]|M|bn|(?i: ?(?:[ap]\.?m|b\.?c|bce|a\.?d|ce|` +
	`jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)))\.?$`)

// code matches what begins like a number but is compared letter by letter: "007", "1f", "2nd".
var code = regexp.MustCompile(`^(?:0\d|\d+(?:[a-fA-F]+|st|nd|rd|th)$)`)
