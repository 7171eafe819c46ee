package dataset

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"starling/rollouts/tasks/internal/table"
)

// MaxClasses is the most distinct answers that are taken for classes.
const MaxClasses = 100

// A Summary is what is known of all the rows together.
type Summary struct {
	LongestAnswer int          // in bytes
	AnswerBytes   int          // of all together
	Multiline     bool         // some answer has several lines
	OwnSystem     *table.Place // the first row that has its own system message
	Solutions     SolutionSummary

	rows, texts     int
	answers         map[string]int // rows that have each, until there are more than MaxClasses
	marker, aliased *table.Place   // the first rows with a chat template's marker, and with several answers
}

func (s *Summary) summarize(r *Row) {
	if s.Solutions.add(r); r.Unanswered {
		return
	}
	if s.rows++; s.rows == 1 {
		s.answers = map[string]int{}
	}
	if len(s.answers) <= MaxClasses {
		s.answers[strings.Clone(r.Answer)]++
	}
	s.LongestAnswer, s.AnswerBytes = max(s.LongestAnswer, len(r.Answer)), s.AnswerBytes+len(r.Answer)
	s.Multiline = s.Multiline || strings.Contains(r.Answer, "\n")
	if r.Verifier == Text {
		s.texts++
	}
	if s.OwnSystem == nil && r.Turns[0].Role == "system" {
		s.OwnSystem = &r.Place
	}
	if s.marker == nil && strings.HasPrefix(r.Turns[0].Content, "<|") {
		s.marker = &r.Place
	}
	if s.aliased == nil && len(r.Aliases) > 0 {
		s.aliased = &r.Place
	}
}

// Classes returns how many rows have each answer, if the answers are a few that recur. Else it returns nil.
// The caller must not change the map.
func (s *Summary) Classes() map[string]int {
	if len(s.answers) > min(MaxClasses, s.rows/3) {
		return nil
	}
	return s.answers
}

var (
	secondOption = regexp.MustCompile(`(?i)\bb\b`)
	namedAnswer  = regexp.MustCompile(`(?i)answer|solution|truth|result|message`)
)

// noteSurprises tells of rows that would not teach what the user expects.
func (f *File) noteSurprises(first *Row) {
	if f.marker != nil {
		f.Notef("%s begins with a chat template's marker, which the model is shown as text; give the bare question", f.marker)
	}
	if f.aliased != nil {
		f.Notef("where a row lists several answers, as %s does, any one of them earns the reward", f.aliased)
	}
	showsOptions := func(turn Turn) bool { return secondOption.MatchString(turn.Content) }
	if f.Verifier == Choice && !slices.ContainsFunc(first.Turns, showsOptions) {
		f.Notef(`the answers are letters, but %s shows no options; add their columns, as in --prompt '{1}\nA) {2}\nB) {3}'`, first.Place)
	}
	if f.Verifier == Number && f.Classes() != nil && !namedAnswer.MatchString(f.Answer) {
		names := "write their names instead"
		if column := f.selection.restated; column != "" {
			names = fmt.Sprintf("give --answer %s if that holds their names", f.flagValue(column))
		}
		f.Notef("the answers look like the numbers of classes, which the model cannot know; %s, or explain them with --system", names)
	}
	if f.texts > 0 && f.Verifier == Number {
		f.Notef("%d answers are not numbers, and are compared as text", f.texts)
	} else if f.texts > 0 && f.Verifier == Choice {
		f.Notef("%d answers name no option, and are compared as text", f.texts)
	}
	if f.Verifier != Command {
		f.noteOddAnswers(first)
	}
}

// encodedList matches a list of texts or an object, as JSON or Python spells it.
var encodedList = regexp.MustCompile(`^[\[{]\s*["']`)

// noteOddAnswers tells of a column that loads, but hardly holds the answers as a model should give them.
func (f *File) noteOddAnswers(first *Row) {
	const several = 5 // rows
	if f.rows >= several && len(f.answers) == 1 {
		f.Notef("every row has the answer %.40q, as if the true ones were withheld; choose another column or file", first.Answer)
	}
	if encodedList.MatchString(first.Answer) {
		f.Notef("the answer of %s is a list or an object saved as text, and a completion must copy its brackets and quotes; "+
			"save it as a real list, or judge with --reward", first.Place)
	}
}
