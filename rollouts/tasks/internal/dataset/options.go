package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"starling/rollouts/tasks/internal/table"
	"starling/rollouts/tasks/internal/verify"
)

// maxOptions is as many as there are letters.
const maxOptions = 26

// options are those of one multiple-choice question. One text alone holds them all, lettered as the file likes.
type options struct{ texts, labels []string }

var (
	optionLabel   = regexp.MustCompile(`^\(?([A-Za-z]) ?[).:] *`)
	lettersListed = regexp.MustCompile(`(?is)\bA ?[).:].*\bB ?[).:]`)
)

// readOptions returns nil if the columns hold no options in this row.
func readOptions(columns []string, fields map[string]any, answer string) (*options, error) {
	if len(columns) == 0 {
		return nil, nil
	}
	var texts, labels []any
	for _, column := range columns {
		switch value := structured(firstOf(fields, column)).(type) {
		case []any:
			for _, item := range value { // "x", or {"label": "A", "text": "x"}
				if object, ok := item.(map[string]any); ok {
					item, labels = object["text"], append(labels, object["label"])
				}
				texts = append(texts, item)
			}
		case map[string]any: // {"label": ["A"], "text": ["x"]}, or {"A": "x"}
			texts, _ = value["text"].([]any)
			labels, _ = value["label"].([]any)
			for _, key := range slices.Sorted(maps.Keys(value)) {
				if len(key) == 1 && value[key] != nil {
					texts, labels = append(texts, value[key]), append(labels, key)
				}
			}
		case string:
			if len(columns) == 1 && strings.HasPrefix(value, "[") {
				return nil, fmt.Errorf("the options (%s) are not a JSON list; save the file as JSON Lines or Parquet", column)
			}
			texts = append(texts, value)
		default:
			texts = append(texts, value)
		}
	}
	o := &options{}
	o.labels, _ = textsOf(labels) // what is no text stays empty
	o.texts, _ = textsOf(texts)
	for len(o.texts) > 0 && o.texts[len(o.texts)-1] == "" {
		o.texts = o.texts[:len(o.texts)-1]
	}
	if len(o.texts) == 0 {
		return nil, nil
	} else if wrongName.MatchString(foldName(columns[0])) { // in an order that does not give the answer away
		o.texts = slices.Sorted(slices.Values(append(o.texts, answer)))
	}
	bare := slices.Clone(o.texts)
	for i, text := range o.texts {
		label := optionLabel.FindStringSubmatch(text)
		if label == nil || len(bare) == 1 || strings.ToUpper(label[1]) != letterOf(i) {
			return o, nil
		}
		bare[i] = text[len(label[0]):]
	}
	return &options{bare, o.labels}, nil
}

func letterOf(position int) string { return string(rune('A' + position)) }

func lettered(texts []string) string {
	lines := make([]string, len(texts))
	for i, text := range texts {
		lines[i] = letterOf(i) + ") " + text
	}
	return strings.Join(lines, "\n")
}

// The ways in which an answer names an option.
const (
	byLabel = iota
	byText
	fromZero
	fromOne
	bySeveralLetters
	ways
)

// find returns the position of the option that an answer names in one way, or a negative number.
// Of several options, it is the first's.
func (o *options) find(answer string, way int) (position int) {
	switch way {
	case byText:
		return slices.Index(o.texts, answer)
	case bySeveralLetters:
		if letters := verify.ParseChoices(answer); o.hasInOrder(letters) {
			return int(letters[0] - 'A')
		}
		return o.findByLabelOrText(answer)
	case byLabel:
		position = o.findLabel(answer)
	default:
		number, err := strconv.Atoi(answer)
		if position = number - (way - fromZero); err != nil {
			return -1
		}
	}
	if position >= len(o.texts) {
		return -1
	}
	return position
}

// findLabel takes the file's own label, a letter, or a letter with its option's text.
func (o *options) findLabel(answer string) int {
	if position := slices.Index(o.labels, answer); position >= 0 {
		return position
	}
	letter, text := parseLabel(answer)
	if letter == "" {
		return -1
	}
	position := int(letter[0] - 'A')
	if text != "" && (position >= len(o.texts) || !verify.Text(o.texts[position])(text)) {
		return -1
	}
	return position
}

func (o *options) findByLabelOrText(answer string) int {
	if position := o.find(answer, byLabel); position >= 0 {
		return position
	}
	return o.find(answer, byText)
}

// shown returns the options as they stand in a prompt.
func (o *options) shown() string {
	switch {
	case o == nil:
		return ""
	case len(o.texts) == 1:
		return o.texts[0]
	}
	return lettered(o.texts)
}

