package verify

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// maxTerse is the length of a completion that has no room for prose, such as the starter's.
const maxTerse = 8

// unmarkedAnswer finds the answer in a reply that has no marks. See findAnswer for whole.
func unmarkedAnswer(reply string) (answer, whole string) {
	if len(reply) <= maxTerse {
		return lastLine(reply), ""
	}
	body := withoutFarewell(reply)
	if answer := confirmed(body); answer != "" {
		return answer, ""
	}
	return uncheckedAnswer(body, reply)
}

// uncheckedAnswer reads the body of a reply, which is all but its farewell.
func uncheckedAnswer(body, reply string) (answer, whole string) {
	last, inList := conclusion(body)
	stated, end, isStated := lastStatement(body)
	switch inLast := isStated && end > len(body)-len(last); {
	case inLast && stated == "":
		return "", ""
	case inLast:
		return stated, lastLine(reply)
	case !inList && isBare(last) && !optionLine.MatchString(last):
		return last, lastLine(reply)
	case isStated && (countWords(stated) < 4 || optionLine.MatchString(stated) || startsWithValue.MatchString(stated)):
		return stated, ""
	}
	if option, decided := leadingOption(body); decided {
		return option, ""
	} else if inList {
		return "", ""
	}
	return last, lastLine(reply)
}

var selfCheck = regexp.MustCompile(`(?is)([.!\n])\s*(?:wait[,.]? )?let(?: me|'s) (?:double[- ]|re-?)?(?:check|verify)(?: that| this| it)?` +
	`(.*?)[.!…,:\n]\s*(?:yes,? )?(?:(?:that|this|it)(?: is|'s) )?(?:correct|right|confirmed|(?:that|this|it) checks out)[.!]?$`)

// confirmed returns the answer ahead of a closing "Let me double-check: … Correct.", if that check ends on no other.
func confirmed(body string) string {
	const maxLength = 600
	from := max(0, len(body)-maxLength)
	at := selfCheck.FindStringSubmatchIndex(body[from:])
	if at == nil {
		return ""
	}
	answer, _ := uncheckedAnswer(strings.TrimSpace(body[:from+at[3]]), body)
	check := body[from+at[4] : from+at[5]]
	words := strings.FieldsFunc(lastSentence(lastLine(check)), func(r rune) bool { return strings.ContainsRune(" $=/*:,…", r) })
	claim, _, _ := strings.Cut(Plain(cmp.Or(gist(answer, ""), answer)), " ")
	repeats := slices.ContainsFunc(words, func(word string) bool { return Plain(word) == strings.TrimPrefix(claim, "$") })
	if strings.ContainsFunc(check, isAlphanumeric) && !repeats || hasAny(words, doubts) || hasAny(words, twists) {
		return ""
	}
	return answer
}

var farewell = regexp.MustCompile(`(?i)(?:[.!]\**[ \t]+|\n)[\s*_-]*` +
	`(?:(?:i )?hope (?:this|that|it|you)|(?:i'm |i am )?(?:glad|happy) (?:to|i)|` +
	`(?:please )?(?:let me know|feel free)|if you (?:have|need|want|would)|if there(?:'s| is| are) any|would you like|` +
	`do you (?:want|need|have)|(?:or )?is there anything|anything else|great question|` +
	`thanks|thank you|you're welcome|good luck|have a (?:nice|good|great)|` +
	`cheers|done\b)[^\n\d#]*$|\n(?:---+|` + "```" + `)$`)

// withoutFarewell cuts off closing courtesies, rules and fences, and the space after what remains.
func withoutFarewell(reply string) string {
	const maxFarewells, maxLength = 3, 300
	for range maxFarewells {
		reply = strings.TrimRightFunc(reply, unicode.IsSpace)
		from := max(0, len(reply)-maxLength)
		at := farewell.FindStringIndex(reply[from:])
		if at == nil || strings.TrimSpace(reply[:from+at[0]]) == "" {
			break
		}
		end := from + at[0] + 1
		reply = reply[:len(reply)-len(strings.TrimLeft(reply[end:], "*"))]
		if last := lastLine(reply); itemNumber.MatchString(last) && listItem.MatchString(reply) { // as of "3. Done!"
			reply = strings.TrimSuffix(reply, last)
		}
	}
	return strings.TrimRightFunc(reply, unicode.IsSpace)
}

