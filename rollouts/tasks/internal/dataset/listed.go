package dataset

import (
	"slices"
	"strings"

	"starling/rollouts/tasks/internal/verify"
)

// listedOptions finds the options that a prompt lists itself, lettered from A or a. It returns nil if there are not two.
func listedOptions(prompt string) *options {
	for _, a := range []byte{'A', 'a'} {
		var starts, ends []int // of each option's label
		for at := 0; len(starts) < maxOptions; {
			start, end := findLabel(prompt, at, a+byte(len(starts)))
			if start < 0 {
				break
			}
			starts, ends, at = append(starts, start), append(ends, end), end
		}
		if len(starts) < 2 {
			continue
		}
		for start, end := 0, ends[0]; start >= 0; start, end = findLabel(prompt[:starts[1]], end, a) { // past "Plan A. Which…"
			ends[0] = end
		}
		o := &options{}
		for i, next := range append(starts[1:], len(prompt)) {
			text, _, _ := strings.Cut(strings.TrimSpace(prompt[ends[i]:next]), "\n")
			o.texts = append(o.texts, strings.TrimSpace(text))
		}
		return o
	}
	return nil
}

// findLabel finds "B)", "(B)", "B." or "B:" at the start of a word. The start is negative if there is none.
func findLabel(text string, from int, letter byte) (start, end int) {
	for at := from; ; at++ {
		next := strings.IndexByte(text[at:], letter)
		if at += next; next < 0 || at+1 == len(text) {
			return -1, 0
		}
		if start = at; at > from && text[at-1] == '(' {
			start--
		}
		if strings.IndexByte(").:", text[at+1]) >= 0 && (start == 0 || strings.IndexByte(" \t\n", text[start-1]) >= 0) {
			return start, at + 2
		}
	}
}

// firstLetters are those that mean an option even where none is listed. Others are as likely the answer itself.
const firstLetters = "ABCDEFGHIJ"

// parseLabel reads an answer such as "b", "(K)" or "B. warm".
func parseLabel(answer string) (letter, text string) {
	if len(answer) == 1 && answer[0] >= 'A' && answer[0] <= 'Z' { // most are, and need no patterns
		return answer, ""
	}
	if letter, ok := verify.ParseChoice(answer); ok {
		return letter, ""
	}
	if m := optionLabel.FindStringSubmatch(answer); m != nil {
		return strings.ToUpper(m[1]), answer[len(m[0]):]
	}
	return "", ""
}

// chosenLetter returns the letter of the option that the answer names, if any, and whether the prompt lists that option.
func (r *Row) chosenLetter() (letter string, listed bool) {
	letter, text := parseLabel(r.Answer)
	if letter == "" {
		return "", false
	}
	if o := listedOptions(r.question()); o != nil && o.find(r.Answer, byLabel) >= 0 {
		return letter, true
	} else if text != "" || !strings.Contains(firstLetters, letter) {
		return "", false
	}
	return letter, false
}

// ListedLetter returns the letter under which the prompt lists the answer as an option, or "". It is "" too where
// an option is itself a letter, since a reply could then mean either.
func (r *Row) ListedLetter() string {
	o := listedOptions(r.question())
	if o == nil || slices.ContainsFunc(o.texts, func(text string) bool { return !isNoLetter(text) }) {
		return ""
	}
	if position := slices.IndexFunc(o.texts, verify.Text(r.Answer)); position >= 0 {
		return letterOf(position)
	}
	return ""
}

// chosenLetters returns the listed options that an answer such as "A, C" names.
func (r *Row) chosenLetters() string {
	if letters := verify.ParseChoices(r.Answer); letters != "" && listedOptions(r.question()).hasInOrder(letters) {
		return letters
	}
	return ""
}

// hasInOrder reports whether each letter is an option's. Letters out of order are a word, or an order to find.
func (o *options) hasInOrder(letters string) bool {
	return o != nil && letters != "" && slices.IsSorted([]byte(letters)) && int(letters[len(letters)-1]-'A') < len(o.texts)
}

// severalOptions writes a list whose items each name an option as one answer, such as "A, C".
func (r *Row) severalOptions(answer any, columns []string, fields map[string]any) (letters string, ok bool) {
	list, _ := answer.([]any)
	if len(list) < 2 {
		return "", false
	}
	o, _ := readOptions(columns, fields, "") // an error is met again
	if len(columns) == 0 || o != nil && len(o.texts) == 1 {
		o = listedOptions(r.question() + "\n" + o.shown())
	}
	texts, err := textsOf(list)
	if o == nil || err != nil || len(columns) > 0 && wrongName.MatchString(foldName(columns[0])) {
		return "", false
	}
	for i, text := range texts {
		position := o.findByLabelOrText(text)
		if position < 0 {
			return "", false
		}
		texts[i] = letterOf(position)
	}
	if len(texts) == len(o.texts) && !slices.IsSorted(texts) { // the answer is their order
		return "", false
	}
	slices.Sort(texts)
	return strings.Join(slices.Compact(texts), ", "), true
}
