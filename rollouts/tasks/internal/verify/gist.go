package verify

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var (
	// A field is a word or a number, or a formula between its delimiters.
	field       = regexp.MustCompile(`(?:\\\(.*?\\\)|\\\[.*?\\\]|\$ ?[^$\s](?:[^$]*[^$\s])?\$\B|\S)+`)
	sentenceEnd = regexp.MustCompile(`[.!?]\** +[A-Z]`)
	chosen      = regexp.MustCompile(`\b(?:choose|pick|select|go with|[Ii]t's|is|be|so|(?:corresponds?|corresponding) to|matches),? ` +
		`((?:option |choice )?\(?[A-Z](?:\.?$|\).*))`)
	endorsed  = regexp.MustCompile(`\b(?:[Oo]ption|[Cc]hoice) \(?([A-Z])\)? is (?:the )?(?:correct|right|best)\b[a-z ]*\.?$`)
	labelled  = regexp.MustCompile(`^(?i:\**(?:final )?(?:answer\** [-–—]|result\**:\**)) (.+)$|^\{ ?"answer": ?"?([^"]*)"? ?\}$`)
	anyLabel  = regexp.MustCompile(`^\**([\pL\pM][\pL\pM ]{0,30})\**(?::\** |：\**) *(\S+)$`) // in any language: "Vastaus: C", "A: 12"
	workedOut = regexp.MustCompile(`^(?:[-+*/×÷−·^(){}\d.,$% ]|\\(?:times|cdot|div|d?frac|\$))+=([^=]+)$`)
	givenThat = regexp.MustCompile(`^(?:(?:So|Thus|Therefore),? )?(?:[Ii]f|[Ss]ince|[Aa]s|[Bb]ecause|[Ww]hen|[Aa]fter) ([^,]*\d[^,]*), (\pL.*)`)
	article   = regexp.MustCompile(`^(?:the|an?) `)
	word      = regexp.MustCompile(`^[("*]*(?:\pL[\pL'’-]+|[aAI])[)"*,.:;!]*$`)

	copulas = []string{"is", "are", "was", "were", "be", "equals", "approximately", "exactly"}
	// Words that make a value in a sentence something other than its claim.
	doubts = []string{"or", "maybe", "perhaps", "possibly", "might", "could", "either", "wrong", "incorrect", "if", "whether",
		"suppose", "don't", "doubt"}
	twists = []string{"not", "no", "never", "cannot", "isn't", "can't", "doesn't",
		"minus", "negative", "plus", "root", "half", "twice",
		"squared", "cubed", "factorial", "between", "least", "most", "except", "rather", "instead"}
	prepositions = []string{"in", "after", "for", "over", "during", "within", "every", "each", "per"}
	// Words that belong to the number before them.
	scales = []string{"dozen", "hundred", "thousand", "million", "billion", "trillion", "bn", "percent", "pi", "thirds", "quarters"}
)

// gist returns the one thing that a closing sentence claims: what it sets in
// bold, the option that it picks, its only value, or what follows its "is". Otherwise it returns "".
func gist(passage, question string) string {
	if strings.Contains(passage, "\n") || strings.HasSuffix(passage, "?") || listsOptions.MatchString(passage) {
		return ""
	}
	if m := labelled.FindStringSubmatch(passage); m != nil {
		return m[1] + m[2]
	}
	if stated, _, ok := lastStatement(passage); ok {
		passage = stated
	} else if m := anyLabel.FindStringSubmatch(passage); m != nil {
		if label := strings.Fields(m[1]); hasAny(label, doubts) || hasAny(label, twists) {
			return ""
		}
		return m[2]
	}
	sentence := lastSentence(passage)
	// "If she sells 9 eggs, …" restates the question, unless it is one of several cases.
	if m := givenThat.FindStringSubmatch(sentence); m != nil {
		if earlier := strings.Fields(strings.TrimSuffix(passage, sentence) + m[1]); !hasAny(earlier, doubts) && !hasAny(earlier, twists) {
			sentence = m[2]
		}
	}
	fields := field.FindAllString(withoutBold(sentence), -1)
	values := findValues(fields)
	if countWords(sentence) == 0 || hasAny(outside(fields, values), doubts) {
		return ""
	}
	if spans := bold.FindAllStringSubmatch(sentence, 2); len(spans) == 1 && !hasAny(fields, twists) && !hasAny(fields, scales) &&
		!hasAny(fields, doubts) && (len(values) == 0 || strings.ContainsAny(spans[0][2], "0123456789")) {
		return spans[0][2]
	}
	if m := chosen.FindStringSubmatch(withoutBold(sentence)); m != nil && !hasAny(fields, twists) {
		return m[1]
	}
	if m := endorsed.FindStringSubmatch(withoutBold(sentence)); m != nil && !hasAny(fields, twists) &&
		len(holdsValue.FindAllString(sentence, 2)) == 1 {
		return m[1]
	}
	if len(values) == 0 {
		return predicate(fields)
	}
	isClaimed := func(v stretch) bool { return hasAny(fields[max(0, v.start-1):v.start], copulas) }
	if question != "" && !isClaimed(values[len(values)-1]) {
		given := numbersOf(question)
		if result := lastResult(values, fields, given); result != "" {
			return result
		}
		values = withoutContext(values, fields, given)
	}
	last := values[len(values)-1]
	before, after, claimed := fields[:last.start], fields[last.end:], isClaimed(last)
	only := len(values) == 1 && strings.HasSuffix(strings.TrimRight(sentence, "*"), ".") && !hasAny(before, twists) &&
		!hasAny(before[max(0, len(before)-1):], []string{"than", "over", "under"})
	if !claimed && !only || hasAny(after, twists) {
		return ""
	}
	return strings.TrimRight(last.of(fields), ".,!*")
}

