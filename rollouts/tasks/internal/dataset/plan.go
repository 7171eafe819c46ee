package dataset

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"starling/rollouts/tasks/internal/verify"
)

// A plan is what the whole file decides about each of its rows.
type plan struct {
	options   optionPlan
	kind      Verifier // of most rows' identities
	joinRoots bool     // a list of unequal values is one answer
	comma     bool     // is the decimal mark
}

// traits are what one row says about the plan.
type traits struct {
	options optionTraits
	answer  answerTraits
}

func (f *File) traitsOf(r *Row) traits {
	if r.Unanswered {
		return traits{}
	}
	if r.options != nil { // its answer is studied once the options are settled
		return traits{options: r.optionTraits()}
	}
	return traits{answer: f.answerTraits(r)}
}

// A survey adds up the rows' traits.
type survey struct {
	rows    int
	options optionSurvey
	answers answerSurvey
	sample  *sample
}

func (s *survey) add(r *Row, t traits) {
	if s.rows++; r.options != nil {
		s.options.add(r, t.options)
	} else if !r.Unanswered {
		s.answers.add(r, t.answer)
	}
}

// decide makes the plan.
func (f *File) decide(ctx context.Context, s *survey) (err error) {
	if err := f.checkLeftOut(s.rows); err != nil || f.settled {
		return err
	}
	if err := f.checkUnused(s.sample); err != nil {
		return err
	}
	if s.options.rows > 0 {
		if f.plan.options, err = f.planOptions(s.options); err != nil {
			return err
		}
		if s.answers, err = f.surveyAnswers(ctx); err != nil {
			return err
		}
	}
	return f.planAnswers(s.answers)
}

// surveyAnswers studies the answers as they are once the options have been settled.
func (f *File) surveyAnswers(ctx context.Context) (s answerSurvey, err error) {
	type studied struct {
		row    *Row // nil if it is faulty, which indexing reports
		traits answerTraits
	}
	work := func(stored storedRow) studied {
		row, _ := decode(stored.encoded)
		if row.Unanswered || f.plan.options.settle(row) != nil {
			return studied{}
		}
		return studied{row, f.answerTraits(row)}
	}
	err = inOrder(ctx, f.store.all(), storedRow.size, work, func(r studied) error {
		if r.row != nil {
			s.add(r.row, r.traits)
		}
		return nil
	})
	return s, err
}

// settle gives a row its options, its verifier and its answer's canonical spelling.
func (f *File) settle(r *Row) error {
	if r.Unanswered {
		r.Verifier = Text
	}
	if f.settled || r.Unanswered {
		return nil
	}
	if err := f.plan.options.settle(r); err != nil {
		return err
	}
	if f.plan.joinRoots {
		r.joinRoots()
	}
	if f.plan.kind == Number {
		return f.settleNumber(r)
	}
	switch r.Verifier = cmp.Or(r.Verifier, f.plan.kind); r.Verifier {
	case Choice:
		letter, _ := r.chosenLetter()
		if letter != "" {
			r.Answer = letter
		} else if r.Verifier = Text; f.options.Verifier == Choice {
			return fmt.Errorf("the answer %.40q is not a letter of an option; correct it or give --verifier text", r.Answer)
		}
	case Regexp:
		for _, pattern := range append([]string{r.Answer}, r.Aliases...) {
			if _, err := verify.Regexp(pattern); err != nil {
				return fmt.Errorf("the answer is not a regular expression: %w", err)
			}
		}
	case Text:
		// A number among texts is still a number, and so the same row as in a file of numbers.
		if canonical, ok := canonicalNumber(r.Answer); ok && f.options.guesses() {
			r.Answer, r.Verifier = canonical, Number
		}
	}
	return nil
}

// guesses reports whether the answers decide each row's verifier.
func (o Options) guesses() bool { return o.Verifier == "" || o.Verifier == Math }

// allowsOptions reports whether a row may be a multiple-choice question.
func (o Options) allowsOptions() bool { return o.Verifier == "" || o.Verifier == Choice }

func hasDigit(text string) bool { return strings.ContainsAny(text, "0123456789") }
