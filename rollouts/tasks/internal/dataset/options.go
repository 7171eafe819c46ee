package dataset

import (
	"errors"
	"slices"
	"strconv"
)

// maxOptions is as many as the choice verifier has letters for.
const maxOptions = 10

var optionNames = []string{"choices", "options", "endings"}

// optionsColumn returns the column that a template letters as options, if any.
func (s *selector) optionsColumn() string {
	i := slices.IndexFunc(s.columns, func(column string) bool { return slices.Contains(optionNames, foldName(column)) })
	if i < 0 || s.literals == nil {
		return ""
	}
	return s.columns[i]
}

// setOptions records how the row's answer stands to its list of options.
func (r *Row) setOptions(value any) {
	list, _ := value.([]any)
	if len(list) > maxOptions {
		return
	}
	r.options = uint8(len(list))
	r.quotesOption = slices.ContainsFunc(list, func(option any) bool {
		text, _ := scalarText(option) // the template has reported any fault
		return text == r.Answer
	})
}

// letterPositions rewrites answers that give an option's position, as MMLU's
// do. The model sees letters, so it could never earn a reward with the number.
func (f *File) letterPositions() error {
	var first, last, unquoted bool
	for _, row := range f.Rows {
		position, err := strconv.Atoi(row.Answer)
		if err != nil || row.options == 0 || position < 0 || position > int(row.options) {
			return nil
		}
		first, last = first || position == 0, last || position == int(row.options)
		unquoted = unquoted || !row.quotesOption
	}
	if !unquoted { // the options are numbers, and the answers are options
		return nil
	}
	if first == last {
		return f.Rows[0].Place.Wrap(errors.New("the answers look like positions among the options, but may count from 0 or from 1; " +
			"write them as letters, or give --verifier number"))
	}
	base := 0
	if last {
		base = 1
	}
	for i := range f.Rows {
		position, _ := strconv.Atoi(f.Rows[i].Answer) // checked above
		f.Rows[i].Answer = string(rune('A' + position - base))
	}
	f.notef("the answers are read as positions among the options: %d is A", base)
	return nil
}
