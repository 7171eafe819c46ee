package dataset

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"starling/rollouts/tasks/internal/verify"
)

// answerTraits say what kinds of answer a row's could be.
type answerTraits struct {
	letter, listed  bool // it is an option's letter; of an option that the prompt lists
	letters         int  // how many of the listed options it names, as in "A, C"
	number, formula bool
	binary          bool    // it is all zeros and ones
	roots           *Row    // the row with its list of unequal values made one answer, if it has such a list
	amount          numeral // unless its decimal mark is certain
}

func (f *File) answerTraits(r *Row) (t answerTraits) {
	o, joined := f.options, *r
	if r.Puzzle != nil || !o.guesses() && o.Verifier != Number && o.Verifier != Choice {
		return t
	}
	amount, isNumber := readAmount(r.Answer)
	if o.guesses() && joined.joinRoots() {
		t.roots = new(joined)
		t.amount, _ = readAmount(joined.Answer)
	} else {
		t.amount = amount
	}
	if r.typed || r.marked {
		t.amount = numeral{}
	}
	plain := isNumber && !strings.ContainsAny(r.Answer, `\^`) // "-4,3" may be -4.3
	t.formula = !plain && !isWords(r.Answer) && (strings.Contains(r.Answer, `\`) || verify.IsFormula(r.Answer) || Padded.MatchString(r.Answer))
	t.number, t.binary = isNumber || isQuantity(r.Answer), strings.Trim(r.Answer, "01") == ""
	if !plain {
		letter, listed := r.chosenLetter()
		t.letter, t.listed, t.letters = letter != "", listed, len(r.chosenLetters())
	}
	return t
}

// isWords reports whether a text is only ASCII letters, spaces and underscores, which no closer look can make a formula.
func isWords(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r != ' ' && r != '_' && (r|0x20 < 'a' || r|0x20 > 'z') })
}

type answerSurvey struct {
	rows, letters, listed int
	letterSets, several   int // rows that name listed options; more than one
	numbers, either       int // answers that are numbers; numbers or formulas
	formulas, notBinary   bool
	puzzles               bool
	roots                 *Row // the first with a list of unequal values
	marks                 decimalMarks
}

func (s *answerSurvey) add(r *Row, t answerTraits) {
	s.rows++
	s.letters, s.listed = s.letters+int(bit(t.letter)), s.listed+int(bit(t.listed))
	s.letterSets, s.several = s.letterSets+int(bit(t.letters > 0)), s.several+int(bit(t.letters > 1))
	s.numbers, s.either = s.numbers+int(bit(t.number)), s.either+int(bit(t.number || t.formula))
	s.formulas, s.notBinary, s.puzzles = s.formulas || t.formula, s.notBinary || !t.binary, r.Puzzle != nil
	s.roots = cmp.Or(s.roots, t.roots)
	s.marks.add(cmp.Or(t.roots, r), t.amount)
}

// nearlyAll leaves room for the few broken rows that public benchmarks have.
func (s *answerSurvey) nearlyAll(rows int) bool { return 10*rows >= 9*s.rows }

// guess returns the kind of most answers, and whether they are mathematics that needs Math.
func (s *answerSurvey) guess() (kind Verifier, math bool) {
	switch {
	case s.puzzles:
		return Countdown, false
	case s.rows == 0:
		return Text, false
	case s.letters == s.rows || s.nearlyAll(s.listed):
		return Choice, false
	case 2*s.numbers > s.rows:
		kind = Number
	default:
		kind = Text
	}
	return kind, s.formulas && 3*s.either >= s.rows && s.notBinary // in strings of bits, zeros in front count
}

// planAnswers chooses the verifier and the decimal mark.
func (f *File) planAnswers(s answerSurvey) (err error) {
	o, p := f.options, &f.plan
	if o.allowsOptions() && s.several > 0 && s.nearlyAll(s.letterSets) {
		p.kind, f.Verifier = Text, Choices
		return nil
	}
	math := false
	if p.kind = o.Verifier; o.guesses() {
		p.kind, math = s.guess()
		math = math || o.Verifier == Math
		p.joinRoots = s.roots != nil && (p.kind == Number || math)
	}
	if p.joinRoots {
		f.Notef("%s: a list of unequal values, here %.40q, is right only as a whole; with --verifier number each is", s.roots.Place, s.roots.Answer)
	}
	if f.Verifier = p.kind; math || p.joinRoots {
		f.Verifier = Math
	}
	if p.kind == Number {
		p.comma, err = f.decimalComma(s.marks)
	}
	return err
}

// joinRoots makes one answer of a list of unequal values, such as an equation's roots, and reports whether it did.
func (r *Row) joinRoots() bool {
	noValue := func(text string) bool { _, isNumber := readAmount(text); return !isNumber && !verify.IsFormula(text) }
	if len(r.Aliases) == 0 || noValue(r.Answer) || slices.ContainsFunc(r.Aliases, noValue) ||
		slices.ContainsFunc(r.Aliases, func(alias string) bool { return !verify.Differs(alias, r.Answer) }) {
		return false
	}
	r.Answer, r.Aliases = r.Answer+", "+strings.Join(r.Aliases, ", "), nil
	return true
}

// isQuantity reports whether an answer is a fraction, or a number with a unit.
func isQuantity(answer string) bool {
	if !hasDigit(answer) {
		return false
	}
	_, ok := verify.ParseNumber(answer)
	return ok && !code.MatchString(answer) && !qualified.MatchString(answer)
}

// qualified matches a number whose suffix is no unit to ignore: "12 April" is
// not "12 March", "3 am" is not "3 pm", and "2" is not "2n".
var qualified = regexp.MustCompile(`^-?[\d.,]+(?:[abnqrz]|M|bn|(?i: ?(?:[ap]\.?m|b\.?c|bce|a\.?d|ce|` +
	`jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)))\.?$`)

// code matches what begins like a number but is compared letter by letter: "007", "1f", "2nd".
var code = regexp.MustCompile(`^(?:0\d|\d+(?:[a-fA-F]+|st|nd|rd|th)$)`)
