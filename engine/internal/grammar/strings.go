package grammar

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp/syntax"
	"slices"
	"unicode"
	"unicode/utf8"
)

const maxPatternBytes = 1024

var (
	hex = class('0', '9', 'a', 'f', 'A', 'F')
	// anyCharacter leaves out the escapes of surrogates, which alone are no character.
	anyCharacter = Choice(
		class(' ', '!', '#', '[', ']', '~'), encoded(0x7f, unicode.MaxRune),
		Sequence(Literal(`\`), Choice(
			oneOf(`"`, `\`, "/", "b", "f", "n", "r", "t"),
			Sequence(Literal("u"), Choice(
				Sequence(class('0', '9', 'a', 'c', 'e', 'f', 'A', 'C', 'E', 'F'), hex),
				Sequence(oneOf("d", "D"), class('0', '7')),
			), hex, hex),
		)),
	)
	anyString = quoted(repeat(anyCharacter, 0, unbounded))
)

const (
	leapYear = `[12]\d(0[48]|[2468][048]|[13579][26])|2000`
	date     = `([12]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|(` + leapYear + `)-02-29)`
	minute   = `([01]\d|2[0-3]):[0-5]\d`
	clock    = minute + `:[0-5]\d(\.\d{1,6})?(Z|[+-]` + minute + `)`
	octet    = `(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
	host     = `([a-z0-9]{1,20}(-[a-z0-9]{1,16}){0,2}\.){1,3}[a-z]{2,12}`
)

// formats are patterns that allow only valid values, and the usual ones among those. Their lengths are within the
// bounds that schemas commonly add: 254 for an email address, and 2,083 for a URI.
var formats = map[string]string{
	"date": date, "time": clock, "date-time": date + "T" + clock,
	"duration": `P(\d{1,4}[YMWD]|(\d{1,4}D)?T(\d{1,4}H(\d{1,4}M(\d{1,4}S)?)?|\d{1,4}M(\d{1,4}S)?|\d{1,4}S))`,
	"uuid":     `[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`,
	"uuid4":    `[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}`, // Pydantic's
	"ipv4":     octet + `(\.` + octet + `){3}`, "ipv6": `[0-9a-f]{1,4}(:[0-9a-f]{1,4}){7}`,
	"hostname": host, "email": `\w{1,20}([.+-]\w{1,20}){0,2}@` + host, "uri": `https?://` + host + `(/[\w.~/?=&+-]{0,1000})?`,
}

func quoted(inside *Rule) *Rule { return Sequence(Literal(`"`), inside, Literal(`"`)) }

func (c *Compiler) stringOf(s schema) (*Rule, error) {
	var pattern, format string
	least, most, err := s.counts("Length")
	switch err := cmp.Or(err, s.get("pattern", &pattern), s.get("format", &format)); {
	case err != nil:
		return nil, err
	case format != "" && formats[format] == "":
		return nil, fmt.Errorf("format %.40q is not supported", format)
	case len(pattern) > maxPatternBytes:
		return nil, fmt.Errorf("pattern is over %d bytes", maxPatternBytes)
	case format == "" && pattern == "" && least == 0 && most == unbounded:
		return anyString, nil
	case format != "":
		format = "^(?:" + formats[format] + ")$"
	}
	var all []*Rule // that the text must keep to
	needsCount := true
	for _, expression := range slices.DeleteFunc([]string{pattern, format}, func(text string) bool { return text == "" }) {
		parsed, err := syntax.Parse(expression, syntax.Perl)
		if err != nil {
			return nil, fmt.Errorf("pattern is not supported: %w", err)
		}
		parsed = anchored(parsed)
		r, err := matching(parsed, true, true)
		if err != nil {
			return nil, err
		}
		shortest, longest := lengths(parsed)
		all, needsCount = append(all, r), needsCount && (shortest < float64(least) || most != unbounded && longest > float64(most))
	}
	if needsCount {
		all = append(all, repeat(anyCharacter, least, most))
	}
	r := all[0]
	for _, other := range all[1:] {
		if r, err = c.both(r, other); err != nil {
			return nil, fmt.Errorf("this mix of pattern, format, minLength and maxLength is not supported: %w", err)
		} else if len(r.parts) == 0 {
			return nil, errors.New("no text is known that matches this mix of pattern, format, minLength and maxLength")
		}
	}
	return quoted(r), nil
}

// anchored returns an expression for whole texts. A schema's pattern may match anywhere in one, unless ^ or $ ties it to an end.
func anchored(re *syntax.Regexp) *syntax.Regexp {
	anything := &syntax.Regexp{Op: syntax.OpStar, Sub: []*syntax.Regexp{{Op: syntax.OpAnyChar}}}
	whole := &syntax.Regexp{Op: syntax.OpConcat, Sub: []*syntax.Regexp{re}}
	if !uses(re, syntax.OpBeginText) {
		whole.Sub = slices.Insert(whole.Sub, 0, anything)
	}
	if !uses(re, syntax.OpEndText) {
		whole.Sub = append(whole.Sub, anything)
	}
	return whole
}

func uses(re *syntax.Regexp, op syntax.Op) bool {
	return re.Op == op || slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return uses(sub, op) })
}

