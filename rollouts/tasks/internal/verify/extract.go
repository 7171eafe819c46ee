// Package verify finds the answer in a completion and checks it. Nothing here
// evaluates text as code, and all work is bounded or linear in a completion's length.
package verify

import (
	"regexp"
	"slices"
	"strings"

	"starling/rollouts/tasks/internal/formula"
)

// maxAnswer bounds the bytes of an answer that a verifier is shown.
const maxAnswer = 16 << 10

// A Verifier reports whether an extracted answer is right.
type Verifier func(answer string) bool

// A Grader finds a completion's final answer, and has a verifier judge it.
type Grader struct {
	Accepts Verifier
	// Question, if it is set, tells the numbers that a closing sentence only repeats from the one that it claims.
	Question string
	// Whole says that the reference may be a whole reply, of any length, with no mark around it.
	Whole bool
}

// Strict is [Grader.Strict] with nothing but a verifier.
func Strict(accepts Verifier, completion string) bool {
	return Grader{Accepts: accepts}.Strict(completion)
}

// Strict reports whether the completion's one final answer is right.
func (g Grader) Strict(completion string) bool {
	reply := AfterThought(completion)
	answer, line := findAnswer(reply)
	right := func(text string) bool { return text != "" && len(text) <= maxAnswer && g.Accepts(text) }
	if right(answer) || line != answer && right(line) || g.Whole && right(strings.TrimSpace(reply)) {
		return true
	}
	if len(completion) <= maxTerse && !strings.Contains(completion, ": ") || len(answer) > maxAnswer {
		return false
	}
	if answer != "" && strings.HasSuffix(line, answer+".") { // a stated answer has lost the full stop that shows a sentence
		answer += "."
	}
	claim := gist(answer, g.Question)
	return right(claim) || right(resultOf(claim)) || right(article.ReplaceAllString(claim, ""))
}

// Extract returns the final answer in what follows a completion's thought: the
// last marked one, else the last stated one, else the last line. It returns ""
// if that is one of several on offer.
func Extract(completion string) string {
	answer, _ := findAnswer(AfterThought(completion))
	return answer
}

var markOpening = regexp.MustCompile(`(?i)^(?:<answer>|\\(?:boxed|fbox|framebox)\s*\{|####)`)

// findAnswer also returns the whole last line, where the answer was cut from it:
// a reference may itself hold a full stop, or sound like a farewell.
func findAnswer(reply string) (answer, whole string) {
	reply = withoutHeadings(reply)
	marks := findMarks(reply, markOpening)
	if len(marks) == 0 {
		return unmarkedAnswer(reply)
	}
	last := marks[len(marks)-1]
	after := reply[last.end:]
	if hedged(reply, marks) {
		return "", ""
	}
	if reply[last.start] == '\\' { // a box may hold a step, or a guess
		if stated, _, ok := lastStatement(after); ok && corrects(stated, last.answer, after) {
			return stated, ""
		}
	} else if boxes := findMarks(last.answer, boxOpening); len(boxes) > 0 && len(last.answer) <= maxAnswer {
		if hedged(last.answer, boxes) {
			return "", ""
		}
		marks[len(marks)-1].answer = together(last.answer, boxes)
	}
	return together(reply, marks), ""
}

var (
	boxOpening      = regexp.MustCompile(`^\\(?:boxed|fbox|framebox)\s*\{`)
	startsWithValue = regexp.MustCompile(`^(?:-?\d|\$|\\)`)
	heading         = regexp.MustCompile(`(?m)^ {0,3}#{4,6}( +[*\d.) ]*\pL{2}.*\n)`)
)

// corrects reports whether a value stated after a box replaces it, and does not merely repeat or round it.
func corrects(stated, boxed, after string) bool {
	repeats := slices.Contains(strings.Fields(strings.NewReplacer("$", " ", ", ", " ").Replace(stated)), boxed)
	return startsWithValue.MatchString(stated) && !repeats && !strings.Contains(after, "approx")
}

// withoutHeadings removes the "####" of Markdown headings: lines of words with more text below.
func withoutHeadings(reply string) string {
	if !strings.Contains(reply, "####") {
		return reply
	}
	body := withoutFarewell(reply)
	return heading.ReplaceAllStringFunc(body, func(line string) string {
		if _, isNumber := ParseNumber(strings.TrimLeft(line, " #")); isNumber {
			return line
		}
		return strings.TrimLeft(line, " #")
	}) + reply[len(body):]
}

var (
	layout = regexp.MustCompile(`\\(?:text|q?quad)\b`)
	// Between two marked answers, these words make them the items of one list,
	listed = regexp.MustCompile(`^(?:and(?: \S+){0,3}|(?:or )?\pL(?: ?\d)? =)$`)
	// and these make them alternatives. Further reasoning makes the second a correction.
	offered = regexp.MustCompile(`^(?:or|maybe|perhaps|possibly|alternatively|(?:but )?it (?:could|might|may) also be)(?: \S+){0,3}$|` +
		`^(?:option|possibility|alternative) \S+$`)
	wordsOnly = regexp.MustCompile(`[\pL\d]+|=`)
)

// together returns the last marked answer. Boxes that stand side by side with it
// make a list, as the roots of an equation may; alternatives make "".
func together(text string, marks []mark) string {
	const maxItems = 32
	last := marks[len(marks)-1]
	items := []string{last.answer}
	for i := len(marks) - 2; i >= 0; i-- {
		between := text[marks[i].end:marks[i+1].start]
		words := strings.Join(wordsOnly.FindAllString(strings.ToLower(layout.ReplaceAllString(between, "")), 6), " ")
		inList := listed.MatchString(words) || words == "" && strings.Contains(between, ",")
		if words != "" && !inList && !offered.MatchString(words) {
			break
		}
		if fold(marks[i].answer) == fold(last.answer) {
			continue
		}
		if i == len(marks)-2 && !inList && formula.Parse(last.answer).Accepts(formula.Parse(marks[i].answer)) {
			continue // 1/2 or 0.5
		}
		if !inList || text[marks[i].start] != '\\' || len(items) == maxItems {
			return ""
		}
		items = append(items, marks[i].answer)
	}
	slices.Reverse(items)
	return strings.Join(items, " and ")
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return strings.TrimSpace(text[strings.LastIndexByte(text, '\n')+1:])
}