var displays = [][2]string{{`\[`, `\]`}, {"$$", "$$"}}

// lastPassage returns the last line, or the displayed formula that it closes.
func lastPassage(text string) string {
	line := lastLine(text)
	for _, d := range displays {
		if line == d[1] {
			if start := strings.LastIndex(strings.TrimSuffix(text, d[1]), d[0]); start >= 0 {
				return text[start:]
			}
		}
	}
	return line
}

var (
	listItem   = regexp.MustCompile(`(?m)^[ \t*#]*(?:(?:Step )?\d{1,2}[.):]|[-•*])\**[ \t]+`)
	itemNumber = regexp.MustCompile(`^\d{1,2}\.$`)
	concluding = regexp.MustCompile(`(?i)\b(?:so|therefore|thus|hence|finally|total|altogether|in all)\b|=`)
	blockQuote = regexp.MustCompile(`^> +([*$\\"(-]*[\pL\d])`)
)

// conclusion returns the passage that a text ends on, without the mark of a list item or a quotation.
// It is inList if it is merely the last of several items, with no sign that it sums them up.
func conclusion(text string) (last string, inList bool) {
	last = lastPassage(text)
	mark := listItem.FindStringIndex(last)
	if mark == nil || mark[0] > 0 {
		return blockQuote.ReplaceAllString(last, "$1"), false
	}
	if !listItem.MatchString(strings.TrimSuffix(text, last)) && countWords(last) == 0 { // "- 5" may be a number
		return last, false
	}
	item := last[mark[1]:]
	return item, !concluding.MatchString(item)
}

// isBare reports whether a line is an answer by itself, and not a sentence or a check.
func isBare(line string) bool {
	if strings.Contains(line, "=") || !strings.ContainsFunc(line, isAlphanumeric) {
		return false
	}
	words := countWords(line)
	return !strings.ContainsAny(line[len(line)-1:], "!?") && (words <= 1 || words <= 4 && !strings.HasSuffix(line, "."))
}

var (
	statement = regexp.MustCompile(`(?i)((?:\b(?:if|whether|unless|suppose|assume)|n't \w+) ` +
		`(?:the|my|our|your) (?:\w+ )?|\b(?:wrong|incorrect) )?` +
		`(?:\b(?:answers?|(?:correct|right|best) (?:option|choice|letter)|final result)(?: to [^.:\n]{1,60}?)?\** ?` +
		`(?:\b(?:is|are|(?:would|should|must|will) be)\b\**:?|:)|^[#* ]*(?:final )?answer[* ]*$|` + statedAbroad + `)`)
	jsonAnswer    = regexp.MustCompile(`^\s*"(?:final_)?answer": ?"?(.*?)"?,?\s*$`)
	statementCues = append([]string{"answer", "option", "choice", "letter", "result", "选"}, answerWords...)
	alternative   = regexp.MustCompile(`(?i)\b(?:or|maybe|perhaps),? (?:the |my )?(?:\w+ )?$`)
	doubt         = regexp.MustCompile(`(?i)(?:^|[.!?\n])[\s*,(]*(?:or|but maybe|maybe|perhaps|possibly|alternatively|` +
		`wait|correction|\S+ is also (?:correct|right|possible)|actually,? (?:no|it)|no,|` +
		`(?:but )?it (?:could|might|may) (?:also )?be|(?:but )?(?:that|this)(?: is|'s) (?:wrong|not right|incorrect))(?:\W|$)`)
)