// lengths bounds the characters in what an expression matches. The longest may be infinite.
func lengths(re *syntax.Regexp) (shortest, longest float64) {
	for i, sub := range re.Sub {
		if low, high := lengths(sub); re.Op == syntax.OpAlternate && i > 0 {
			shortest, longest = min(shortest, low), max(longest, high)
		} else {
			shortest, longest = shortest+low, longest+high
		}
	}
	switch op := re.Op; {
	case op == syntax.OpLiteral:
		return float64(len(re.Rune)), float64(len(re.Rune))
	case op == syntax.OpCharClass || op == syntax.OpAnyChar || op == syntax.OpAnyCharNotNL:
		return 1, 1
	case op == syntax.OpQuest:
		return 0, longest
	case op == syntax.OpPlus:
		return shortest, math.Inf(1)
	case op == syntax.OpStar || op == syntax.OpRepeat && re.Max < 1:
		return shortest * float64(re.Min), math.Inf(1)
	case op == syntax.OpRepeat:
		return shortest * float64(re.Min), longest * float64(re.Max)
	}
	return shortest, longest
}

// matching allows the texts that an expression matches whole. First and last say that nothing can come before or after it.
func matching(re *syntax.Regexp, first, last bool) (r *Rule, err error) {
	parts := make([]*Rule, len(re.Sub))
	for i, sub := range re.Sub {
		whole := re.Op == syntax.OpCapture || re.Op == syntax.OpAlternate || re.Op == syntax.OpQuest
		inTurn := re.Op == syntax.OpConcat
		if parts[i], err = matching(sub, first && (whole || inTurn && i == 0), last && (whole || inTurn && i == len(parts)-1)); err != nil {
			return nil, err
		}
	}
	switch op := re.Op; {
	case op == syntax.OpLiteral:
		for _, c := range re.Rune {
			parts = append(parts, characters(c, c))
			if other := unicode.SimpleFold(c); re.Flags&syntax.FoldCase != 0 { // the parser writes [Aa] so
				parts[len(parts)-1] = characters(c, c, other, other)
			}
		}
		return Sequence(parts...), nil
	case op == syntax.OpCharClass:
		return characters(re.Rune...), nil
	case op == syntax.OpAnyChar || op == syntax.OpAnyCharNotNL:
		return characters(' ', unicode.MaxRune), nil
	case op == syntax.OpConcat || op == syntax.OpCapture || op == syntax.OpEmptyMatch,
		op == syntax.OpBeginText && first, op == syntax.OpEndText && last:
		return Sequence(parts...), nil
	case op == syntax.OpAlternate:
		return Choice(parts...), nil
	case op == syntax.OpQuest:
		return Optional(parts[0]), nil
	case op == syntax.OpStar:
		return repeat(parts[0], 0, unbounded), nil
	case op == syntax.OpPlus:
		return repeat(parts[0], 1, unbounded), nil
	case op == syntax.OpRepeat:
		return repeat(parts[0], re.Min, re.Max), nil
	}
	return nil, fmt.Errorf("pattern is not supported with %.40s in that place", re)
}

// mostRanges bounds a class's rules. A script such as \p{L} has hundreds of ranges, and its first ones are the common ones.
const mostRanges = 32

// notSpaces bounds the ranges beyond ASCII that no dialect of patterns takes for a space or a line break.
var notSpaces = []rune{
	0xa1, 0x167f, 0x1681, 0x180d, 0x180f, 0x1fff, 0x200b, 0x2027, 0x202a, 0x202e, 0x2030, 0x205e, 0x2060, 0x2fff,
	0x3001, 0xfefe, 0xff00, unicode.MaxRune,
}

// characters allows one character of a JSON string, within any of the ranges that successive pairs of bounds give.
func characters(bounds ...rune) *Rule {
	ascii := class()
	r := Choice(ascii)
	for pair := range slices.Chunk(bounds[:min(len(bounds), 2*mostRanges)], 2) {
		low, high := pair[0], pair[1]
		for c := low; c <= min(high, '~'); c++ {
			if c == '"' || c == '\\' || c == '\n' || c == '\t' || c < ' ' && low == high {
				text := encode(string(c))
				r.parts = append(r.parts, Literal(text[1:len(text)-1]))
			} else {
				ascii.bytes[c] = c >= ' '
			}
		}
		if high < unicode.MaxRune {
			r.parts = append(r.parts, encoded(max(low, 0x7f), high))
			continue
		}
		for some := range slices.Chunk(notSpaces, 2) { // as in \S, where dialects differ on the others
			r.parts = append(r.parts, encoded(max(low, some[0]), some[1]))
		}
	}
	return r
}

// encoded allows the UTF-8 of one character from low to high.
func encoded(low, high rune) *Rule {
	const beforeSurrogates, afterSurrogates = 0xd7ff, 0xe000
	if low > high {
		return Choice()
	}
	if low < afterSurrogates && high > beforeSurrogates {
		return Choice(encoded(low, beforeSurrogates), encoded(afterSurrogates, high))
	}
	for _, lastOfLength := range []rune{0x7f, 0x7ff, 0xffff} {
		if low <= lastOfLength && high > lastOfLength {
			return Choice(encoded(low, lastOfLength), encoded(lastOfLength+1, high))
		}
	}
	// The range is split until each byte's bounds are independent of the bytes before it.
	for trailing := 1; trailing < utf8.RuneLen(low); trailing++ {
		switch tail := rune(1)<<(6*trailing) - 1; {
		case low&^tail == high&^tail:
		case low&tail != 0:
			return Choice(encoded(low, low|tail), encoded(low|tail+1, high))
		case high&tail != tail:
			return Choice(encoded(low, high&^tail-1), encoded(high&^tail, high))
		}
	}
	r, from, to := Sequence(), string(low), string(high)
	for i := range len(from) {
		r.parts = append(r.parts, class(from[i], to[i]))
	}
	return r
}
