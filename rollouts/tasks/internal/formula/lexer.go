package formula

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	end     tokenKind = iota
	digits            // a number, without separators
	letters           // a run of letters: a word, a unit or a product of variables
	sign              // anything else, by its name in aliases
)

type token struct {
	kind   tokenKind
	text   string
	spaced bool // a reader would see a space before it
	prose  bool // it is inside \text{…} or the like
}

type lexer struct {
	*reading
	rest   string
	tokens []token

	spaced   bool
	mathMode bool     // between dollars, where typed spaces mean nothing
	brackets int      // open ones, in which a comma is a separator
	braces   []string // the command that opened each open brace, if the brace only sets a style
	prose    int      // open text commands
}

// lex cuts normalized text into tokens. Spacing and styles leave only their flags.
func lex(text string, r *reading) []token {
	l := lexer{reading: r, rest: text}
	for l.rest != "" {
		l.next()
	}
	for n := len(l.tokens); n > 1 && (l.tokens[n-1].text == "." || l.tokens[n-1].text == `\\`); n-- { // they end the sentence or the line
		l.tokens = l.tokens[:n-1]
	}
	return l.tokens
}

func (l *lexer) next() {
	first, size := utf8.DecodeRuneInString(l.rest)
	switch {
	case unicode.IsSpace(first):
		l.take(size)
		l.spaced = l.spaced || !l.mathMode
	case isDigit(l.rest) || first == '.' && isDigit(l.rest[1:]):
		l.number()
	case first == '\\':
		name := span(l.rest[1:], isLatin)
		if name == 0 {
			_, name = utf8.DecodeRuneInString(l.rest[1:])
		}
		l.sign(l.take(1 + name))
	case isLetter(first):
		l.word()
	default:
		for _, long := range []string{"+/-", "+-", "**", "<=", ">=", "=="} {
			if strings.HasPrefix(l.rest, long) {
				size = len(long)
			}
		}
		l.sign(l.take(size))
	}
}

func (l *lexer) take(n int) string {
	taken := l.rest[:n]
	l.rest = l.rest[n:]
	return taken
}

func (l *lexer) emit(kind tokenKind, text string) {
	l.tokens = append(l.tokens, token{kind, text, l.spaced, l.prose > 0})
	l.spaced = false
}

var (
	markedGroups = regexp.MustCompile(`^[1-9]\d{0,2}(?:(?:` + groupMark + `|\\[, ] ?| )\d{3})+`)
	commaGroups  = regexp.MustCompile(`^[1-9]\d{0,2}(?:,\d{3})+`)
	decimals     = regexp.MustCompile(`^\d*(?:\.\d+)?`)
	exponent     = regexp.MustCompile(`^[eE][-+]?\d+`)
)

func (l *lexer) number() {
	whole := markedGroups.FindString(l.rest)
	if grouped := commaGroups.FindString(l.rest); strings.Contains(grouped, ",0") {
		whole = grouped
	} else if grouped != "" && l.brackets == 0 && !l.takes(commaSeparates) {
		whole = grouped
	}
	if isDigit(l.rest[len(whole):]) {
		whole = ""
	}
	text := strings.Map(func(r rune) rune {
		if unicode.IsDigit(r) {
			return r
		}
		return -1
	}, l.take(len(whole)))
	text += l.take(len(decimals.FindString(l.rest)))
	if power := exponent.FindString(l.rest); power != "" && (isDigit(power[1:]) || !l.takes(eIsEuler)) {
		text += strings.ToLower(l.take(len(power)))
	}
	if strings.HasPrefix(l.rest, "./") { // a float in code: 1./3
		l.take(1)
	}
	l.emit(digits, text)
}

var runTogether = regexp.MustCompile(`^(?:([a-z])(sqrt|pi)|(sin|cos|tan|cot|sec|csc|ln|log)(x)|(pi)(r))$`)

// hyphenated matches the rest of a word such as "t-shirts", which is no difference.
var hyphenated = regexp.MustCompile(`^-[a-z]{3,}\b`)

