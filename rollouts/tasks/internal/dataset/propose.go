package dataset

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Where no column has a usual name, the refusal proposes flags that go by what the columns hold.
// That is too uncertain to act on unasked.

// unknownColumn stands in a proposal where nothing points to any column.
const unknownColumn = "COLUMN"

var hintsAtAnswer = regexp.MustCompile(`answer|label|gold|solution|target|truth|correct`)

// propose returns the flags for a whole prompt, with any options that the answers name, and for the answer if s lacks it.
func (f *File) propose(s *selection, head []map[string]any) string {
	if s.answer == nil && f.lacksHeader(head) {
		f, head = f.numbered(head)
	}
	texts, answerFlag := f.textColumns(head), ""
	if len(texts) == 0 && len(f.Columns) == 2 {
		texts = slices.Clone(f.Columns)
	} else if len(texts) == 0 {
		texts = f.wordedColumns(head)
	}
	texts = slices.DeleteFunc(texts, func(column string) bool { return hintsAtAnswer.MatchString(foldName(column)) })
	if s.answer == nil && f.options.Verifier != Command {
		answer := f.likelyAnswer(append(texts, "")[0], head)
		s.answer, answerFlag = &selector{name: answer, columns: []string{answer}}, " --answer "+f.flagValue(answer)
	}
	if texts = slices.DeleteFunc(texts, s.isAnswer); len(texts) == 0 {
		return "--prompt " + unknownColumn + answerFlag
	}
	// Where several texts lead up to the answer, those that follow it explain or translate it.
	answerAt := slices.IndexFunc(f.Columns, s.isAnswer)
	if before := slices.IndexFunc(texts, func(column string) bool { return slices.Index(f.Columns, column) > answerAt }); before > 1 {
		texts = texts[:before]
	}

	s.prompt = &selector{name: texts[0], columns: texts[:1]}
	usual := optionColumns(f.Columns, head[0])
	if usual == nil {
		usual = f.optionsBetween(slices.Index(f.Columns, texts[0]), answerAt, head)
	}
	options := s.findUnshownOptions(f.Columns, usual, head)
	// A short column among the texts is most likely a part of the question too, as "cause" or "effect" is.
	span := f.Columns[slices.Index(f.Columns, texts[0]) : slices.Index(f.Columns, texts[len(texts)-1])+1]
	s.prompt.columns = slices.DeleteFunc(slices.Clone(span), func(column string) bool {
		name := foldName(column)
		isAside := s.isAnswer(column) || tellsAnswer(name) || hintsAtAnswer.MatchString(name) || aboutRow.MatchString(name) || rowNumber.MatchString(name)
		return slices.Contains(options, column) || isAside && !slices.Contains(texts, column)
	})
	if len(s.prompt.columns) == 1 && options == nil {
		return "--prompt " + f.flagValue(s.prompt.columns[0]) + answerFlag
	}
	return fmt.Sprintf("--prompt '%s'%s", f.template(s, nil, options), answerFlag)
}

// flagValue names a column as the user is to type it.
func (f *File) flagValue(column string) string {
	name := strings.Trim(f.placeholder(column), "{}")
	if strings.Contains(name, " ") {
		return "'" + name + "'"
	}
	return name
}

// lacksHeader reports whether the line that was read as the header is more like a row: it has a sentence, or
// a value that recurs below it.
func (f *File) lacksHeader(head []map[string]any) bool {
	const sentence = 40 // bytes
	return f.separator != 0 && slices.ContainsFunc(f.Columns, func(column string) bool {
		recurs := func(fields map[string]any) bool { return fields[column] == column }
		return len(column) > sentence || !isDigits(column) && slices.ContainsFunc(head, recurs) // an unnamed column has its number
	})
}

// numbered returns the file and its rows with numbers for the columns' names, since a flag with a name would cost the first row.
func (f *File) numbered(head []map[string]any) (*File, []map[string]any) {
	plain, rows := &File{options: f.options}, make([]map[string]any, len(head))
	for i := range f.Columns {
		plain.Columns = append(plain.Columns, strconv.Itoa(i+1))
	}
	for i, fields := range head {
		rows[i] = map[string]any{}
		for j, column := range f.Columns {
			rows[i][plain.Columns[j]] = fields[column]
		}
	}
	return plain, rows
}

// likelyAnswer is the first column whose name hints at an answer, or else that names options, or else that follows
// the prompt and holds no words. Failing those, it is the only other column.
func (f *File) likelyAnswer(prompt string, head []map[string]any) string {
	isPrompt := func(column string) bool { return foldName(column) == foldName(prompt) }
	others, promptAt := slices.DeleteFunc(slices.Clone(f.Columns), isPrompt), slices.IndexFunc(f.Columns, isPrompt)
	for _, fits := range []func(column string) bool{
		func(column string) bool { return hintsAtAnswer.MatchString(foldName(column)) },
		func(column string) bool {
			return optionsNamed(column, head, firstLetters) > 1 || f.optionsBetween(promptAt, slices.Index(f.Columns, column), head) != nil
		},
		func(column string) bool {
			worded := func(fields map[string]any) bool { return hasWords(linesOf(fields[column])) }
			return promptAt >= 0 && slices.Index(f.Columns, column) > promptAt && !slices.ContainsFunc(head, worded)
		},
		func(string) bool { return len(others) == 1 },
	} {
		if i := slices.IndexFunc(others, fits); i >= 0 {
			return others[i]
		}
	}
	return unknownColumn
}

// optionsNamed returns how many options a column implies by naming them with some labels, or 0 if it holds anything else.
func optionsNamed(column string, head []map[string]any, labels string) (options int) {
	for _, fields := range head {
		label := linesOf(fields[column])
		if len(label) != 1 || !strings.Contains(labels, label) {
			return 0
		}
		options = max(options, strings.Index(labels, label)+1)
	}
	return options
}

// optionsBetween returns the columns between a prompt and an answer of letters or positions, one for each, as in
// MMLU's own files. Two are as likely a pair of sentences to classify.
func (f *File) optionsBetween(promptAt, answerAt int, head []map[string]any) []string {
	if promptAt < 0 || answerAt < 0 {
		return nil
	}
	for _, labels := range []string{firstLetters, "123456789", "0123456789"} {
		if n := optionsNamed(f.Columns[answerAt], head, labels); n > 2 && answerAt-n > promptAt {
			return f.Columns[answerAt-n : answerAt]
		}
	}
	return nil
}

func (f *File) noAnswerColumn(s *selection, head []map[string]any) error {
	first, example := head[0], ", as in --answer "+f.flagValue(f.likelyAnswer(s.prompt.columns[0], head))
	size := func(column string) int { return len(linesOf(firstOf(first, column))) }
	if longest := slices.MaxFunc(append(f.textColumns(head), f.Prompt), func(a, b string) int { return size(a) - size(b) }); f.options.Prompt == "" && size(longest) > size(f.Prompt) {
		example += fmt.Sprintf(`, and if the questions need %.40q too, give --prompt '%s\n%s'`, longest, f.placeholder(longest), f.placeholder(f.Prompt))
	}
	return fmt.Errorf("no column has a usual name for the answer among %s; choose one with --answer, by name or by number%s (a --reward of your own needs none)", f.columnList(), example)
}