type optionTraits struct {
	fits      [ways]bool
	mentioned bool // the prompt holds them all
	several   bool // the answer names more than one
	twofold   bool // it names one by its text, and another by its position
}

func (r *Row) optionTraits() optionTraits {
	t := optionTraits{mentioned: r.mentionsOptions(), twofold: r.namesTwoOptions()}
	for way := range t.fits {
		t.fits[way] = r.options.find(r.Answer, way) >= 0
	}
	t.several = t.fits[bySeveralLetters] && !t.fits[byLabel] && !t.fits[byText]
	return t
}

type optionSurvey struct {
	rows, mentioned  int
	fits             [ways]int
	most             int // options in a row
	several, twofold bool
	first            table.Place
}

func (s *optionSurvey) add(r *Row, t optionTraits) {
	if s.rows++; s.rows == 1 {
		s.first = r.Place
	}
	for way, fits := range t.fits {
		s.fits[way] += int(bit(fits))
	}
	s.mentioned, s.most = s.mentioned+int(bit(t.mentioned)), max(s.most, len(r.options.texts))
	s.several, s.twofold = s.several || t.several, s.twofold || t.twofold
}

// An optionPlan says what becomes of a row's options. The zero plan leaves the row as it is.
type optionPlan struct {
	show  bool // they go after the prompt
	named bool // the answer names one, and becomes its letter
	way   int
}

func (f *File) planOptions(s optionSurvey) (optionPlan, error) {
	if !s.several {
		s.fits[bySeveralLetters] = 0
	}
	columns, templated := f.selection.options, f.options.Prompt != ""
	way := slices.Index(s.fits[:], slices.Max(s.fits[:]))
	if columns == nil { // the options were scored in the answer
		way, s.twofold = byText, false
	}
	named := 2*s.fits[way] > s.rows && s.most > 1
	switch {
	case (s.mentioned == s.rows || templated) && (way == byText || !named):
		return optionPlan{}, nil
	case !named && len(columns) > 1:
		return optionPlan{}, f.refuseGuess(fmt.Errorf("the answers name none of the options in %.40q; if those are the wrong answers, "+
			"rename them wrong_answer_1, wrong_answer_2 and so on, or else give --prompt '%s' to show them, or --prompt '%s' to go without",
			columns, f.template(f.selection, nil, columns), f.template(f.selection, nil, nil)))
	case s.most > len(firstLetters) && (way == byText || !named): // so many are classes
		f.noteUnused(columns)
		return optionPlan{}, nil
	case s.most > maxOptions:
		return optionPlan{}, fmt.Errorf("a row has %d options, past the limit of %d; remove such rows, or judge with --reward", s.most, maxOptions)
	case named && way == fromZero && s.fits[fromOne] == s.rows:
		return optionPlan{}, s.first.Wrap(errors.New("the answers look like positions among the options, but may count from 0 or from 1; write them as letters"))
	case way == byText && s.fits[fromZero] == s.rows && s.twofold:
		return optionPlan{}, s.first.Wrap(errors.New("the answers may be the options' texts or their positions; write them as letters"))
	case named && (way == fromZero || way == fromOne):
		f.Notef("the answers are read as positions among the options: %d is A; if they are plain numbers, give --verifier number", way-fromZero)
	}
	return optionPlan{show: !templated, named: named, way: way}, nil
}

func (p optionPlan) settle(r *Row) error {
	if r.options == nil {
		return nil
	}
	switch position := r.options.find(r.Answer, p.way); {
	case !p.named:
	case position < 0 && (p.show || p.way != byLabel):
		return fmt.Errorf("the answer %.40q does not name one of its options, as most do; correct it or remove the row", r.Answer)
	case position < 0:
	case p.way != bySeveralLetters:
		r.Answer, r.Aliases, r.Verifier = letterOf(position), nil, Choice
	case !r.options.hasInOrder(verify.ParseChoices(r.Answer)):
		r.Answer = letterOf(position)
	}
	if prompt := &r.Turns[0].Content; p.show && (!r.mentionsOptions() || !lettersListed.MatchString(*prompt)) {
		r.Stem, *prompt = cmp.Or(r.Stem, *prompt), *prompt+"\n"+r.options.shown()
	}
	return nil
}

func (r *Row) namesTwoOptions() bool {
	return r.options.find(r.Answer, byText) != r.options.find(r.Answer, fromZero)
}

func (r *Row) mentionsOptions() bool {
	return !slices.ContainsFunc(r.options.texts, func(text string) bool { return !strings.Contains(r.Turns[0].Content, text) })
}
