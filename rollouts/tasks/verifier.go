package tasks

import (
	"cmp"
	"slices"
	"strings"

	"starling/rollouts/tasks/internal/dataset"
	"starling/rollouts/tasks/internal/verify"
)

// checkOf returns a row's built-in verifier. Under the user's own reward it
// is the one that suits the answer, for lenient figures, if there is an answer.
func (f *file) checkOf(row *dataset.Row) check {
	c := check{name: row.Verifier, choice: f.classes || row.Verifier == dataset.Choice || f.Verifier == dataset.Choices}
	c.Question = row.Turns[len(row.Turns)-1].Content
	switch {
	case row.Verifier == dataset.Choice:
	case f.Verifier == dataset.Math, f.Verifier == dataset.Choices:
		c.name = f.Verifier
	case row.Verifier == dataset.Text && (f.exact || f.guessed && !f.classes && verify.Respells(row.Answer, c.Question)):
		c.name = dataset.Exact
	}
	c.Whole = c.name == dataset.Text || c.name == dataset.Exact
	if c.Accepts = f.verifier(c.name, row.Answer, row); row.Unanswered {
		c.Accepts = func(string) bool { return false }
	}
	if letter := row.ListedLetter(); letter != "" && f.guessed && (c.name == dataset.Text || c.name == dataset.Number || c.name == dataset.Math) {
		byText, byLetter := c.Accepts, verify.Choice(letter, c.Question)
		c.Accepts = func(answer string) bool { return byText(answer) || byLetter(answer) }
	}
	if len(row.Aliases) == 0 {
		return c
	}
	each, others := []verify.Verifier{c.Accepts}, c.name
	if c.name == dataset.Number { // "1972" may be listed with "14 December", which is not 14
		others = dataset.Text
	}
	for _, alias := range row.Aliases {
		each = append(each, f.verifier(others, alias, row))
	}
	c.Accepts = func(answer string) bool {
		return slices.ContainsFunc(each, func(accepts verify.Verifier) bool { return accepts(answer) })
	}
	return c
}

func (f *file) verifier(name dataset.Verifier, answer string, row *dataset.Row) verify.Verifier {
	question := row.Turns[len(row.Turns)-1].Content
	// A reference may be a whole reply, and no completion is judged by its thought.
	text := cmp.Or(strings.TrimSpace(verify.AfterThought(answer)), answer)
	switch name {
	case dataset.Countdown:
		return verify.Countdown(row.Puzzle.Numbers, row.Puzzle.Target).Verifier()
	case dataset.Choice:
		return verify.Choice(answer, question)
	case dataset.Choices:
		return verify.Choices(answer)
	case dataset.Regexp:
		accepts, _ := verify.Regexp(answer) // reading has checked it
		return accepts
	case dataset.Exact:
		return verify.Exact(text)
	case dataset.Math:
		reference := dataset.Padded.ReplaceAllString(text, "$1$2")
		if accepts, err := verify.Math(reference); err == nil {
			worked := verify.Worked(accepts, reference, question)
			return func(given string) bool { return given == text || worked(given) }
		}
	case dataset.Number, dataset.Command:
		if value, ok := verify.ParseNumber(answer); ok {
			return verify.Worked(verify.Amount(answer, value), answer, question)
		}
	}
	switch {
	case answer == "":
		return nil
	case f.classes: // two of them may differ by no more than an article
		return verify.Text(text)
	}
	return verify.Phrase(text)
}

// studyAnswers notes how a file's answers stand to its questions, which one row alone cannot tell.
func (f *file) studyAnswers(rows []*dataset.Row, verifier string) {
	const several = 10
	respelt, unchanged := 0, 0
	for _, row := range rows {
		if question := row.Turns[len(row.Turns)-1].Content; question == row.Answer {
			unchanged++
		} else if f.Verifier == dataset.Text && verify.Respells(row.Answer, question) {
			respelt++
		}
	}
	f.guessed = verifier == ""
	f.exact = verifier == string(dataset.Exact) || f.guessed && !f.classes && respelt > 0 && 2*respelt >= len(rows)-unchanged
	f.corrects = unchanged >= max(several, len(rows)/10) && 4*unchanged <= 3*len(rows)
}

// verifierName is that of most of the file's rows.
func (f *file) verifierName() string {
	if f.unjudged {
		return "none"
	}
	if f.exact && f.Verifier == dataset.Text {
		return string(dataset.Exact)
	}
	return string(f.Verifier)
}