// lastStatement finds the last "The answer is …" or the like, and where its line
// ends. The answer is "" if the text goes on to doubt it.
func lastStatement(text string) (answer string, end int, ok bool) {
	for end = len(text); end > 0; {
		start := strings.LastIndexByte(text[:end], '\n') + 1
		line := text[start:end]
		lower := strings.ToLower(line)
		if slices.ContainsFunc(statementCues, func(cue string) bool { return strings.Contains(lower, cue) }) {
			if m := jsonAnswer.FindStringSubmatch(line); m != nil {
				return strings.ReplaceAll(m[1], `\\`, `\`), end, true
			}
			for _, m := range slices.Backward(statement.FindAllStringSubmatchIndex(line, -1)) {
				if m[2] >= 0 { // supposed or denied
					continue
				}
				answer, rest := firstClause(text[start+m[1]:])
				if doubt.MatchString(rest) || alternative.MatchString(line[max(0, m[0]-30):m[0]]) {
					answer = ""
				}
				return answer, max(end, len(text)-len(rest)), true
			}
		}
		end = start - 1
	}
	return "", 0, false
}

var (
	filler    = regexp.MustCompile(`(?i)^(?:\n> |[\s:,]|\*\*(?:\s|$)|(?:therefore|thus|indeed|simply|exactly|approximately|equal to)\b)*`)
	clauseEnd = regexp.MustCompile(`\.\**(?:\s|$)|[\n。]|` + closingCopula + `|!\**(?:\s+[A-Z]|\s*$)|` +
		`,? (?:because|since|which|as (?:it|the|this|shown))\b|, (?:not|so|as|the)\b|` +
		`(?:;| [–—]) [a-z]{2,} | \([^()]*\b[a-z]{3,} [^()]*\)`)
	inlineMath = regexp.MustCompile(`^(?:\$[^$\n]*[^$\s]\$\B|\\\(.*?\\\))`)
	// "A. tin or B. wax" has full stops that end no clause.
	twoOptions = regexp.MustCompile(`^\**\(?[A-Z]\. [^.\n]{1,80}(?:\b(?:or|and)|[,/&]) \**\(?[A-Z][.)]`)
	bold       = regexp.MustCompile(`(^|[\s(])\*\*([^*\n]+)\*\*`)
)

// firstClause splits a text where its first statement of an answer ends.
func firstClause(text string) (clause, rest string) {
	text = text[len(filler.FindString(text)):]
	for _, d := range displays {
		if inner, opened := strings.CutPrefix(text, d[0]); opened {
			if clause, rest, closed := strings.Cut(inner, d[1]); closed {
				return strings.TrimSpace(clause), rest
			}
		}
	}
	clause = text
	from := max(len(inlineMath.FindString(text)), len(twoOptions.FindString(text)))
	if end := clauseEnd.FindStringIndex(text[from:]); end != nil {
		clause, rest = text[:from+end[0]], text[from+end[0]:]
	}
	return strings.TrimFunc(withoutBold(clause), isOrnament), rest
}

func isAlphanumeric(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// isOrnament is true of spaces, Markdown's emphasis and emoji.
func isOrnament(r rune) bool {
	return r == ' ' || r == '*' || r == '_' || r >= '☀' && unicode.Is(unicode.So, r)
}

func withoutBold(text string) string {
	if !strings.Contains(text, "**") {
		return text
	}
	return bold.ReplaceAllString(text, "$1$2")
}

var optionLine = regexp.MustCompile(`^[*(\[]*(?:(?i:option|choice) \(?[A-J]\b|[A-J](?:[*\]]*$|\**[).]))`)

// leadingOption returns a first line that chooses an option, ahead of its reasons.
// A reply that only lists options is decided too: it has no answer.
func leadingOption(reply string) (option string, decided bool) {
	first, rest, _ := strings.Cut(strings.TrimSpace(reply), "\n")
	second, _, _ := strings.Cut(strings.TrimSpace(rest), "\n")
	last := lastLine(reply)
	switch {
	case second == "":
		return "", false
	case optionLine.MatchString(last) && optionLine.MatchString(lastLine(strings.TrimSuffix(reply, last))) &&
		(optionLine.MatchString(second) || !optionLine.MatchString(first)):
		return "", true
	case !optionLine.MatchString(first) || optionLine.MatchString(second) || isBare(last) && len(last) <= len("**(A)**"):
		return "", false
	case doubt.MatchString(rest):
		return "", true
	}
	return strings.TrimSpace(first), true
}