// lastResult returns the 260 of "So they have 20 sheep + 240 sheep = 260 sheep": what follows a sentence's
// last equals sign, if no new value comes after that.
func lastResult(values []stretch, fields, given []string) string {
	for _, v := range slices.Backward(values) {
		text := v.of(fields)
		if i := strings.LastIndexByte(text, '='); i >= 0 && !hasAny(fields[v.end:], twists) {
			return strings.Trim(text[i+1:], " .,!*")
		} else if !repeats(text, given) {
			break
		}
	}
	return ""
}

// repeats reports whether a text's only number is one of those that the question gives.
func repeats(text string, given []string) bool {
	numbers := numbersOf(text)
	return len(numbers) == 1 && slices.Contains(given, numbers[0])
}

// withoutContext returns the 360 of "So he picks 360 peaches in 3 hours.": the only value that the question does not
// give, or else the only one that follows no preposition. If there is no such value it returns them all.
func withoutContext(values []stretch, fields, given []string) []stretch {
	rest := slices.DeleteFunc(slices.Clone(values), func(v stretch) bool { return repeats(v.of(fields), given) })
	if len(rest) == 0 {
		rest = slices.Clone(values)
	}
	if len(rest) > 1 {
		rest = slices.DeleteFunc(rest, func(v stretch) bool { return hasAny(fields[max(0, v.start-1):v.start], prepositions) })
	}
	if len(rest) != 1 || hasAny(outside(fields, values), []string{"but", "while", "whereas"}) {
		return values
	}
	return rest
}

// numbersOf returns the numerals in a text, without their commas.
func numbersOf(text string) []string {
	numbers := numeral.FindAllString(text, -1)
	for i, number := range numbers {
		numbers[i] = strings.ReplaceAll(number, ",", "")
	}
	return numbers
}

func lastSentence(passage string) string {
	if ends := sentenceEnd.FindAllStringIndex(passage, -1); ends != nil {
		return passage[ends[len(ends)-1][1]-1:]
	}
	return passage
}

// predicate returns the words after a plain sentence's one "is".
func predicate(fields []string) string {
	is := slices.IndexFunc(fields, func(f string) bool { return slices.Contains(copulas, f) })
	if is < 1 || hasAny(fields[is+1:], copulas) || hasAny(fields[:is], twists) {
		return ""
	}
	return strings.Join(fields[is+1:], " ")
}

// resultOf returns the 18 of a sentence's "9 * 2 = 18", and "" if its claim is no such sum.
func resultOf(claim string) string {
	if m := workedOut.FindStringSubmatch(Plain(claim)); m != nil {
		return strings.TrimSpace(m[1])
	}
	return ""
}

type stretch struct{ start, end int }

func (s stretch) of(fields []string) string { return strings.Join(fields[s.start:s.end], " ") }

// findValues returns the runs of fields that are not words and hold a number or a formula.
func findValues(fields []string) (values []stretch) {
	inValue := func(i int) bool { return i < len(fields) && !word.MatchString(fields[i]) }
	for start := 0; start < len(fields); start++ {
		end := start
		for inValue(end) || end > start && end < len(fields) &&
			(hasAny(fields[end:end+1], scales) || hasAny(fields[end:end+1], []string{"and", "or"}) && inValue(end+1)) {
			end++
		}
		if slices.ContainsFunc(fields[start:end], func(f string) bool { return strings.ContainsAny(f, `0123456789$\`) }) {
			values = append(values, stretch{start, end})
		}
		start = end
	}
	return values
}

// outside returns the fields that are not part of the last value.
func outside(fields []string, values []stretch) []string {
	if len(values) == 0 {
		return fields
	}
	last := values[len(values)-1]
	return slices.Concat(fields[:last.start], fields[last.end:])
}

func hasAny(fields, words []string) bool {
	return slices.ContainsFunc(fields, func(f string) bool {
		return slices.Contains(words, strings.ToLower(strings.TrimFunc(f, unicode.IsPunct)))
	})
}

func countWords(text string) (n int) {
	for f := range strings.FieldsSeq(text) {
		if word.MatchString(f) {
			n++
		}
	}
	return n
}
