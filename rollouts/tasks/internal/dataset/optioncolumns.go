package dataset

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// optionColumns finds options under their usual names.
func optionColumns(columns []string, first map[string]any) []string {
	if lists := present(optionLists, first); lists != nil {
		return lists[:1]
	}
	each := slices.DeleteFunc(slices.Sorted(slices.Values(columns)), func(column string) bool {
		return !optionName.MatchString(foldName(column)) && !wrongName.MatchString(foldName(column))
	})
	if len(each) < 2 {
		return nil
	}
	return each
}

// isUnknownForm reports whether columns hold text from which no row's options can be read. They are then unused, like any other.
func isUnknownForm(columns []string, head []map[string]any) bool {
	return hasWords(linesOf(firstOf(head[0], columns...))) && !slices.ContainsFunc(head, func(fields map[string]any) bool {
		o, err := readOptions(columns, fields, "")
		return o != nil || err != nil
	})
}

// answersName counts the rows whose answer names one of the options in some columns.
func (s *selection) answersName(columns []string, head []map[string]any, byTextToo bool) (rows int) {
	for _, fields := range head {
		o, _ := readOptions(columns, fields, "")
		if s.answer == nil || o == nil || len(o.texts) < 2 {
			continue
		}
		answer, _ := s.answer.value(fields)
		if item := firstItem(answer); item != nil {
			answer = item
		}
		row := Row{Turns: []Turn{{}}, options: o}
		if row.setAnswer(answer, "") != nil {
			continue
		}
		t := row.optionTraits()
		if t.fits[byLabel] || t.fits[fromZero] || t.fits[fromOne] || t.several || byTextToo && t.fits[byText] {
			rows++
		}
	}
	return rows
}

// enoughToFit is how many rows it takes for their answers not to name options by chance.
const enoughToFit = 5

func (s *selection) nearlyAllName(columns []string, head []map[string]any, byTextToo bool) bool {
	return 10*s.answersName(columns, head, byTextToo) >= 9*len(head)
}

var optionListName = regexp.MustCompile(`choice|option|candidate|ending|alternative`)

// findOptionsInTemplate marks the lists to letter: those that are named as options, and those of which most answers
// name an item. Its options are a list under a usual name, one whose letters or positions the answers
// give, or the columns that it letters itself, as in "A) {x} B) {y}".
func (s *selection) findOptionsInTemplate(head []map[string]any, allowed bool) {
	var labelled []string
	for i, column := range s.prompt.columns {
		if name := foldName(column); optionListName.MatchString(name) || name == "answers" || 2*s.answersName([]string{column}, head, true) > len(head) {
			s.prompt.lettered = append(s.prompt.lettered, column)
		}
		isNamed := (optionListName.MatchString(foldName(column)) || len(head) >= enoughToFit) && s.nearlyAllName([]string{column}, head, false)
		if allowed && s.options == nil && (isNamed || slices.Contains(optionLists, foldName(column))) {
			s.options = []string{column}
		}
		before := strings.TrimRight(s.prompt.literals[i], " ")
		if _, end := findLabel(before, max(len(before)-len("(A)"), 0), byte('A'+len(labelled))); end > 0 && end == len(before) {
			labelled = append(labelled, column)
		}
	}
	if allowed && s.options == nil && len(labelled) > 1 {
		s.options = labelled
	}
}

// findUnshownOptions looks for columns, under any name, that hold options which nearly all answers name and
// that the prompt does not list: a list, an object, or a series such as ans0, ans1 and ans2. It returns nil if there are none.
func (s *selection) findUnshownOptions(columns, usual []string, head []map[string]any) []string {
	candidates := [][]string{usual}
	for _, column := range columns[:min(len(columns), sampleColumns)] {
		if _, err := scalarText(head[0][column]); err != nil {
			candidates = append(candidates, []string{column})
		} else if series := seriesFrom(column, columns); len(series) > 1 {
			candidates = append(candidates, series)
		}
	}
	turns, _, err := s.prompt.conversation(head[0])
	if err != nil { // only a proposed prompt has not been read yet
		return nil
	}
	for i, c := range candidates {
		o, _ := readOptions(c, head[0], "")
		if o == nil || s.answer == nil || slices.ContainsFunc(c, s.isAnswer) ||
			(&Row{Turns: turns, options: o}).mentionsOptions() {
			continue
		}
		// A list that holds the answer's text may as well be of other right answers.
		named := i == 0 || optionListName.MatchString(foldName(c[0]))
		if (named || len(head) >= enoughToFit) && s.nearlyAllName(c, head, named) {
			return c
		}
	}
	return nil
}

// seriesFrom returns the columns that count up from one whose name ends in 0, 1, a or A.
func seriesFrom(first string, columns []string) (series []string) {
	stem, last := first[:max(len(first)-1, 0)], first[max(len(first)-1, 0):]
	if stem == "" || !strings.Contains("01aA", last) || last == "1" && slices.Contains(columns, stem+"0") {
		return nil
	}
	for next := last[0]; slices.Contains(columns, stem+string(next)) && len(series) < len(firstLetters); next++ {
		series = append(series, stem+string(next))
	}
	return series
}

// scoredOptions reads an answer that scores each option 0 or 1, as BIG-bench's do. The options are put in an order that
// does not give the answer away. Of several right ones only the first is kept, since one letter is to be right.
func scoredOptions(answer any) (o *options, right string) {
	scores, _ := answer.(map[string]any)
	o = &options{}
	for _, text := range slices.Sorted(maps.Keys(scores)) {
		number, _ := scores[text].(json.Number)
		switch score, err := strconv.ParseFloat(string(number), 64); {
		case err != nil || score != 0 && score != 1:
			return nil, ""
		case score == 1 && right != "":
			continue
		case score == 1:
			right = Clean(text)
		}
		o.texts = append(o.texts, Clean(text))
	}
	return o, right
}