func (l *lexer) word() {
	word := l.take(span(l.rest, isLetter))
	if tail := hyphenated.FindString(l.rest); len(word) == 1 && l.spaced && tail != "" && isWord(tail[1:]) &&
		aliases[tail[1:]] == "" && !isFunction(`\`+tail[1:]) {
		word += l.take(len(tail))
	}
	parts := []string{word}
	if m := runTogether.FindStringSubmatch(word); m != nil {
		parts = slices.DeleteFunc(m[1:], func(part string) bool { return part == "" })
	}
	for _, part := range parts {
		switch {
		case aliases[part] != "" || part == "or" || part == "and" || part == "mod":
			l.sign(part)
		case isFunction(`\`+part) && (units[part] == "" || l.startsArgument()):
			l.sign(`\` + part)
		default:
			l.emit(letters, part)
		}
	}
}

// startsArgument tells the functions in "min(a, b)" and "sec x" from minutes and seconds.
func (l *lexer) startsArgument() bool {
	rest := strings.TrimLeft(l.rest, " }")
	return strings.HasPrefix(rest, "(") || strings.HasPrefix(rest, "x") || strings.HasPrefix(rest, "^2(")
}

func (l *lexer) sign(text string) {
	if name, ok := aliases[text]; ok {
		text = name
	}
	first, _ := utf8.DecodeRuneInString(text)
	switch {
	case mathModes[text]:
		l.mathMode = !l.mathMode
	case spaces[text] || text == `\ `:
		l.spaced = true
	case invisible[text] || unicode.Is(unicode.Sc, first):
	case textCommands[text] || styleCommands[text]:
		l.openStyle(text)
	case text == "}" && l.closeStyle():
	default:
		switch text {
		case "{":
			l.braces = append(l.braces, "")
		case "(", "[", `\{`, "⟨":
			l.brackets++
		case ")", "]", `\}`, "⟩":
			l.brackets--
		}
		l.emit(sign, text)
	}
}

func (l *lexer) openStyle(command string) {
	rest, braced := strings.CutPrefix(strings.TrimLeft(l.rest, " "), "{")
	if !braced {
		return
	}
	l.rest, l.braces = rest, append(l.braces, command)
	if textCommands[command] {
		l.prose++
	}
}

// closeStyle closes a brace, and reports whether it only set a style.
func (l *lexer) closeStyle() bool {
	if len(l.braces) == 0 {
		return false
	}
	command := l.braces[len(l.braces)-1]
	l.braces = l.braces[:len(l.braces)-1]
	if textCommands[command] {
		l.prose--
	}
	return command != ""
}

// spell writes tokens so that texts which differ only in layout are spelled alike.
func spell(tokens []token) string {
	var b strings.Builder
	for i := 0; i < len(tokens); i++ {
		t := tokens[i]
		if t.text == "{" && i+2 < len(tokens) && tokens[i+2].text == "}" {
			t = tokens[i+1]
			i += 2
		}
		if t.kind == letters && isWord(t.text) {
			t.text = strings.ToLower(t.text)
		}
		b.WriteString(t.text + " ")
	}
	return b.String()
}

func isDigit(text string) bool { return text != "" && '0' <= text[0] && text[0] <= '9' }
func isLatin(r rune) bool      { return r < utf8.RuneSelf && unicode.IsLetter(r) }

// isLetter leaves out the letters that are signs by themselves.
func isLetter(r rune) bool {
	return isLatin(r) || unicode.IsLetter(r) && !unicode.Is(unicode.Greek, r) && r != 'ℝ' && aliases[string(r)] == ""
}

// span measures the start of a text whose runes all pass a test.
func span(text string, test func(rune) bool) int {
	return len(text) - len(strings.TrimLeftFunc(text, test))
}

// isWord tells a word from a product of variables, such as "xy", "abc" or "mgh".
func isWord(run string) bool {
	if span(run, isLatin) < len(run) {
		return true
	}
	lower := strings.ToLower(run)
	switch {
	case lower == "no" || lower == "is":
		return true
	case len(run) < 3:
		return false
	case run == strings.ToUpper(run): // the order of points, or of letters to be arranged, matters
		return true
	}
	alphabetical := slices.IsSorted([]byte(lower)) && len(run) <= 4
	return strings.ContainsAny(lower, "aeiou") && (!alphabetical || alphabeticalWords[lower])
}

var alphabeticalWords = setOf(`ant ants bees beet bins bit bits boy boys buy chip city cost cow dip dot eel egg eggs
	elms fin fins fox guy hip hops hot how imp joy knot lot lost mop most not`)
