package dataset

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Whether the prompt lacks a column is judged on so many rows, and on so many of the columns that nothing uses.
const sampleRows, sampleColumns = 5000, 64

var (
	// These hold another form of the answer. To show one could give the answer away.
	neverShown = regexp.MustCompile(`answer|solution|response|output|explan|rational|reason|think|thought|steps|proof|derivation|` +
		`justif|support|evidence|hint|comment|feedback|generat|message|conversation|annotat|(?:^|_)(?:cot|notes?)(?:_|$)`)
	// An object under one of these is about its row. A text may be anything, as "given_info" is, and is judged by what it holds.
	aboutRow  = regexp.MustCompile(`meta|info|source|url`)
	rowNumber = regexp.MustCompile(`(?:id|idx|index|^no|^nr|^\d+|^unnamed.*)$`)
)

func tellsAnswer(name string) bool {
	return answerLike.MatchString(name) || neverShown.MatchString(name)
}

// A sample is evidence on whether the questions need a column that the prompt leaves out.
type sample struct {
	seed    maphash.Seed
	columns []unusedColumn

	rows, promptBytes int
	questions         map[uint64]bool        // the distinct ones, without their options
	answers           map[uint64]bool        // the distinct ones
	clashes           int                    // rows that give an earlier row's prompt another answer
	first             map[uint64]*sampledRow // by prompt
}

type unusedColumn struct {
	name    string
	mention *regexp.Regexp // of its name

	// How many rows have it as several words that the prompt lacks; mention it; clash, and differ in it.
	worded, mentioned, explains int
	bytes                       int
	values                      map[uint64]bool
	pairs                       map[[2]uint64]bool // of a value and an answer
}

type sampledRow struct {
	question, prompt, answer uint64
	promptBytes              int
	cells                    []sampledCell
}

type sampledCell struct {
	hash              uint64
	bytes             int
	worded, mentioned bool
}

// newSample has no columns if the prompt is a template, since the user has then said all that goes into it.
func (f *File) newSample() *sample {
	s, chosen := &sample{seed: maphash.MakeSeed(), first: map[uint64]*sampledRow{}, questions: map[uint64]bool{}, answers: map[uint64]bool{}}, f.selection
	if f.isCopy || chosen.puzzle || chosen.prompt.literals != nil {
		return s
	}
	used := slices.Concat(chosen.prompt.columns, chosen.options, chosen.unshown, []string{chosen.context, chosen.input, "tools", "chat_template_kwargs"})
	if chosen.answer != nil {
		used = append(used, chosen.answer.columns...)
	}
	for _, column := range f.Columns {
		name := foldName(column)
		isUsed := func(u string) bool {
			outer, _, _ := strings.Cut(foldName(u), ".")
			return outer == name || foldName(u) == name
		}
		if slices.ContainsFunc(used, isUsed) || tellsAnswer(name) || len(s.columns) == sampleColumns {
			continue
		}
		word := strings.TrimSuffix(strings.ReplaceAll(name, "_", " "), "s")
		mention := regexp.MustCompile(`(?i)\b` + regexp.QuoteMeta(strings.ToValidUTF8(word, "")) + `s?\b`)
		s.columns = append(s.columns, unusedColumn{name: column, mention: mention, values: map[uint64]bool{}, pairs: map[[2]uint64]bool{}})
	}
	return s
}

// study may run on many rows at once, and beside add.
func (s *sample) study(r *Row, fields map[string]any) *sampledRow {
	if len(s.columns) == 0 {
		return nil
	}
	prompt := joinTurns(r.Turns) + r.options.shown()
	row := &sampledRow{prompt: maphash.String(s.seed, prompt), answer: maphash.String(s.seed, r.Answer), promptBytes: len(prompt)}
	row.question = maphash.String(s.seed, r.question())
	for i := range s.columns {
		text := showable(s.columns[i].name, fields)
		cell := sampledCell{hash: maphash.String(s.seed, text), bytes: len(text)}
		isCopy := strings.Contains(prompt, text) || len(prompt) > 20 && strings.Contains(text, r.question())
		if cell.worded = hasWords(text) && !isCopy; cell.worded {
			cell.mentioned = s.columns[i].mention.MatchString(prompt[:min(len(prompt), 1000)])
		}
		row.cells = append(row.cells, cell)
	}
	return row
}

// showable returns a cell's text, or nothing for an object such as "metadata", or one with a field such as "solution".
func showable(column string, fields map[string]any) string {
	object, _ := structured(fields[column]).(map[string]any)
	for name := range object {
		if neverShown.MatchString(foldName(name)) || aboutRow.MatchString(foldName(column+" "+name)) {
			return ""
		}
	}
	return linesOf(fields[column])
}

// hasWords tells text from a name, a number or a code. Chinese, Japanese and Thai put no spaces between words.
func hasWords(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool {
		return r == ' ' || r == '\n' || r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Thai)
	})
}

func (s *sample) add(row *sampledRow) {
	if row == nil {
		return
	}
	s.rows, s.promptBytes = s.rows+1, s.promptBytes+row.promptBytes
	s.questions[row.question], s.answers[row.answer] = true, true
	first := s.first[row.prompt]
	if first == nil {
		s.first[row.prompt], first = row, row
	}
	clash := first.answer != row.answer
	s.clashes += int(bit(clash))
	for i, cell := range row.cells {
		c := &s.columns[i]
		c.values[cell.hash], c.bytes = true, c.bytes+cell.bytes
		c.pairs[[2]uint64{cell.hash, row.answer}] = true
		c.worded, c.mentioned = c.worded+int(bit(cell.worded)), c.mentioned+int(bit(cell.mentioned))
		c.explains += int(bit(clash && cell.hash != first.cells[i].hash))
	}
}

// why says why the questions plainly need a column, or returns "". Under a reward command, a long column or one that
// the prompts speak of may be for the reward alone, as unit tests are.
func (s *sample) why(c unusedColumn, beforeAnswer bool, o Options) string {
	const phrase = 16 // bytes
	isText := 2*c.worded > s.rows && c.bytes > phrase*s.rows
	// A few clashes are noise in the labels, which a row's number or source would seem to explain as well.
	manyClashes := isText && 20*s.clashes >= s.rows || 2*s.clashes >= s.rows && !rowNumber.MatchString(foldName(c.name))
	switch {
	case manyClashes && 10*c.explains >= 9*s.clashes:
		return "rows with the same prompt have different answers, and differ in it"
	case isText && slices.Contains(slices.Concat(contextNames, partNames), foldName(c.name)):
		return "it is named as a part of them"
	case o.Verifier == Command:
	case isText && len(c.values) > 1 && slices.Contains(optionLists, foldName(c.name)) && o.allowsOptions():
		return "it is named as their options"
	case isText && len(c.values) > 1 && slices.Contains(subjectNames, foldName(c.name)):
		return "it is named as their subject"
	case isText && len(c.values) >= 10*len(s.questions) && 2*len(c.values) > s.rows:
		return "it varies while the prompts repeat"
	case isText && len(c.values) > 1 && 4*c.mentioned >= s.rows:
		return "the prompts speak of it"
	case s.isBulk(c) && beforeAnswer: // what follows the answer tends to explain it
		return "it holds more text than the prompts do"
	case s.isBulk(c) && 4*len(c.values) <= 3*len(s.first): // as no explanation is
		return "it is a long text that several questions share"
	}
	return ""
}

// restatesAnswer reports whether a column is the answer in another form, as a class's name or a query's tokens are:
// the two repeat together, in rows that ask different things.
func (s *sample) restatesAnswer(c unusedColumn) bool {
	distinct := min(len(c.values), len(s.answers))
	return distinct > 1 && 10*len(c.pairs) <= 11*distinct && 4*len(c.pairs) <= 3*len(s.first) && len(s.first)-len(c.pairs) >= enoughToFit
}

func (s *sample) isBulk(c unusedColumn) bool {
	const sentence = 40 // bytes
	return 2*c.worded > s.rows && len(c.values) > 1 && c.bytes > max(s.promptBytes, sentence*s.rows)
}

// checkUnused refuses a prompt if its questions plainly need another column. It does not add the
// column itself, since that might give the answers away.
func (f *File) checkUnused(s *sample) error {
	var needed, bulky []string
	chosen, reason := f.selection, ""
	answerAt := slices.IndexFunc(f.Columns, chosen.isAnswer)
	for _, c := range s.columns {
		switch why := s.why(c, slices.Index(f.Columns, c.name) < answerAt, f.options); {
		case s.restatesAnswer(c):
			chosen.restated = cmp.Or(chosen.restated, c.name)
		case why != "":
			needed, reason = append(needed, c.name), cmp.Or(reason, why)
		case s.isBulk(c) && f.options.Prompt == "" && !chosen.isChat:
			bulky = append(bulky, c.name)
		}
	}
	if needed == nil && chosen.unshown == nil {
		f.noteUnused(bulky)
		return nil
	}
	return f.refuseGuess(fmt.Errorf("the questions seem to need the column %.40q, since %s; give --prompt '%s' to show it, "+
		"or --prompt '%s' to go without, as you must if it gives the answer away",
		slices.Concat(needed, chosen.unshown)[0], cmp.Or(reason, "the answers name its options"),
		f.template(chosen, needed, slices.Concat(chosen.options, chosen.unshown)), f.template(chosen, nil, chosen.options)))
}

// refuseGuess only makes a note of what a prompt lacks, if the user has vouched for it or it is a finished conversation.
func (f *File) refuseGuess(lack error) error {
	if f.options.Unchecked || f.options.Prompt != "" || f.selection.isChat {
		f.Notef("%v", lack)
		return nil
	}
	return lack
}

func (f *File) noteUnused(columns []string) {
	if len(columns) > 0 {
		f.Notef(`the prompt leaves out %.40q; if the questions need one, give --prompt '%s\n%s'`, columns, f.placeholder(f.Prompt), f.placeholder(columns[0]))
	}
}

// template writes the prompt that was guessed as --prompt takes it, with more columns before the question.
func (f *File) template(s *selection, more, options []string) string {
	var lines []string
	for _, column := range slices.Concat([]string{s.context}, more, s.prompt.columns, []string{s.input}) {
		if column != "" {
			lines = append(lines, f.placeholder(column))
		}
	}
	for i, column := range options {
		if len(options) == 1 {
			lines = append(lines, f.placeholder(column))
		} else if !wrongName.MatchString(foldName(column)) {
			lines = append(lines, letterOf(i)+") "+f.placeholder(column))
		}
	}
	return strings.Join(lines, `\n`)
}
